import { formatDuration } from "./durations.js";

export class TimeLimitError extends Error {
  constructor(limitMs: number) {
    super(`timed out after ${formatDuration(limitMs)}`);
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
  const limit = new AbortController();
  // Unlike the timer of AbortSignal.timeout, this one keeps the process alive for work that waits on nothing.
  const timer = setTimeout(() => limit.abort(new TimeLimitError(limitMs)), limitMs);
  const signal = outer ? AbortSignal.any([outer, limit.signal]) : limit.signal;
  let giveUp = (): void => undefined;
  try {
    return await new Promise<T>((resolve, reject) => {
      giveUp = () => reject(signal.reason as Error);
      signal.addEventListener("abort", giveUp);
      Promise.resolve(work(signal)).then(resolve, reject);
    });
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", giveUp);
  }
}
