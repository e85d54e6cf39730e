// Seeded rollouts with made-up errors, put through the product's own verdict: 20 windows of 500 requests at each of 5%,
// 25% and 50%.
import type { Counts } from "../../src/contracts/analysis.js";
import { NO_EVIDENCE, weigh } from "../../src/rollout/health/requests/evidence.js";
import { ruleOnCounts } from "../../src/rollout/health/requests/verdict.js";
import { Scheduler } from "./world/scheduler.js";

const SHARES = [0.05, 0.25, 0.5];
const WINDOWS = 20;
const REQUESTS = 500;
const OUTAGE = { windows: 3, rate: 0.3 };

const NO_COUNTS = { requests: 0, errors: 0 };
const plus = (a: Counts, b: Counts) => ({ requests: a.requests + b.requests, errors: a.errors + b.errors });

export interface Releases {
  /** The share of its requests that each fails. */
  blue: number;
  green: number;
  /** How many errors come together. */
  clump?: number;
  /** Both fail much more for a few windows. */
  hasOutage?: boolean;
}

/** Steps from one success to the next, so that a small rate is quick. */
export function binomial(random: () => number, trials: number, rate: number): number {
  if (rate === 0) return 0;
  const gap = () => Math.floor(Math.log(1 - random()) / Math.log(1 - rate)) + 1;
  let successes = 0;
  for (let trial = gap(); trial <= trials; trial += gap()) successes++;
  return successes;
}

/** Green's requests until it was rolled back, or null if it was not. */
function rollOut(random: () => number, { blue, green, clump = 1, hasOutage }: Releases): number | null {
  const outageAt = hasOutage ? Math.floor(random() * (SHARES.length * WINDOWS - OUTAGE.windows)) : Infinity;
  let [evidence, served, index] = [NO_EVIDENCE, 0, 0];
  for (const share of SHARES) {
    const tally = { green: NO_COUNTS, blue: NO_COUNTS };
    for (let count = 1; count <= WINDOWS; count++, index++) {
      const isOut = index >= outageAt && index < outageAt + OUTAGE.windows;
      const side = (requests: number, rate: number) => ({
        requests,
        errors: Math.min(requests, clump * binomial(random, requests, (isOut ? OUTAGE.rate : rate) / clump)),
      });
      const greens = binomial(random, REQUESTS, share);
      const window = { green: side(greens, green), blue: side(REQUESTS - greens, blue) };
      evidence = weigh(evidence, window);
      [tally.green, tally.blue] = [plus(tally.green, window.green), plus(tally.blue, window.blue)];
      served += greens;
      if (
        ruleOnCounts({ ...tally, evidence, isCompared: true }, { minRequests: 300 }, count === WINDOWS).verdict ===
        "fail"
      )
        return served;
    }
  }
  return null;
}

/** `ends` has, for each rollout, green's requests until it was rolled back. */
export function summaryOf(ends: (number | null)[]) {
  const caught = ends.filter((requests) => requests !== null).sort((a, b) => a - b);
  // A rollout that was never caught counts as the longest.
  return { rolledBack: caught.length / ends.length, medianRequests: caught[Math.floor(ends.length / 2)] ?? Infinity };
}

export function rollOutMany(releases: Releases, rollouts: number) {
  const scheduler = new Scheduler(1);
  return summaryOf(Array.from({ length: rollouts }, () => rollOut(() => scheduler.random(), releases)));
}
