// The interface through which the rollout runs checks.
import type { Check, CheckTarget } from "./config.js";
import type { CheckResult } from "./results.js";

/** The outcome of running every check once. A round with no checks never passes. */
export interface Round {
  passed: boolean;
  results: CheckResult[];
  /** Anything in the replies' headers and bodies that looks like a release's id. */
  releases?: string[];
  /** The round failed only in ways in which it fails while an app starts. */
  mayBeStarting?: boolean;
}

export interface Prober {
  /**
   * Runs all the checks at once. A failed check is reported in the round: this throws only when the signal is aborted.
   */
  round(target: CheckTarget, checks: readonly Check[], signal: AbortSignal): Promise<Round>;
}
