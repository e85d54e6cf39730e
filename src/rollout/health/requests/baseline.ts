// Judging a release with no other beside it: against earlier requests, which are the release before's or its own.
import type { Counts, Requests, Slice } from "../../../contracts/analysis.js";
import { isSurelyOver } from "./evidence.js";
import { hangLimits, NO_TRAFFIC, trafficOf, withHangs, type Traffic } from "./waits.js";

/** How far back a baseline goes, and what is recent within it. */
export const HISTORY_MS = 24 * 60 * 60_000;
export const RECENT_MS = 15 * 60_000;

/** The share of errors that is never held against a release, and the one that is where nothing earlier is known. */
export const TOLERATED = { least: 0.01, unknown: 0.1 };
/** Fewer can be one visitor's retries. */
export const FEWEST_ERRORS = 5;
/** A canary looks again and again, so it has to be surer than one watch. */
const CANARY_ALARM = 1000;
/** A burst is over once the requests since would be this unlikely had it gone on. */
const OVER_ODDS = 100;

export function rateOf({ requests, errors }: Counts): number {
  return requests === 0 ? 0 : errors / requests;
}

/** Twice as many errors, or half as many successes. */
function muchWorseThan(rate: number): number {
  return Math.min(2 * rate, (1 + rate) / 2);
}

/** Much worse than the worst that the counts leave likely: the top of Wilson's interval, at two standard deviations. */
export function muchWorseRate({ requests, errors }: Counts): number {
  const spread = requests === 0 ? 0 : (errors * (requests - errors)) / requests;
  return Math.max(TOLERATED.least, muchWorseThan((errors + 2 + 2 * Math.sqrt(spread + 1)) / (requests + 4)));
}

/** The same, except that a few earlier requests excuse no more than none would. */
export function toleratedRate(earlier: Counts): number {
  return Math.min(muchWorseRate(earlier), Math.max(TOLERATED.unknown, muchWorseThan(rateOf(earlier))));
}

export function isMuchWorse(counts: Counts, tolerated: number, alarm?: number): boolean {
  return counts.errors >= FEWEST_ERRORS && tolerated < 1 && isSurelyOver(tolerated, counts, alarm);
}

/** Chernoff's bound on the chance of so few errors at that rate. */
function isSurelyUnder(rate: number, counts: Counts): boolean {
  const own = rateOf(counts);
  const term = (count: number, ratio: number): number => (count === 0 ? 0 : count * Math.log(ratio));
  const odds = term(counts.errors, own / rate) + term(counts.requests - counts.errors, (1 - own) / (1 - rate));
  return own < rate && odds >= Math.log(OVER_ODDS);
}

/** The newest requests, if they are failing and have not stopped. `limit` takes the place of the earlier ones' rate. */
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

/** The requests since an outage that is over, which must not excuse the next release. With none, all. */
function sinceOutage(slices: Slice[]): Counts {
  const recoveries = slices
    .map((_, end) => ({ since: trafficOf(slices.slice(0, end)), before: trafficOf(slices.slice(end)) }))
    .filter(({ since, before }) => isMuchWorse(before, muchWorseRate(since), CANARY_ALARM))
    .map(({ since }) => since);
  return recoveries.sort((one, other) => muchWorseRate(one) - muchWorseRate(other))[0] ?? trafficOf(slices);
}

/** What the release before was like when it lost the traffic. */
export interface Baseline {
  traffic: Traffic;
  /** Its last requests where those were failing, and otherwise all since it last recovered. */
  counts: Counts;
  tolerated: number;
  successesPerMs: number;
}

export const NO_BASELINE: Baseline = {
  traffic: NO_TRAFFIC,
  counts: NO_TRAFFIC,
  tolerated: TOLERATED.unknown,
  successesPerMs: 0,
};

/** It served for `servedMs`, until `idleMs` ago. */
export function baselineOf(requests: Requests, servedMs: number, idleMs: number): Baseline {
  const { slices, openMs } = requests;
  const traffic = trafficOf(slices, openMs);
  // An outage that began just before the switch is not green's doing.
  const counts = failingStretch(requests, idleMs + RECENT_MS) ?? sinceOutage(slices);
  // An earlier cutover's proxy counted probes too, which hide a quiet app's errors.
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
