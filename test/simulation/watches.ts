// Seeded rollouts with made-up visitors, put through the product's own scorecard at the default pace: a look every 2 s, and
// in the watch the first after the 8 s of confirm.
import type { Requests, Slice } from "../../src/contracts/analysis.js";
import { baselineOf } from "../../src/rollout/health/requests/baseline.js";
import { Scorecard } from "../../src/rollout/health/requests/scorecard.js";
import { NO_TRAFFIC, trafficOf } from "../../src/rollout/health/requests/waits.js";
import { KEPT_REQUESTS, SHORTEST_WAIT_MS } from "../../src/system/request-log.js";
import { binomial, summaryOf } from "./rollouts.js";
import { Scheduler } from "./world/scheduler.js";

const LOOK_MS = 2000;
const CONFIRM_MS = 8000;
const WATCH_MS = 60_000;
const BLUE_SERVED_MS = 3_600_000;
/** The share of visitors who leave before any answer, and how long they wait on average. */
const CANCELS = { share: 0.05, meanMs: 500 };
const SCAN = { requests: 500, ms: 4000 };

export interface Visitors {
  perSecond: number;
  /** The share of its requests that each fails. */
  blue: number;
  green: number;
  cancel?: boolean;
  /** A scanner gets a burst of 404s, at any time while green is judged. */
  scan?: boolean;
  /** Green's shares in steps before the watch, each as long as the watch. */
  steps?: number[];
}

/** Green's requests until it was rolled back, or null if it was not. */
function rollOut(random: () => number, { perSecond, blue, green, cancel, scan, steps = [] }: Visitors): number | null {
  function arrivals(ms: number): number {
    const mean = (perSecond * ms) / 1000;
    const normal = () => Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
    return mean > 50 ? Math.round(mean + Math.sqrt(mean) * normal()) : binomial(random, 10_000, mean / 10_000);
  }
  function sliceOf(arrived: number, rate: number, agoMs = 0, scanned = 0): Slice {
    const left = cancel ? binomial(random, arrived, CANCELS.share) : 0;
    const waits = Array.from({ length: left }, () => -CANCELS.meanMs * Math.log(1 - random()));
    const [requests, errors] = [arrived - left + scanned, binomial(random, arrived - left, rate)];
    const leftMs = waits.filter((ms) => ms >= SHORTEST_WAIT_MS);
    return { agoMs, requests, errors, clientErrors: scanned, answeredMs: [], leftMs };
  }
  function history(): Requests {
    const slices = [];
    const all = Math.min(KEPT_REQUESTS, arrivals(BLUE_SERVED_MS));
    for (let taken = 0, size = 10; taken < all; taken += size, size = taken)
      slices.push(sliceOf(Math.min(size, all - taken), blue, CONFIRM_MS + (1000 * taken) / perSecond));
    return { slices, openMs: [], cursor: "", hasProbes: false };
  }

  const scanAt = scan ? random() * (steps.length + 1) * WATCH_MS : Infinity;
  let [now, served, evidence] = [0, 0, undefined];
  for (const share of [...steps, 1]) {
    const isStep = share < 1;
    const card = new Scorecard({ minRequests: 300 }, isStep, evidence);
    if (!isStep) card.baseline = baselineOf(history(), BLUE_SERVED_MS, CONFIRM_MS);
    const lengthMs = WATCH_MS + (isStep ? 0 : CONFIRM_MS);
    for (let ms = isStep ? LOOK_MS : CONFIRM_MS, atMs = ms; atMs <= lengthMs; ms = LOOK_MS, atMs += ms) {
      const overlapMs = Math.max(0, Math.min(now + ms, scanAt + SCAN.ms) - Math.max(now, scanAt));
      const [arrived, scanned] = [arrivals(ms), Math.round((SCAN.requests * overlapMs) / SCAN.ms)];
      const [greens, greensScanned] = [arrived, scanned].map((all) => (isStep ? binomial(random, all, share) : all));
      const blues = isStep ? trafficOf([sliceOf(arrived - greens, blue, 0, scanned - greensScanned)]) : NO_TRAFFIC;
      card.take({ green: trafficOf([sliceOf(greens, green, 0, greensScanned)]), blue: blues }, atMs);
      [now, served] = [now + ms, served + greens];
      if (card.rule(atMs === lengthMs).verdict === "fail") return served;
    }
    evidence = card.evidence;
  }
  return null;
}

export function watchMany(visitors: Visitors, rollouts: number) {
  const scheduler = new Scheduler(1);
  return summaryOf(Array.from({ length: rollouts }, () => rollOut(() => scheduler.random(), visitors)));
}
