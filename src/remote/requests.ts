// A machine's real requests. The proxy's log has those that have ended, and the kernel knows those that still wait.
import type { RequestQuery, Requests } from "../contracts/analysis.js";
import type { Remote } from "../contracts/remote.js";
import { KEPT_REQUESTS, summarize, summarizeTotals, type EndedRequest } from "../system/request-log.js";
import { STATUS_LOG, UPSTREAMS } from "./proxy-config.js";
import type { Runner } from "./runner.js";
import { linesAfter, script } from "./script.js";
import AWAIT_MARKER from "./scripts/await-marker.sh" with { type: "text" };
import LIST_REQUESTS from "./scripts/list-requests.sh" with { type: "text" };

export function listRequests({ lastMs, cursor }: RequestQuery): string {
  // A cursor is a time, unless it is the two totals of a proxy that an earlier cutover started.
  const isTime = cursor !== undefined && !cursor.includes(" ");
  return script(LIST_REQUESTS, {
    app_address: UPSTREAMS.plain,
    log: STATUS_LOG,
    most: KEPT_REQUESTS,
    after_ms: isTime ? Math.floor(Number(cursor)) : "",
    last_ms: Math.ceil(lastMs),
  });
}

export function requestsIn(output: string, query: RequestQuery): Requests {
  const rows = (word: string): number[][] => linesAfter(word, output).map((line) => line.split(" ").map(Number));
  const ended = rows("ended").map(([at = NaN, status = 0, waitedMs = 0]): EndedRequest => ({
    atMs: Number.isNaN(at) ? null : at * 1000,
    status: status === 0 || status === 499 ? "left" : status,
    waitedMs,
  }));
  const [[nowMs = 0] = []] = rows("now");
  const [[requests, errors = 0] = []] = rows("totals");
  if (requests === undefined) return summarize(ended, rows("open").flat(), nowMs, query);
  // An earlier cutover started this proxy. Its log has no times, so only the totals tell what is new.
  const totals = summarizeTotals({ requests, errors }, query);
  if (query.cursor !== undefined) return totals;
  // That log also has cutover's probes, and begins with the 502s of those that came before the app was listening.
  const booted = ended.slice(0, ended.findLastIndex(({ status }) => status !== 502) + 1);
  return { ...totals, slices: summarize(booted, [], nowMs, query).slices };
}

export function requestCalls(runner: Runner): Pick<Remote, "count" | "seesMarker"> {
  return {
    async count(host, query, signal) {
      return requestsIn(await runner.output(host, "counting requests", listRequests(query), { signal }), query);
    },

    async seesMarker(host, { marker, ms }, signal) {
      const text = script(AWAIT_MARKER, { marker, ms });
      const [answer] = linesAfter("seen", await runner.output(host, "waiting for a request", text, { signal }));
      return answer === undefined ? null : answer === "yes";
    },
  };
}
