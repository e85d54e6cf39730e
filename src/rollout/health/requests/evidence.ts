// Tests whether green fails more often than blue, with an e-value, after Lindon and Malek (NeurIPS 2022). The value may
// be read after every window: if the two releases are alike, the chance that it ever reaches 100 is at most 1%.
//
// In each window, g and b are the errors of green and blue, and s is green's share of the requests. For each r in
// RATIOS, a product is multiplied by min(10, r^g / (1 - s + s*r)^(g+b)). The e-value is the mean of those products. A
// fixed threshold would instead either miss a bad release, or blame a good one for the errors that it always had.
import type { Counts } from "../../../contracts/analysis.js";

export const ALARM = 100;

/** Guesses at how many times more often green fails. Each is one bet, and the e-value is the mean of the bets. */
const RATIOS = [2, 4, 10, 50];
/** Caps what one window can add, so that no single window decides. */
const MOST_PER_WINDOW = Math.log(10);
/**
 * The bounds of `clumpSize`. A size under `least` may be chance. One over `most` comes from a change over time, which
 * both releases share.
 */
const CLUMP = { least: 1.5, most: 10 };
/** A window in which blue fails at a higher rate than this is an outage, and is left out of `clumpSize`. */
const OUTAGE_RATE = 0.1;

/** Real requests in one stretch of time. */
export interface Window {
  green: Counts;
  blue: Counts;
}

export interface Evidence {
  /** For each ratio, the logarithm of its product. */
  logs: number[];
  /** Sums over blue's windows, for `clumpSize`. `squares` is the sum of errors² / requests. */
  blue: Counts & { windows: number; squares: number };
}

export const NO_EVIDENCE: Evidence = {
  logs: RATIOS.map(() => 0),
  blue: { windows: 0, requests: 0, errors: 0, squares: 0 },
};

/**
 * How many errors tend to come together, as they do when a client retries. It is the variance of blue's errors divided
 * by the variance that independent errors would have.
 */
function clumpSize({ blue: { windows, requests, errors, squares } }: Evidence): number {
  const size = errors > 0 && windows > 1 ? ((squares * requests) / errors - errors) / (windows - 1) : 1;
  return size < CLUMP.least ? 1 : Math.min(size, CLUMP.most);
}

/**
 * What one window adds to each bet, as a logarithm. A clump counts as one error. That raises the bet to a power below
 * 1, which cannot make a fair bet better than fair, so the 1% still holds.
 */
function logsOf({ green, blue }: Window, before: Evidence): number[] {
  if (green.requests === 0 || blue.requests === 0) return NO_EVIDENCE.logs;
  const share = green.requests / (green.requests + blue.requests);
  return RATIOS.map(
    (ratio) =>
      (green.errors * Math.log(ratio) - (green.errors + blue.errors) * Math.log(1 - share + share * ratio)) /
      clumpSize(before),
  );
}

function meanOf(logs: number[]): number {
  return logs.reduce((sum, log) => sum + Math.exp(log), 0) / logs.length;
}

export function weigh(before: Evidence, window: Window): Evidence {
  const gains = logsOf(window, before);
  const logs = before.logs.map((log, index) => log + Math.min(gains[index] ?? 0, MOST_PER_WINDOW));
  const { requests, errors } = window.blue;
  if (requests === 0 || errors > OUTAGE_RATE * requests) return { logs, blue: before.blue };
  const { blue } = before;
  return {
    logs,
    blue: {
      windows: blue.windows + 1,
      requests: blue.requests + requests,
      errors: blue.errors + errors,
      squares: blue.squares + errors ** 2 / requests,
    },
  };
}

export function eValueOf({ logs }: Evidence): number {
  return meanOf(logs);
}

/** Whether the totals at this share would raise the alarm if they were one window with no cap. */
export function isAlarmingAsAWhole(totals: Window, evidence: Evidence): boolean {
  return meanOf(logsOf(totals, evidence)) >= ALARM;
}

/** The same kind of test against a fixed error rate, so that a release far over that rate can be failed early. */
export function isSurelyOver(rate: number, { requests, errors }: Counts, alarm = ALARM): boolean {
  if (rate === 0) return errors > 0;
  const logs = RATIOS.map((ratio) => {
    const worse = Math.min(ratio * rate, (1 + rate) / 2);
    return errors * Math.log(worse / rate) + (requests - errors) * Math.log((1 - worse) / (1 - rate));
  });
  return meanOf(logs) >= alarm;
}
