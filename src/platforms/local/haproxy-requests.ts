// Counts visitors' requests to a pool. Those that have ended are in HAProxy's log, and those that still wait are in its
// list of streams.
import type { RequestQuery, Requests } from "../../contracts/analysis.js";
import { summarize, summarizeTotals, type EndedRequest } from "../../system/request-log.js";
import { command, isServerOf, RING, stats, sum } from "./haproxy.js";
import type { PoolRecord, Site } from "./records.js";

/** The time with its microseconds apart, and then the fields of `log-format`. */
const LINE = /^(\S+\.\d{3})(\d{3})(\S+) (\S+) (-?\d+) (-?\d+) (\d+) (\S\S)$/gm;
const AGE_UNITS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** A backend is used again by later releases, so what is older than the pool is left out. */
function endedIn(log: string, { backend, since = 0 }: PoolRecord): EndedRequest[] {
  const lines = [...log.matchAll(LINE)].filter((line) => line[4] === backend);
  const ended = lines.map(([, time = "", micros, zone = "", , code, answerMs, totalMs, ending = ""]) => {
    const atMs = Date.parse(time + zone) + Number(micros) / 1000;
    // The first letter says who ended it, and the second when. "D" is during the answer's body.
    const hasLeft = /^c/i.test(ending) && Number(answerMs) < 0;
    const wasCut = ending === "SD" && code !== "101";
    const status = hasLeft ? ("left" as const) : wasCut || Number(code) < 100 ? 502 : Number(code);
    return { atMs, status, waitedMs: Number(hasLeft ? totalMs : answerMs) };
  });
  return ended.filter(({ atMs }) => atMs >= since).reverse();
}

/** The ages of the streams that have sent their whole request, and have had no byte of an answer. */
function openIn(streams: string, { backend }: PoolRecord): number[] {
  return streams
    .split(/^(?=0x)/m)
    .filter((stream) => stream.includes(`backend=${backend} `) && /req\.st=MSG_DONE rsp\.st=MSG_RPBEFORE/.test(stream))
    .map((stream) => [...(/\bage=(\w+)/.exec(stream)?.[1] ?? "").matchAll(/(\d+)([smhd])/g)])
    .map((parts) => parts.reduce((ms, [, count, unit = ""]) => ms + Number(count) * (AGE_UNITS[unit] ?? 0), 0));
}

/**
 * Counts from HAProxy's totals, because one that an earlier cutover started has no log. No total counts a dropped request
 * as an error, so every request that ended without a good answer is taken for one. Visitors who left are not counted:
 * HAProxy answers them 400 itself, which shows in the backend's row and in no server's.
 */
async function totalsOf(site: Site, backend: string, query: RequestQuery, signal: AbortSignal): Promise<Requests> {
  const rows = await stats(site, signal);
  const own = rows.filter(({ pxname, svname }) => pxname === backend && svname === "BACKEND");
  const left = sum(own, "hrsp_4xx") - sum(rows.filter(isServerOf(backend)), "hrsp_4xx");
  const requests = sum(own, "stot") - sum(own, "scur");
  const errors = Math.max(0, requests - sum(own, "hrsp_1xx", "hrsp_2xx", "hrsp_3xx", "hrsp_4xx"));
  return summarizeTotals({ requests: Math.max(0, requests - left), errors }, query);
}

export async function requestsOf(
  site: Site,
  pool: PoolRecord | undefined,
  query: RequestQuery,
  signal: AbortSignal,
): Promise<Requests> {
  const nowMs = Date.now();
  if (!pool) return summarize([], [], nowMs, query);
  const log = await command(site, `show events ${RING}`, signal);
  if (log.startsWith("No such")) return totalsOf(site, pool.backend, query, signal);
  return summarize(endedIn(log, pool), openIn(await command(site, "show sess all", signal), pool), nowMs, query);
}
