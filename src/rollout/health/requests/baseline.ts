// Judges a release that has all the traffic. With no blue beside it, it is compared with earlier requests: those of the
// release before it, or its own.
import type { Counts, Requests, Slice } from "../../../contracts/analysis.js";
import { isSurelyOver } from "./evidence.js";
import { hangLimits, NO_TRAFFIC, trafficOf, withHangs, type Traffic } from "./waits.js";

/** A baseline goes back as far as HISTORY_MS. Requests within RECENT_MS count as recent. */
export const HISTORY_MS = 24 * 60 * 60_000;
export const RECENT_MS = 15 * 60_000;

/**
 * Error rates that are not held against a release: `least` in any case, and `unknown` if there are no earlier requests.
 */
export const TOLERATED = { least: 0.01, unknown: 0.1 };
/** Fewer errors than this could be one visitor's retries. */
export const FEWEST_ERRORS = 5;
/** The e-value that a canary needs. It looks again and again, so it has to be surer than a single watch. */
const CANARY_ALARM = 1000;
/** A burst of errors is over if, had it gone on, the odds against so few errors since would be at least this high. */
const OVER_ODDS = 100;

export function rateOf({ requests, errors }: Counts): number {
  return requests === 0 ? 0 : errors / requests;
}

/** The error rate that means twice as many errors or half as many successes, whichever is lower. */
function muchWorseThan(rate: number): number {
  return Math.min(2 * rate, (1 + rate) / 2);
}

/**
 * An error rate that is much worse than the highest that these counts make plausible. That highest rate is the top of
 * Wilson's interval, at two standard deviations.
 */
export function muchWorseRate({ requests, errors }: Counts): number {
  const spread = requests === 0 ? 0 : (errors * (requests - errors)) / requests;
  return Math.max(TOLERATED.least, muchWorseThan((errors + 2 + 2 * Math.sqrt(spread + 1)) / (requests + 4)));
}

/**
 * Like `muchWorseRate`, but capped. A few earlier requests give a wide interval, and must not excuse more errors than
 * no earlier requests would.
 */
export function toleratedRate(earlier: Counts): number {
  return Math.min(muchWorseRate(earlier), Math.max(TOLERATED.unknown, muchWorseThan(rateOf(earlier))));
}

export function isMuchWorse(counts: Counts, tolerated: number, alarm?: number): boolean {
  return counts.errors >= FEWEST_ERRORS && tolerated < 1 && isSurelyOver(tolerated, counts, alarm);
}

/** Whether so few errors would be very unlikely at that rate, by Chernoff's bound. */
function isSurelyUnder(rate: number, counts: Counts): boolean {
  const own = rateOf(counts);
  const term = (count: number, ratio: number): number => (count === 0 ? 0 : count * Math.log(ratio));
  const odds = term(counts.errors, own / rate) + term(counts.requests - counts.errors, (1 - own) / (1 - rate));
  return own < rate && odds >= Math.log(OVER_ODDS);
}

/**
 * The counts of the newest requests if they are failing, or null if they are not or have recovered. They are compared
 * with the requests before them, or with `limit` if it is given.
 */
export function failingStretch({ slices, openMs }: Requests, recentMs = RECENT_MS, limit?: number): Counts | null {
  const limits = hangLimits(
    trafficOf(
      slices,
      openMs.filter((ms) => ms <= recentMs),
    ),
    NO_TRAFFIC,
  );
  const countsOf = (from: number, to?: number, open?: number[]): Counts =>
    withHangs(trafficOf(slices.slice(from, to), open), limits);
  const toleratedAfter = (end: number): number => limit ?? Math.min(TOLERATED.unknown, toleratedRate(countsOf(end)));
  const within = (ms: number): number => slices.filter(({ agoMs }) => (agoMs ?? 0) <= ms).length;

  const hanging = openMs.filter((ms) => ms >= limits.openMs && ms <= recentMs);
  const sinceFirstHang = within(Math.max(0, ...hanging));
  const withOpen = countsOf(0, sinceFirstHang, hanging);
  if (hanging.length >= FEWEST_ERRORS && isMuchWorse(withOpen, toleratedAfter(sinceFirstHang), CANARY_ALARM))
    return withOpen;

  for (let end = 1; end <= within(recentMs); end++) {
    const [stretch, tolerated] = [countsOf(0, end), toleratedAfter(end)];
    if (!isMuchWorse(stretch, tolerated, CANARY_ALARM)) continue;
    const isOver = slices.slice(0, end).some((_, cut) => {
      const since = countsOf(0, cut);
      return rateOf(since) <= tolerated && isSurelyUnder(rateOf(countsOf(cut, end)), since);
    });
    return isOver ? null : stretch;
  }
  return null;
}

/**
 * The requests since the last outage ended, or all if there was none. A past outage must not excuse the next release.
 */
function sinceOutage(slices: Slice[]): Counts {
  const recoveries = slices
    .map((_, end) => ({ since: trafficOf(slices.slice(0, end)), before: trafficOf(slices.slice(end)) }))
    .filter(({ since, before }) => isMuchWorse(before, muchWorseRate(since), CANARY_ALARM))
    .map(({ since }) => since);
  return recoveries.sort((one, other) => muchWorseRate(one) - muchWorseRate(other))[0] ?? trafficOf(slices);
}

/** How the previous release was doing when it lost the traffic. */
export interface Baseline {
  traffic: Traffic;
  /** Its last requests if those were failing, and otherwise all since it last recovered. */
  counts: Counts;
  /** The error rate above which the next release is much worse. */
  tolerated: number;
  successesPerMs: number;
}

export const NO_BASELINE: Baseline = {
  traffic: NO_TRAFFIC,
  counts: NO_TRAFFIC,
  tolerated: TOLERATED.unknown,
  successesPerMs: 0,
};

/** The baseline of a release that served for `servedMs`, and lost the traffic `idleMs` ago. */
export function baselineOf(requests: Requests, servedMs: number, idleMs: number): Baseline {
  const { slices, openMs } = requests;
  const traffic = trafficOf(slices, openMs);
  // An outage that began just before the switch is not green's doing.
  const counts = failingStretch(requests, idleMs + RECENT_MS) ?? sinceOutage(slices);
  // Counts with no time come from an older cutover's proxy. They include cutover's own checks, which can hide the
  // errors of a quiet app.
  const isRough = slices.some(({ agoMs }) => agoMs === null);
  const spanMs = Math.max(1000, Math.min(servedMs, RECENT_MS));
  const recent = trafficOf(slices.filter(({ agoMs }: Slice) => agoMs !== null && agoMs <= idleMs + spanMs));
  return {
    traffic,
    counts: { requests: counts.requests, errors: counts.errors },
    tolerated: Math.max(toleratedRate(counts), isRough ? TOLERATED.unknown : 0),
    successesPerMs: (recent.requests - recent.errors - recent.clientErrors) / spanMs,
  };
}
