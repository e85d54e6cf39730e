// Time limits and bounded waits. The rollout uses the functions that take a clock, because the simulation gives it a
// clock of its own.
import { setMaxListeners } from "node:events";
import type { Clock } from "../contracts/clock.js";
import { CutoverError } from "../contracts/errors.js";
import { systemClock } from "./clock.js";
import { formatDuration } from "./durations.js";

const RETRY_MS = 500;

export interface Deadline {
  /** The time that is left. It is called again when that time has passed, so a deadline can be extended. */
  leftMs: () => number;
  /** What the call rejects with at the deadline. */
  overdue: () => Error;
  signal?: AbortSignal | undefined;
}

export class TimeLimitError extends Error {
  constructor(limitMs: number) {
    super(`timed out after ${formatDuration(limitMs)}`);
  }
}

/** Returns a function that gives the time left until `ms` from now. */
export function after(clock: Clock, ms: number): Deadline["leftMs"] {
  const end = clock.now() + ms;
  return () => end - clock.now();
}

/** Rejects at the deadline or with the signal's reason, whether or not `call` heeds the signal that it is given. */
export async function byDeadline<T>(
  clock: Clock,
  { leftMs, overdue, signal }: Deadline,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  if (leftMs() <= 0) throw overdue();
  const cut = new AbortController();
  const ended = new AbortController();
  const passOn = (): void => {
    cut.abort(signal?.reason);
    ended.abort(signal?.reason);
  };
  const expire = async (): Promise<never> => {
    for (let ms = leftMs(); ms > 0; ms = leftMs())
      await clock.sleep(Math.min(Math.ceil(ms), 2 ** 31 - 1), ended.signal);
    cut.abort(overdue());
    throw cut.signal.reason;
  };
  // Many calls may listen to one signal at once, such as all the checks of a round, which Node would report as a leak.
  if (signal) setMaxListeners(0, signal);
  signal?.addEventListener("abort", passOn);
  try {
    return await Promise.race([call(cut.signal), expire()]);
  } finally {
    signal?.removeEventListener("abort", passOn);
    ended.abort("the call has ended");
  }
}

/**
 * `byDeadline` on the system's clock. It rejects with a TimeLimitError or with the reason of `outer`, even if `work`
 * carries on.
 */
export function withinTimeLimit<T>(
  limitMs: number,
  outer: AbortSignal | null,
  work: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  const overdue = (): Error => new TimeLimitError(limitMs);
  return byDeadline(
    systemClock,
    { leftMs: after(systemClock, limitMs), overdue, signal: outer ?? undefined },
    (signal) =>
      // The work starts after the timer is set, so that work which blocks the thread and then succeeds does not count
      // as overdue.
      Promise.resolve(signal)
        .then(work)
        .finally(() => signal.throwIfAborted()),
  );
}

/** Resolves once `event` has settled either way, or else after `limitMs`. */
export async function waitAtMost(limitMs: number, event: Promise<unknown>): Promise<void> {
  await withinTimeLimit(limitMs, null, () => event).catch(() => undefined);
}

/**
 * Whether `work` was fulfilled in time. Late work keeps running, and its outcome is ignored. If it rejects in time, so
 * does this.
 */
export async function isDoneWithin(
  clock: Clock,
  limit: number | Deadline["leftMs"],
  work: Promise<unknown>,
  signal?: AbortSignal,
): Promise<boolean> {
  const leftMs = typeof limit === "number" ? after(clock, limit) : limit;
  let late: Error | undefined;
  work.catch(() => undefined);
  try {
    await byDeadline(clock, { leftMs, signal, overdue: () => (late = new Error("overdue")) }, () => work);
    return true;
  } catch (error) {
    if (error === late) return false;
    throw error;
  }
}

/**
 * Repeats the call every half second, for up to `ms`, while it fails with a CutoverError that `mayPass` accepts. By
 * default that is any transient one.
 */
export async function persistently<T>(
  clock: Clock,
  ms: number,
  signal: AbortSignal,
  call: () => Promise<T>,
  mayPass = (error: CutoverError): boolean => error.transient,
): Promise<T> {
  const leftMs = after(clock, ms);
  for (;;) {
    try {
      return await call();
    } catch (error) {
      if (!(error instanceof CutoverError) || leftMs() <= 0 || !mayPass(error)) throw error;
      await clock.sleep(RETRY_MS, signal);
    }
  }
}

/** Like Promise.all, but the first failure in the list's order is thrown, once everything before it has succeeded. */
export async function together<T extends unknown[]>(work: [...T]): Promise<{ [K in keyof T]: Awaited<T[K]> }> {
  void Promise.allSettled(work);
  for (const one of work) await Promise.resolve(one);
  return Promise.all(work);
}
