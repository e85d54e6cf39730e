import type { Check, CheckTarget } from "./config.js";
import type { CheckResult } from "./results.js";

/** A round with no checks never passes. */
export interface Round {
  passed: boolean;
  results: CheckResult[];
  /** What looks like a release's id in the replies' headers and bodies. */
  releases?: string[];
}

export interface Prober {
  /** Runs all checks at once. A failed check is a result; it throws only when aborted. */
  round(target: CheckTarget, checks: readonly Check[], signal: AbortSignal): Promise<Round>;
}
