// Getting into a new machine: its user data, a host key of its own, and the claim on it.
import { CutoverError } from "../contracts/errors.js";
import type { Remote } from "../contracts/remote.js";
import type { Keys } from "./keys.js";
import { scriptFailure, type Runner } from "./runner.js";
import { script } from "./script.js";
import MAKE_HOST_KEY from "./scripts/make-host-key.sh" with { type: "text" };
import USE_HOST_KEY from "./scripts/use-host-key.sh" with { type: "text" };
import { outwaitRefusal } from "./ssh-process.js";
import { userDataFor } from "./user-data.js";

const SSH_PORT = 22;

export function accessCalls(
  runner: Runner,
  keys: Keys,
): Pick<Remote, "userData" | "makeHostKey" | "useHostKey" | "claim"> {
  return {
    async userData(release, access, own, signal) {
      await keys.prepare(signal);
      const [client, host] = [await keys.client(signal), await keys.firstContact(release, signal)];
      if (!client || !host) throw new CutoverError("unexpected", "The SSH key that was just made is missing.");
      return userDataFor(access, client, host, own);
    },

    async makeHostKey(host, signal) {
      await outwaitRefusal(host.ip, SSH_PORT, signal);
      const output = await runner.output(host, "making a host key", script(MAKE_HOST_KEY), { signal });
      const [key] = /^ssh-ed25519 [\w+/=]+/m.exec(output) ?? [];
      if (!key) throw scriptFailure("making a host key", "ssh-keygen gave no key.");
      return key;
    },

    useHostKey: (host, signal) => runner.claimAfter(host, "changing the host key", script(USE_HOST_KEY), signal),

    claim: (host, signal) => runner.claim(host, signal),
  };
}
