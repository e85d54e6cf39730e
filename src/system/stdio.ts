// This process's own stdout and stderr.
import { once } from "node:events";
import type { Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { withinTimeLimit } from "./deadline.js";

/** A backlog is what was written and the reader has not yet taken. Node queues it without limit. */
const LONG_BACKLOG = 256 * 1024;
const PATIENCE_MS = 2000;

/** Streams whose reader was waited for in vain, and has not caught up since. */
const stalled = new WeakSet<Writable>();

async function catchUp(stream: Writable, patienceMs: number): Promise<void> {
  if (stream.writableLength < LONG_BACKLOG) stalled.delete(stream);
  else if (!stalled.has(stream)) {
    await withinTimeLimit(patienceMs, null, (signal) => once(stream, "drain", { signal })).catch(() => {
      stalled.add(stream);
    });
  }
}

/**
 * Resolves when more may be printed: after timers have had their turn, and a reader that is behind has caught up. One
 * that has all but stopped is not waited for, so that it cannot make a hook miss its time limit.
 */
export async function roomToPrint(
  streams: Writable[] = [process.stdout, process.stderr],
  patienceMs = PATIENCE_MS,
): Promise<void> {
  await Promise.all([setImmediate(), ...streams.map((stream) => catchUp(stream, patienceMs))]);
}

/** From now on, what is written to either stream goes to `receive` instead. */
export function interceptWrites(receive: (stream: "stdout" | "stderr", chunk: Buffer) => void): void {
  for (const name of ["stdout", "stderr"] as const) {
    process[name].write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
      const encoding = rest.find((argument) => typeof argument === "string") as BufferEncoding | undefined;
      receive(name, typeof chunk === "string" ? Buffer.from(chunk, encoding) : Buffer.from(chunk));
      const done = rest.at(-1);
      if (typeof done === "function") process.nextTick(done);
      return true;
    };
  }
}

/** Only the CLI may tune the process. A program that uses the library has its own needs. */
export const ownProcess = { isCli: false };
