// The types for judging a release by its real requests, and by the queries in the config's `analysis`.

/** An error is a status of 500 or more, or a request that was dropped or hangs. */
export interface Counts {
  requests: number;
  errors: number;
}

export interface Totals extends Counts {
  /** The requests that were answered with a status from 400 to 499. */
  clientErrors: number;
}

/**
 * The totals of some requests that ended one after another. A request whose visitor left before any answer is not
 * counted in them, and appears only in `leftMs`.
 */
export interface Slice extends Totals {
  /** How long ago the newest of these requests ended. Null if the source does not record times. */
  agoMs: number | null;
  /** How long visitors waited for an answer with a status below 500 to begin. Waits under a second are left out. */
  answeredMs: number[];
  /** How long visitors waited before they left without an answer. Waits under a second are left out. */
  leftMs: number[];
}

export interface RequestQuery {
  /** Asks for the requests that ended within this time before now. It is ignored if there is a `cursor`. */
  lastMs: number;
  /** The `cursor` of the previous answer. It asks only for the requests that have ended since then. */
  cursor?: string | undefined;
}

/** The real requests of a release or a machine, as reported by a source such as its proxy or the balancer. */
export interface Requests {
  /** The requests that have ended, with the newest slice first. */
  slices: Slice[];
  /** For each request that has had no byte of an answer yet, how long it has waited so far. */
  openMs: number[];
  /** Pass this in the next query to get only the requests that end after these. */
  cursor: string;
  /** True if the counts include cutover's own checks through the address, because the source cannot leave them out. */
  hasProbes: boolean;
}

export type AnalysisVerdict = "pass" | "fail" | "inconclusive";

/** Describes the release that is being judged. */
export interface AnalysisContext {
  app: string;
  environment: string;
  version: string;
  /** The release's id. */
  release: string;
  /** The release that is being replaced, if there is one. */
  blue: { release: string; version: string | null } | null;
  /** The judged release's share of the traffic, in percent. */
  weight: number;
}

/** Return true to pass the release and false to fail it. Any other value, or an exception, is inconclusive. */
export type AnalysisFunction = (context: AnalysisContext & { signal: AbortSignal }) => unknown;

export interface PrometheusQuery {
  name: string;
  /** The server's URL. */
  prometheus: string;
  query: string | ((context: AnalysisContext) => string);
  min?: number | undefined;
  max?: number | undefined;
  headers?: Record<string, string> | undefined;
}

export type Query = PrometheusQuery | { name: string; run: AnalysisFunction };

/** The result of running one query once. */
export interface Reading {
  verdict: AnalysisVerdict;
  /** For a Prometheus query, the value that decided the verdict. */
  value: number | null;
  /** Why the query did not pass, as a phrase. It may quote the server or the user's function. */
  reason: string | null;
  /**
   * Set if the query could not be run. "refused" means that the query or its settings are wrong. "unreachable" means
   * that the server failed or did not answer, or that the user's function threw.
   */
  fault?: "refused" | "unreachable";
}

export interface Analyst {
  /** Runs the query once, with a time limit. It throws only when the signal is aborted. */
  read(query: Query, context: AnalysisContext, signal: AbortSignal): Promise<Reading>;
}

/** How green was judged during one of the config's `steps`, or during the watch after the switch. */
export interface StepAnalysis {
  /** Green's share of the traffic, in percent. It is 100 during the watch. */
  weight: number;
  verdict: AnalysisVerdict;
  /** Why green did not pass. */
  reason: string | null;
  /** Green's real requests. Null if nothing counts them. */
  green: Counts | null;
  /** Blue's real requests. Blue has no traffic during the watch, so there these are its last ones before the switch. */
  blue: Counts | null;
  /**
   * How strong the evidence is, over all steps so far, that green fails more often than blue. At 100, green is rolled
   * back. Null if the two did not have traffic at the same time.
   */
  eValue: number | null;
  queries: ({ name: string } & Pick<Reading, "verdict" | "value">)[];
}
