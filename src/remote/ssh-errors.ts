// The errors for a failure of SSH itself, as opposed to a failure of the command that it ran.
import { CutoverError } from "../contracts/errors.js";
import type { Host } from "../contracts/remote.js";
import { excerpt } from "../system/printable.js";

export function sshMissing(cause?: unknown): CutoverError {
  const hint = "Install OpenSSH's client, such as with `apt-get install openssh-client`.";
  return new CutoverError("ssh-missing", "`ssh`, `ssh-agent` and `ssh-add` are needed, and one of them does not run.", {
    hint,
    cause,
  });
}

export function unreachable({ machine, ip }: Host, stderr: string, hint = ""): CutoverError {
  const said = /host key verification failed/i.test(stderr)
    ? "it has another host key than the one that cutover knows"
    : excerpt(stderr.trim().split("\n").at(-1) ?? "", 200).replace(/^ssh: |\.$/g, "") || "the connection was lost";
  const advice = /permission denied \(|account is currently not available/i.test(stderr)
    ? "Check that `ssh.from` has this runner's address, and that `ssh.user` is a new user, or one with a home and a shell."
    : "Check that port 22 is open to this runner: see `ssh.from`, and any firewall or security group of your own.";
  return new CutoverError("ssh-unreachable", `SSH to machine ${machine} at ${ip} failed: ${said}.`, {
    hint: hint || advice,
    transient: true,
  });
}
