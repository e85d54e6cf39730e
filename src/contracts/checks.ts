import type { Check, CheckTarget } from "./config.js";

export interface CheckResult {
  name: string;
  passed: boolean;
  /** Why it failed, as a masked phrase: `expected version "2", saw "1"`. */
  reason: string | null;
  /** The reply had a `fatalStatus`. */
  fatal: boolean;
  /** The version in the reply, whether or not it was the expected one. */
  version: string | null;
  latencyMs: number;
  /** ISO time, over HTTPS. */
  certExpiresAt: string | null;
}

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
