// Judging a release by real traffic.

/** An error is a status of 500 or more, or a request that was dropped or hangs. */
export interface Counts {
  requests: number;
  errors: number;
}

export interface Totals extends Counts {
  /** Those with a status from 400 to 499. */
  clientErrors: number;
}

/** Requests that ended one after another. Those whose visitors left before any answer are only in `leftMs`. */
export interface Slice extends Totals {
  /** When the newest of them ended. Null where the source does not know. */
  agoMs: number | null;
  /** The waits of a second or more: until an answer below 500 began, and until a visitor left. */
  answeredMs: number[];
  leftMs: number[];
}

export interface RequestQuery {
  /** How far to go back, unless there is a `cursor`. */
  lastMs: number;
  /** From the last reading: only what has ended since then is wanted. */
  cursor?: string | undefined;
}

/** The real requests of a release or a machine, as far as their source can tell. */
export interface Requests {
  /** The newest first. */
  slices: Slice[];
  /** How long each request has waited that has no byte of an answer yet. */
  openMs: number[];
  cursor: string;
  /** The source cannot leave out cutover's own probes through the address. */
  hasProbes: boolean;
}

export type AnalysisVerdict = "pass" | "fail" | "inconclusive";

/** The release under judgement. */
export interface AnalysisContext {
  app: string;
  environment: string;
  version: string;
  /** The release's id. */
  release: string;
  /** The release that it is replacing. */
  blue: { release: string; version: string | null } | null;
  /** Its share of the traffic, in percent. */
  weight: number;
}

/** true passes and false fails. Any other result, and an error, is inconclusive. */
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

export interface Reading {
  verdict: AnalysisVerdict;
  /** Of a Prometheus query: the one that decided. */
  value: number | null;
  /** Why it did not pass, as a phrase. The server or the function may have worded it. */
  reason: string | null;
  /** No reading could be had: the query is at fault, or the server did not answer. */
  fault?: "refused" | "unreachable";
}

export interface Analyst {
  /** Asks once, within a time limit of its own. It throws only when aborted. */
  read(query: Query, context: AnalysisContext, signal: AbortSignal): Promise<Reading>;
}

/** How one step, or the watch, was judged. */
export interface StepAnalysis {
  /** Green's share of the traffic, in percent. The watch has 100. */
  weight: number;
  verdict: AnalysisVerdict;
  /** Why it did not pass. */
  reason: string | null;
  /** Real requests. Null where nothing counts them. */
  green: Counts | null;
  /** In the watch, its last requests before the switch. */
  blue: Counts | null;
  /** The evidence, over all steps so far, that green fails more often than blue. 100 rolls back. */
  eValue: number | null;
  queries: ({ name: string } & Pick<Reading, "verdict" | "value">)[];
}
