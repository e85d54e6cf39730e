// Which requests hang. A long poll looks just like one, so a wait counts only if it is far longer than the app's usual ones.
import type { Requests, Slice, Totals } from "../../../contracts/analysis.js";

/** Common long polls end after 30 s, and few after more than 60 s. */
export const LEAST = { compared: { openMs: 35_000, leftMs: 2000 }, alone: { openMs: 65_000, leftMs: 5000 } };
/** A release with fewer requests does not show what is usual. */
export const ENOUGH_REQUESTS = 20;
/** One request in so many may be slow for reasons of its own. */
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

/** The waits from which on a request hangs: while it is still open, and where its visitor has left. */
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

/** What the release has answered in the end is usual, and so is any wait that the one before it had. */
export function usualWaitMs(own: Traffic, before: Traffic): number {
  const earlier = [...before.answeredMs, ...before.leftMs, ...before.openMs];
  return MARGIN * Math.max(longestUsual(own.answeredMs, own.requests), longestUsual(earlier, before.requests));
}

export function hangLimits(own: Traffic, before: Traffic): HangLimits {
  const least = before.requests >= ENOUGH_REQUESTS ? LEAST.compared : LEAST.alone;
  const usualMs = usualWaitMs(own, before);
  const [openMs, leftMs] = [Math.max(least.openMs, usualMs), Math.max(least.leftMs, usualMs)];
  // Once several have hung, so will those behind them. Left out, they would hide among the successes of all that time.
  const hasHung = own.openMs.filter((ms) => ms >= openMs).length >= SEVERAL;
  return { openMs: hasHung ? leftMs : openMs, leftMs };
}

/** The counts, with each request that hangs as an error. */
export function withHangs(traffic: Traffic, limits: HangLimits): Totals & { hung: number } {
  const { requests, errors, clientErrors, openMs, leftMs } = traffic;
  const hung = openMs.filter((ms) => ms >= limits.openMs).length + leftMs.filter((ms) => ms >= limits.leftMs).length;
  return { requests: requests + hung, errors: errors + hung, clientErrors, hung };
}
