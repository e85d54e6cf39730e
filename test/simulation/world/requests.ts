// Visitors' requests, as a router or a machine's proxy tells of them.
import type { RequestQuery, Requests } from "../../../src/contracts/analysis.js";
import type { CloudMachine } from "./cloud.js";
import type { Simulation } from "./simulation.js";

/** The share of its requests that a version fails whose name starts with "flaky". */
export const FLAKY_RATE = 0.2;

/** Running totals at a time. They need not be whole numbers. */
export type Mark = [at: number, requests: number, errors: number];

/** `marks` has the oldest first. The slices double in size, as a proxy's do. */
export function requestsSince(marks: Mark[], now: number, { lastMs, cursor }: RequestQuery): Requests {
  const start: Mark = cursor ? JSON.parse(cursor) : (marks.findLast(([at]) => at <= now - lastMs) ?? [-1, 0, 0]);
  const newest = marks.at(-1) ?? start;
  const slices = [];
  let end = newest;
  for (const mark of [...marks.filter(([, requests]) => requests > start[1]).reverse(), start]) {
    const [requests, errors] = [1, 2].map((column) => Math.floor(end[column]) - Math.floor(mark[column]));
    if (requests < (mark === start ? 1 : Math.max(10, newest[1] - end[1]))) continue;
    const counts = { requests, errors: Math.min(errors, requests), clientErrors: 0 };
    slices.push({ agoMs: now - end[0], ...counts, answeredMs: [], leftMs: [] });
    end = mark;
  }
  return { slices, openMs: [], cursor: JSON.stringify(newest), hasProbes: false };
}

/** A machine has a request in each millisecond from when it first got traffic. */
export function requestsAt({ scheduler: { now } }: Simulation, machine: CloudMachine, query: RequestQuery): Requests {
  const since = machine.heldSince ?? now;
  const rate = machine.version.startsWith("flaky") ? FLAKY_RATE : 0;
  const marks = [since, now - query.lastMs, now]
    .filter((at) => at >= since)
    .map((at) => [at, at - since, (at - since) * rate]);
  return requestsSince(marks as Mark[], now, query);
}
