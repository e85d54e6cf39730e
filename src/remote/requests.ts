// A machine's real requests: those that have ended from the proxy's log, and those that still wait from the kernel.
import { APP_PORT } from "../config/service.js";
import type { RequestQuery, Requests } from "../contracts/analysis.js";
import { KEPT_REQUESTS, summarize, summarizeTotals, type EndedRequest } from "../system/request-log.js";
import { sh } from "../system/sh.js";
import { STATUS_LOG } from "./proxy.js";

/** Prints "ended <time> <status> <ms>", the newest first. An earlier cutover's proxy noted only the status. */
const ENDED = String.raw`
  function field(name) {
    if (!match($0, "\"" name "\":\"?[0-9][0-9.e+-]*")) return "-"
    value = substr($0, RSTART, RLENGTH); sub(/.*[:"]/, "", value); return value
  }
  /"status":.*}$/ {
    at = field("ts"); status = field("status"); waited = field("user_id")
    if (at != "-" && at * 1000 < after - 1) exit
    if (status == 0 || status == 499) waited = field("duration") * 1000
    printf "ended %s %d %d\n", at, status, waited
  }`;

/**
 * Prints "open <ms>" for each connection to the app on which the proxy has had the last word. One with a timer is a
 * WebSocket's, or an earlier cutover's. The kernel's clock is coarse, so segments are counted where it shows a tie.
 */
const OPEN = String.raw`
  function field(name) { return match($0, "[ \t]" name ":[0-9]+") ? substr($0, RSTART + length(name) + 2) + 0 : 0 }
  /^[0-9]/ { isWatched = $1 == 0 && !/timer:/; next }
  isWatched && field("bytes_sent") > 0 {
    sent = field("lastsnd"); heard = field("lastrcv")
    if (heard > sent || (heard == sent && field("data_segs_out") > field("data_segs_in"))) print "open " sent
  }`;

export function listRequests({ lastMs, cursor }: RequestQuery): string {
  return sh`
    now=$(date +%s%3N)
    echo "now $now"
    ss -Htnio state established ${`dst 127.0.0.1:${APP_PORT}`} 2>/dev/null | awk ${OPEN} | head -n ${KEPT_REQUESTS}
    log=${STATUS_LOG}
    after=${cursor === undefined || cursor.includes(" ") ? "" : Math.floor(Number(cursor))}
    if tail -n 1 "$log" 2>/dev/null | grep -qv '"ts"'; then
      awk '/}/ && !/"status":(0|499)[,}]/ { all++ } /"status":5..[,}]/ { bad++ } END { print "totals", all + 0, bad + 0 }' "$log"
    fi
    tac "$log" "\${log%.log}"-*.log 2>/dev/null | head -n ${KEPT_REQUESTS} |
      awk -v after="\${after:-$((now - ${Math.ceil(lastMs)}))}" ${ENDED}
  `;
}

export function requestsIn(output: string, query: RequestQuery): Requests {
  const lines = output.split("\n").map((line) => line.split(" "));
  const all = (word: string): number[][] =>
    lines.filter(([first]) => first === word).map((words) => words.slice(1).map(Number));
  const ended = all("ended").map(([at = NaN, status = 0, waitedMs = 0]): EndedRequest => ({
    atMs: Number.isNaN(at) ? null : at * 1000,
    status: status === 0 || status === 499 ? "left" : status,
    waitedMs,
  }));
  const [[nowMs = 0] = []] = all("now");
  const [[requests, errors = 0] = []] = all("totals");
  if (requests === undefined) return summarize(ended, all("open").flat(), nowMs, query);
  // With no times in the log, only its totals tell what is new.
  const totals = summarizeTotals({ requests, errors }, query);
  if (query.cursor !== undefined) return totals;
  // That log has probes too, and begins with those that came before the app was listening.
  const booted = ended.slice(0, ended.findLastIndex(({ status }) => status !== 502) + 1);
  return { ...totals, slices: summarize(booted, [], nowMs, query).slices };
}
