// Runs scripts on machines, and keeps two runs from changing one machine at the same time.
import * as z from "zod";
import { CutoverError } from "../contracts/errors.js";
import type { Host } from "../contracts/remote.js";
import { parseJson } from "../system/attempts.js";
import { systemClock } from "../system/clock.js";
import { lastLines } from "../system/printable.js";
import { script } from "./script.js";
import CHANGE from "./scripts/change.sh" with { type: "text" };
import CLAIM from "./scripts/claim.sh" with { type: "text" };
import type { Call, Reply } from "./ssh-process.js";
import type { Ssh } from "./ssh.js";

/** How many of a machine's last lines an error shows. */
export const QUOTED_LINES = 40;

/** The exit code with which change.sh refuses. */
const OVERTAKEN = 75;

export const DISK_FULL = {
  code: "disk-full",
  message: "the machine's disk is full",
  hint: "Choose a machine with a larger disk, or make the image smaller.",
} as const;

const dockerRefusal = z.object({ message: z.string() });

/** The last lines of a script's standard error. Where Docker's API has refused in JSON, they have its message. */
export function diagnosticsOf(stderr: string): string {
  const messageIn = (json: string): string => dockerRefusal.safeParse(parseJson(json)).data?.message ?? json;
  return lastLines(stderr.replace(/\{.*\}$/gm, messageIn), QUOTED_LINES);
}

/** `what` completes the sentence "… failed on its machine". */
export function scriptFailure(what: string, stderr: string): CutoverError {
  const refused = {
    code: "machine-refused",
    message: `${what} failed on its machine`,
    hint: "Its last lines say why. Mend that, and run the command again.",
  } as const;
  const { code, message, hint } = /no space left on device/i.test(stderr) ? DISK_FULL : refused;
  return new CutoverError(code, message, { outcome: "rejected", hint, diagnostics: diagnosticsOf(stderr) });
}

function outputOf(what: string, { code, stdout, stderr }: Reply): string {
  if (code !== 0) throw scriptFailure(what, stderr);
  return stdout;
}

export class Runner {
  private readonly owner = systemClock.randomId(16);
  private readonly claimed = new Set<string>();
  private changes = 0;

  constructor(private readonly ssh: Pick<Ssh, "run">) {}

  /** Runs a script that needs no claim, and returns its reply whatever its exit code. */
  attempt(host: Host, text: string, call: Parameters<Ssh["run"]>[2]): Promise<Reply> {
    return this.ssh.run(host, text, call);
  }

  /** Like `attempt`, but returns the script's output, and throws if it fails. */
  async output(host: Host, what: string, text: string, call: Call): Promise<string> {
    return outputOf(what, await this.attempt(host, text, call));
  }

  /** Runs a script under the machine's lock, provided that the claim is still ours and no later change of ours came first. */
  async attemptChange(host: Host, text: string, call: Call): Promise<Reply> {
    const reply = await this.attempt(host, script(CHANGE, { owner: this.owner, number: ++this.changes }, text), call);
    if (reply.code !== OVERTAKEN) return reply;
    this.claimed.delete(host.machine);
    throw new CutoverError("ssh-unreachable", `Machine ${host.machine} has been rebooted, or claimed by another run.`, {
      transient: true,
    });
  }

  /** Like `attemptChange`, but returns the script's output, and throws if it fails. */
  async change(host: Host, what: string, text: string, call: Call): Promise<string> {
    return outputOf(what, await this.attemptChange(host, text, call));
  }

  async claim(host: Host, signal: AbortSignal): Promise<void> {
    if (!this.claimed.has(host.machine)) await this.claimAfter(host, "taking cutover's lock", "", signal);
  }

  /** Runs a script, and claims the machine in the same round trip. */
  async claimAfter(host: Host, what: string, text: string, signal: AbortSignal): Promise<void> {
    await this.output(host, what, text + script(CLAIM, { owner: this.owner }), { signal });
    this.claimed.add(host.machine);
  }
}
