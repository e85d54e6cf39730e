// How long a command waits for things that a move can go without: a lookup, a hook or the store.
import type { Clock } from "../../contracts/clock.js";
import { after, type Deadline } from "../../system/deadline.js";

/** The wait for a lookup that the command can do without. */
export const BRIEF_MS = 5000;
/**
 * The way back gets at least this long for all its lookups together, so that it skips none while the cloud is healthy.
 */
const GRACE_MS = 2000;

/** Traffic is on its way back to an earlier release, so all waiting shares one deadline. */
export interface Hurry {
  /** The deadline, on the monotonic clock. */
  readonly endsAt: number;
  /** How much of the lease may still be spent on waiting. Enough is held back to send the move. */
  readonly leaseLeftMs: () => number;
}

export interface Limits {
  /** Each lookup gets BRIEF_MS, in place of the platform's own deadline. */
  readonly isBrief: boolean;
  readonly hurry: Hurry | null;
}

export const FULL_LIMITS: Limits = { isBrief: false, hurry: null };
export const BRIEF_LIMITS: Limits = { isBrief: true, hurry: null };

/** Extends the hurry, if need be, so that it ends no sooner than GRACE_MS after `time`. */
export function graceFrom(hurry: Hurry, time: number): Hurry {
  return { ...hurry, endsAt: Math.max(hurry.endsAt, time + GRACE_MS) };
}

interface Waiter {
  readonly world: { clock: Clock };
  readonly limits: Limits;
}

/** Begins a wait of up to `ms`, which a hurry may shorten. Returns a function that gives the time left. */
export function waitUpTo({ world: { clock }, limits: { hurry } }: Waiter, ms: number): Deadline["leftMs"] {
  const ownLeftMs = after(clock, ms);
  return hurry ? () => Math.min(ownLeftMs(), hurry.endsAt - clock.now(), hurry.leaseLeftMs()) : ownLeftMs;
}

export type Lookup = "holder" | "locate" | "find" | "tunnel";

/** The wait for a lookup that has already gone unanswered. */
const AGAIN = { briefMs: 500, otherwiseMs: 20_000 };

/** How long to wait for a lookup. Null if only the platform's own deadline applies. */
export function waitForLookup(waiter: Waiter, wasUnanswered: boolean): Deadline["leftMs"] | null {
  const isBrief = waiter.limits.isBrief || waiter.limits.hurry !== null;
  if (wasUnanswered) return waitUpTo(waiter, isBrief ? AGAIN.briefMs : AGAIN.otherwiseMs);
  return isBrief ? waitUpTo(waiter, BRIEF_MS) : null;
}

/** Far more than any two hosts' wall clocks differ by. */
export const SKEW_MARGIN_MS = 10 * 60_000;
