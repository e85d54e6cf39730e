// The `ssh` here is a stand-in that connects to nothing. The agent is real.
import { execFileSync } from "node:child_process";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { assertInstalled, Ssh } from "../../src/remote/ssh.js";
import { markedProcesses } from "../../src/system/processes.js";
import { scratchFolder } from "../support/scratch.js";
import { until } from "../support/until.js";

const HOST = { machine: "m1", ip: "192.0.2.1", user: "root", release: "r1", isFirstContact: true, ownKey: null };
const signal = new AbortController().signal;
const original = process.env.PATH;
afterEach(() => void (process.env.PATH = original));

const keyFile = join(scratchFolder(), "key");
execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", keyFile]);
const pair = { privateKey: readFileSync(keyFile, "utf8"), publicKey: readFileSync(`${keyFile}.pub`, "utf8").trim() };

/** `script` is the body of the stand-in, or null for a host without `ssh`. */
function withSsh(script: string | null) {
  const bin = scratchFolder();
  for (const name of ["sh", "cat", "rm", "ssh-agent", "ssh-add"])
    symlinkSync(execFileSync("sh", ["-c", `command -v ${name}`], { encoding: "utf8" }).trim(), join(bin, name));
  if (script !== null) writeFileSync(join(bin, "ssh"), `#!/bin/sh\n${script}`, { mode: 0o755 });
  Object.assign(process.env, { PATH: bin, SSH_TEST: bin });
  const ssh = new Ssh({ client: async () => pair, firstContact: async () => pair });
  const closed = async () => {
    await ssh.close();
    await until("no process is left", () => markedProcesses("SSH_TEST", (value) => value === bin).length === 0);
  };
  return { ssh, closed };
}

/** Runs its last argument, the remote command, in its own process. */
const LOCAL = 'for command; do :; done; [ "$command" != "sh -s" ] || exec sh -s; eval "$command"';

test("a script's output and exit code come back whole, also from the shell that was opened ahead", async () => {
  const { ssh, closed } = withSsh(LOCAL);
  for (const word of ["first", "second"]) {
    const reply = await ssh.run(HOST, `echo ${word}; echo; echo trouble >&2; exit 3`, { signal });
    expect(reply).toMatchObject({ code: 3, stdout: `${word}\n\n`, stderr: "trouble\n" });
    await new Promise(setImmediate);
  }
  await closed();
});

test("a login that fails is reported in ssh's own words, for a script and for a tunnel", async () => {
  const { ssh, closed } = withSsh("echo 'ssh: Connection refused' >&2; exit 255");
  const error = { code: "ssh-unreachable", message: "SSH to machine m1 at 192.0.2.1 failed: Connection refused." };
  await expect(ssh.run(HOST, "true", { signal })).rejects.toMatchObject(error);
  await expect(ssh.tunnel(HOST, 80, signal)).rejects.toMatchObject(error);
  await closed();
});

test("a host without ssh is told to install it", async () => {
  const { ssh, closed } = withSsh(null);
  const error = { code: "ssh-missing" };
  await expect(assertInstalled(signal)).rejects.toMatchObject(error);
  await expect(ssh.run(HOST, "true", { signal })).rejects.toMatchObject(error);
  await expect(ssh.tunnel(HOST, 80, signal)).rejects.toMatchObject(error);
  await closed();
});

test("an abort rejects with its reason, and ends the ssh that hangs", async () => {
  const { ssh, closed } = withSsh(LOCAL);
  const [stop, reason] = [new AbortController(), new Error("stop")];
  const call = { signal: stop.signal, onLine: () => stop.abort(reason) };
  await expect(ssh.run(HOST, "echo started; exec sleep 300", call)).rejects.toBe(reason);
  await closed();
});
