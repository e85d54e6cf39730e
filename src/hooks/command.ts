// A hook or a check that is a command: no shell, and a process group of its own so that all of it can be ended.
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";
import { setImmediate } from "node:timers/promises";
import type { HookContext } from "../contracts/config.js";
import { codeOf, messageOf } from "../contracts/errors.js";
import type { ReleaseReport } from "../contracts/results.js";
import { waitAtMost, withinTimeLimit } from "../system/deadline.js";
import { maskedLines } from "../system/masked-stream.js";
import { excerpt } from "../system/printable.js";
import { sendSignal } from "../system/processes.js";
import { roomToPrint } from "../system/stdio.js";
import { endHookProcesses, MARKER, noteGroup } from "./processes.js";

const LONGEST_ERROR = 4000;

function describe(prefix: string, release: ReleaseReport | null): Record<string, string | null | undefined> {
  const machine = release?.machines[0];
  return {
    [`${prefix}_VERSION`]: release?.version,
    [`${prefix}_RELEASE`]: release?.id,
    [`${prefix}_HOST`]: machine?.host,
    [`${prefix}_URL`]: machine?.url,
  };
}

/** A hook's variables. Each is always set, empty where there is no value, so that `set -u` holds and none is inherited from an outer run. */
export function hookVariables(context: HookContext): Record<string, string> {
  const machine = context.release.machines[0];
  const variables = {
    [MARKER]: context.key,
    CUTOVER_HOOK_NAME: context.hook,
    CUTOVER_APP: context.app,
    CUTOVER_ENV: context.environment,
    CUTOVER_ENVIRONMENT: context.environment,
    CUTOVER_REASON: context.reason,
    CUTOVER_KEY: context.key,
    CUTOVER_VERSION: context.version,
    CUTOVER_RELEASE: context.release.id,
    CUTOVER_MACHINE_ID: machine?.id,
    CUTOVER_MACHINE_HOST: machine?.host,
    CUTOVER_MACHINE_URL: machine?.url,
    ...describe("CUTOVER_FROM", context.from),
    ...describe("CUTOVER_TO", context.to),
    CUTOVER_ADDRESS: context.address,
    CUTOVER_URL: context.url,
    CUTOVER_ERROR: context.error && excerpt(context.error, LONGEST_ERROR),
    CUTOVER_OUTPUTS: JSON.stringify(context.outputs),
  };
  return Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, value ?? ""]));
}

const TERMINATE_GRACE_MS = 2000;
/** How long to wait for the pipes to close, which a child left in the background can put off for ever. */
const PIPE_GRACE_MS = 250;

interface CommandOptions {
  /** What its processes are found by, also after a kill. */
  key: string;
  variables: Record<string, string>;
  signal: AbortSignal;
  directory: string;
  timeoutMs: number;
  onLine: (line: string) => void;
}

async function start(
  [program = "", ...args]: string[],
  { directory: cwd, key, variables }: CommandOptions,
): Promise<ChildProcess> {
  try {
    const env = { ...process.env, PWD: cwd, ...variables, [MARKER]: key };
    const child = spawn(program, args, { cwd, env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
    if (child.pid === undefined) await once(child, "spawn");
    return child;
  } catch (error) {
    const advice = /\s/.test(program) ? ": no shell is used, so give each word as an item of its own" : "";
    const reasons: Record<string, string> = {
      ENOENT: `was not found${advice}`,
      EACCES: "is not executable",
      E2BIG: "could not start: its arguments or CUTOVER_OUTPUTS are too large, so use a function",
    };
    const reason = reasons[codeOf(error) ?? ""] ?? `could not start: ${messageOf(error)}`;
    throw new Error(`"${program}" ${reason}`, { cause: error });
  }
}

/** Returns a function that stops listening. Later output is dropped, and does not keep this process alive. */
function listen(pipe: Socket, child: ChildProcess, onLine: (line: string) => void): () => void {
  const lines = maskedLines(onLine);
  const receive = (chunk: string): void => {
    lines.write(chunk);
    // The last words of a hook that has ended are read at once, because the pipes are not waited for long.
    if (child.exitCode !== null || child.signalCode !== null) return;
    pipe.pause();
    void roomToPrint().then(() => pipe.resume());
  };
  pipe.setEncoding("utf8").on("data", receive);
  child.once("exit", () => pipe.resume());
  return () => {
    pipe.off("data", receive).resume().unref();
    lines.flush();
  };
}

export async function runCommand(words: string[], options: CommandOptions): Promise<void> {
  const child = await start(words, options);
  const exited = new Promise((resolve) => child.once("exit", resolve));
  const closed = new Promise((resolve) => child.once("close", resolve));
  const listeners = [child.stdout, child.stderr].map((pipe) => listen(pipe as Socket, child, options.onLine));
  noteGroup(options.key, child);
  const group = -Number(child.pid);
  const killGroup = (): void => sendSignal(group, "SIGKILL");
  process.once("exit", killGroup);
  try {
    await withinTimeLimit(options.timeoutMs, options.signal, () => exited);
  } catch (error) {
    sendSignal(group, "SIGTERM");
    await waitAtMost(TERMINATE_GRACE_MS, closed);
    killGroup();
    await endHookProcesses(options.key);
    throw error;
  } finally {
    process.off("exit", killGroup);
    await waitAtMost(PIPE_GRACE_MS, closed);
    // On a busy machine the timer can fire before the pipes were read.
    await setImmediate();
    for (const stop of listeners) stop();
  }
  if (child.signalCode) throw new Error(`was ended by ${child.signalCode}`);
  if (child.exitCode !== 0) throw new Error(`exited with code ${String(child.exitCode)}`);
}
