// This process's own stdout and stderr.
import { once } from "node:events";
import type { Writable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { withinTimeLimit } from "./deadline.js";

/** A backlog is what was written and the reader has not yet taken. Node queues it without limit. */
const LONG_BACKLOG = 256 * 1024;
const LONGEST_WAIT_MS = 2000;

/** The streams whose reader did not catch up in time. They are not waited for again until it has. */
const stalled = new WeakSet<Writable>();

async function catchUp(stream: Writable, longestWaitMs: number): Promise<void> {
  if (stream.writableLength < LONG_BACKLOG) stalled.delete(stream);
  else if (!stalled.has(stream)) {
    await withinTimeLimit(longestWaitMs, null, (signal) => once(stream, "drain", { signal })).catch(() => {
      stalled.add(stream);
    });
  }
}

/**
 * Resolves when more may be printed. It lets timers run, and waits for a reader that has fallen behind. It gives up on a
 * reader that has nearly stopped, which would otherwise hold a hook up until its time limit.
 */
export async function roomToPrint(
  streams: Writable[] = [process.stdout, process.stderr],
  longestWaitMs = LONGEST_WAIT_MS,
): Promise<void> {
  await Promise.all([setImmediate(), ...streams.map((stream) => catchUp(stream, longestWaitMs))]);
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
