// Sums up a proxy's log of requests, for the analysis that judges a release.
import type { RequestQuery, Requests, Slice } from "../contracts/analysis.js";

/** The most requests that a proxy keeps for a machine, or reports at once. */
export const KEPT_REQUESTS = 20_000;
/** A shorter wait is not reported, and a visitor who leaves sooner says nothing about the app. */
export const SHORTEST_WAIT_MS = 1000;

/** cutover's checks send this header and this user agent. A request with either is not counted as a visitor's. */
export const PROBE = { header: "x-cutover-check", agent: "cutover" };

const FIRST_SLICE = 10;
const QUIET_MS = 60_000;

export interface EndedRequest {
  /** When it ended, on the proxy's clock. Null where the proxy did not note that. */
  atMs: number | null;
  /** "left": its visitor gave up before any answer. A request that the app dropped has 502. */
  status: number | "left";
  /** How long it took until the answer began, or the visitor left. */
  waitedMs: number;
}

function add(slice: Slice, { status, waitedMs }: EndedRequest): void {
  if (status === "left") return void slice.leftMs.push(waitedMs);
  slice.requests++;
  if (status >= 500) slice.errors++;
  else if (status >= 400) slice.clientErrors++;
  if (status < 500 && waitedMs >= SHORTEST_WAIT_MS) slice.answeredMs.push(waitedMs);
}

/**
 * Groups requests into slices, newest first as `ended` has them. Each slice has as many requests as all newer ones together
 * (10, 10, 20, 40, …), but ends early where there was a long time with no request.
 */
export function summarize(
  ended: EndedRequest[],
  openMs: number[],
  nowMs: number,
  { lastMs, cursor }: RequestQuery,
): Requests {
  const afterMs = cursor === undefined ? nowMs - lastMs : Number(cursor);
  const slices: Slice[] = [];
  let [taken, room] = [0, 0];
  for (const request of ended.slice(0, KEPT_REQUESTS)) {
    const { atMs, status, waitedMs } = request;
    if (atMs !== null && atMs <= afterMs) break;
    if (status === "left" && waitedMs < SHORTEST_WAIT_MS) continue;
    const agoMs = atMs === null ? null : nowMs - atMs;
    let slice = slices.at(-1);
    if (!slice || room === 0 || (agoMs ?? 0) > 2 * (slice.agoMs ?? 0) + QUIET_MS) {
      slices.push((slice = { agoMs, requests: 0, errors: 0, clientErrors: 0, answeredMs: [], leftMs: [] }));
      room = Math.max(FIRST_SLICE, taken);
    }
    add(slice, request);
    [taken, room] = [taken + 1, room - 1];
  }
  return {
    slices,
    openMs: openMs.filter((ms) => ms >= SHORTEST_WAIT_MS),
    cursor: String(Math.max(afterMs, ended[0]?.atMs ?? afterMs)),
    hasProbes: false,
  };
}

/** For a proxy that an earlier cutover started, which has only running totals. */
export function summarizeTotals(totals: { requests: number; errors: number }, { cursor }: RequestQuery): Requests {
  const [requests = 0, errors = 0] = (cursor ?? "0 0").split(" ").map(Number);
  // A counter that has fallen was started again, and a count of errors can dip while a reply is on its way.
  const mark = requests <= totals.requests ? { requests, errors } : totals;
  const gain = totals.requests - mark.requests;
  const failed = Math.min(gain, Math.max(0, totals.errors - mark.errors));
  return {
    slices: [{ agoMs: null, requests: gain, errors: failed, clientErrors: 0, answeredMs: [], leftMs: [] }],
    openMs: [],
    cursor: `${totals.requests} ${mark.errors + failed}`,
    hasProbes: true,
  };
}
