// Decides which requests count as hanging. A long poll looks just like one, so a wait counts only if it is far longer
// than is usual for the app.
import type { Requests, Slice, Totals } from "../../../contracts/analysis.js";

/**
 * The lowest `HangLimits`, with and without an earlier release to compare with. Common long polls end after 30 s, and
 * few last more than 60 s.
 */
export const LEAST = { compared: { openMs: 35_000, leftMs: 2000 }, alone: { openMs: 65_000, leftMs: 5000 } };
/** A release with fewer requests does not show what is usual. */
export const ENOUGH_REQUESTS = 20;
/**
 * One request in `oneIn` may be slow by chance. That many of the longest waits, up to `most`, do not count as usual.
 */
const OUTLIERS = { oneIn: 500, most: 40 };
const SEVERAL = 5;
const MARGIN = 1.5;
const KEPT_WAITS = 20_000;

/** All that is known of a release's requests over some time. */
export type Traffic = Omit<Slice, "agoMs"> & Pick<Requests, "openMs">;

export const NO_TRAFFIC: Traffic = { requests: 0, errors: 0, clientErrors: 0, answeredMs: [], leftMs: [], openMs: [] };

export function trafficOf(parts: Omit<Slice, "agoMs">[], openMs: number[] = []): Traffic {
  const sum: Traffic = { requests: 0, errors: 0, clientErrors: 0, answeredMs: [], leftMs: [], openMs };
  for (const { requests, errors, clientErrors, answeredMs, leftMs } of parts) {
    sum.requests += requests;
    sum.errors += errors;
    sum.clientErrors += clientErrors;
    if (answeredMs.length > 0) sum.answeredMs = sum.answeredMs.concat(answeredMs).slice(-KEPT_WAITS);
    if (leftMs.length > 0) sum.leftMs = sum.leftMs.concat(leftMs).slice(-KEPT_WAITS);
  }
  return sum;
}

/** A request hangs if it is still open after `openMs`, or if its visitor gave up after waiting at least `leftMs`. */
export interface HangLimits {
  openMs: number;
  leftMs: number;
}

function longestUsual(waits: number[], requests: number): number {
  const outliers = Math.min(Math.floor(requests / OUTLIERS.oneIn), OUTLIERS.most);
  return waits.length > outliers
    ? (Float64Array.from(waits)
        .sort()
        .at(-1 - outliers) ?? 0)
    : 0;
}

/**
 * The longest wait that counts as usual, with a margin. It is taken from the requests that this release did answer, and
 * from all waits at the release before it.
 */
export function usualWaitMs(own: Traffic, before: Traffic): number {
  const earlier = [...before.answeredMs, ...before.leftMs, ...before.openMs];
  return MARGIN * Math.max(longestUsual(own.answeredMs, own.requests), longestUsual(earlier, before.requests));
}

export function hangLimits(own: Traffic, before: Traffic): HangLimits {
  const least = before.requests >= ENOUGH_REQUESTS ? LEAST.compared : LEAST.alone;
  const usualMs = usualWaitMs(own, before);
  const [openMs, leftMs] = [Math.max(least.openMs, usualMs), Math.max(least.leftMs, usualMs)];
  // Once several requests have hung, the newer open ones will too, so the lower limit applies to them. Otherwise the
  // few old enough to count would be lost among all the successes before them.
  const hasHung = own.openMs.filter((ms) => ms >= openMs).length >= SEVERAL;
  return { openMs: hasHung ? leftMs : openMs, leftMs };
}

/** The counts, with each request that hangs as an error. */
export function withHangs(traffic: Traffic, limits: HangLimits): Totals & { hung: number } {
  const { requests, errors, clientErrors, openMs, leftMs } = traffic;
  const hung = openMs.filter((ms) => ms >= limits.openMs).length + leftMs.filter((ms) => ms >= limits.leftMs).length;
  return { requests: requests + hung, errors: errors + hung, clientErrors, hung };
}
