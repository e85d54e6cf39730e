import { setMaxListeners } from "node:events";
import { formatDuration } from "./durations.js";

export class TimeLimitError extends Error {
  constructor(limitMs: number) {
    super(`timed out after ${formatDuration(limitMs)}`);
  }
}

/**
 * Gives `work` a controller that aborts with any of `sources`, until the work is over. This stands in for
 * `AbortSignal.any`, where a long-lived source keeps a trace of every signal made from it, and a signal that has a
 * listener is never collected.
 */
export async function following<T>(
  sources: AbortSignal[],
  work: (controller: AbortController) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const follow = (): void => {
    const aborted = sources.find((source) => source.aborted);
    if (aborted) controller.abort(aborted.reason);
  };
  for (const source of sources) {
    // All the checks of a round listen at once, which Node would report as a leak.
    setMaxListeners(Infinity, source);
    source.addEventListener("abort", follow);
  }
  follow();
  try {
    return await work(controller);
  } finally {
    for (const source of sources) source.removeEventListener("abort", follow);
  }
}

/**
 * Gives `work` a signal that fires with `outer` or at the time limit. From then on the work is not waited for, whether
 * or not it heeds the signal: the call rejects with the reason of `outer`, or with a TimeLimitError.
 */
export async function withinTimeLimit<T>(
  limitMs: number,
  outer: AbortSignal | null,
  work: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  outer?.throwIfAborted();
  return following(outer ? [outer] : [], (limit) => {
    const { signal } = limit;
    // Unlike the timer of AbortSignal.timeout, this one keeps the process alive for work that waits on nothing.
    const timer = setTimeout(() => limit.abort(new TimeLimitError(limitMs)), limitMs);
    return new Promise<T>((resolve, reject) => {
      signal.addEventListener("abort", () => reject(signal.reason as Error));
      Promise.resolve(work(signal)).then(resolve, reject);
    }).finally(() => clearTimeout(timer));
  });
}
