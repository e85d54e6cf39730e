// Runs a hook or a check that is a command. It gets no shell, and a process group of its own so that all of it can be ended.
import { once } from "node:events";
import { Socket } from "node:net";
import type { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { codeOf, messageOf } from "../contracts/errors.js";
import { waitAtMost, withinTimeLimit } from "../system/deadline.js";
import { execa } from "../system/execa.js";
import { maskedLines } from "../system/masked-stream.js";
import { sendSignal } from "../system/processes.js";
import { roomToPrint } from "../system/stdio.js";
import { endHookProcesses, MARKER, noteGroup } from "./processes.js";

/** How long a command has to tidy up between SIGTERM and SIGKILL. */
const TERMINATE_GRACE_MS = 2000;
/** How long to wait for the last output. A child that the command left in the background can hold the pipes open for ever. */
const PIPE_GRACE_MS = 250;

interface CommandOptions {
  /** The command's processes are found by this key, even after cutover was killed. */
  key: string;
  variables: Record<string, string>;
  signal: AbortSignal;
  directory: string;
  timeoutMs: number;
  /** Gets each line of stdout and stderr, masked. */
  onLine: (line: string) => void;
}

function notStarted(program: string, cause: unknown): Error {
  const advice = /\s/.test(program) ? ": no shell is used, so give each word as an item of its own" : "";
  const reasons: Record<string, string> = {
    ENOENT: `was not found${advice}`,
    EACCES: "is not executable",
    E2BIG: "could not start: its arguments or CUTOVER_OUTPUTS are too large, so use a function",
  };
  const reason = reasons[codeOf(cause) ?? ""] ?? `could not start: ${messageOf(cause)}`;
  return new Error(`"${program}" ${reason}`, { cause });
}

/**
 * Passes on a pipe's lines, no faster than they can be printed. Returns a function that stops this. Output that comes
 * later is dropped, and does not keep cutover alive.
 */
function passLines(pipe: Readable, exited: Promise<unknown>, onLine: (line: string) => void): () => void {
  const lines = maskedLines(onLine);
  let hasExited = false;
  const receive = (chunk: string): void => {
    lines.write(chunk);
    // After the exit, the rest is read at once, because there is only PIPE_GRACE_MS left for it.
    if (hasExited) return;
    pipe.pause();
    void roomToPrint().then(() => pipe.resume());
  };
  pipe.setEncoding("utf8").on("data", receive);
  void exited.then(() => {
    hasExited = true;
    pipe.resume();
  });
  return () => {
    pipe.off("data", receive).resume();
    if (pipe instanceof Socket) pipe.unref();
    lines.flush();
  };
}

/**
 * Rejects unless the command exits with 0. execa's `timeout` and `cancelSignal` do not fit here: they end only the first
 * process, and then wait for pipes that its children may hold.
 */
export async function runCommand([program = "", ...args]: string[], options: CommandOptions): Promise<void> {
  const { directory, key, variables } = options;
  const child = execa(program, args, {
    cwd: directory,
    env: { PWD: directory, ...variables, [MARKER]: key },
    detached: true,
    stdin: "ignore",
    buffer: false,
  });
  if (child.pid === undefined) throw notStarted(program, (await child).cause);

  const exited = once(child, "exit");
  const stops = [child.stdout, child.stderr].map((pipe) => passLines(pipe, exited, options.onLine));
  noteGroup(key, child);
  const group = -child.pid;
  const killGroup = (): void => sendSignal(group, "SIGKILL");
  process.once("exit", killGroup);
  try {
    await withinTimeLimit(options.timeoutMs, options.signal, () => exited);
  } catch (error) {
    sendSignal(group, "SIGTERM");
    await waitAtMost(TERMINATE_GRACE_MS, child);
    killGroup();
    await endHookProcesses(key);
    throw error;
  } finally {
    process.off("exit", killGroup);
    await waitAtMost(PIPE_GRACE_MS, child);
    // On a busy machine the timer can fire before the pipes were read.
    await setImmediate();
    for (const stop of stops) stop();
  }
  if (child.signalCode) throw new Error(`was ended by ${child.signalCode}`);
  if (child.exitCode !== 0) throw new Error(`exited with code ${String(child.exitCode)}`);
}
