// Reads a release's real requests, from the router or from each machine's proxy.
import type { Counts, RequestQuery, Requests } from "../../../contracts/analysis.js";
import { CutoverError } from "../../../contracts/errors.js";
import { after, byDeadline } from "../../../system/deadline.js";
import { overSsh } from "../../machines/ssh.js";
import { addressOf, certain } from "../../model/queries.js";
import { poolOf } from "../../model/shares.js";
import type { Release } from "../../model/state.js";
import type { Reader, World } from "../../world.js";
import type { OwnProbes } from "../monitor.js";
import { HISTORY_MS } from "./baseline.js";
import { trafficOf, type Traffic } from "./waits.js";

const COUNT_MS = 10_000;

type Counted = { service?: unknown };

export function isCounted({ router }: Pick<World, "router">, { service }: Counted): boolean {
  return router.can.counters || service !== undefined;
}

/** If the router's counts come late and the release has a proxy of its own, the proxy is asked instead. */
function isCountedByRouter({ router }: Pick<World, "router">, { service }: Counted): boolean {
  return router.can.counters && !(service && router.countLagMs);
}

/** How long a request may take to be counted. */
export function countLagMs(world: Pick<World, "router">, release: Counted): number {
  return isCountedByRouter(world, release) ? (world.router.countLagMs ?? 0) : 0;
}

/**
 * The least time for which a release has passed its checks before it gets traffic, and again before its watch. Counting
 * goes back no further, because a proxy may have counted earlier failures: a check that is a function may have called
 * the app while it was starting.
 */
export function passingMs({ config }: Pick<World, "config">): number {
  return (config.passes - 1) * config.intervalMs;
}

/**
 * Reads each source of counts: the router for the whole release, or else each machine. A machine that does not answer
 * is left out, but if none answers this throws.
 */
async function readSources(
  reader: Reader,
  release: Release,
  queryFor: (source: string) => RequestQuery,
): Promise<[source: string, requests: Requests][]> {
  const { world, state, signal } = reader;
  const { clock, router, remote } = world;
  if (isCountedByRouter(world, release)) {
    const request = { address: addressOf(state), pool: poolOf(state, release), ...queryFor(release.id) };
    const overdue = (): Error => new CutoverError("cloud-timeout", "The router did not give its counts in time.");
    const requests = await byDeadline(clock, { leftMs: after(clock, COUNT_MS), overdue, signal }, (limit) =>
      certain(router.count, "counter")(request, limit),
    );
    return [[release.id, requests]];
  }
  const asked = (release.service ? release.machines : []).map(async (machine): Promise<[string, Requests]> => [
    machine.id,
    await overSsh(reader, release, machine, { limitMs: COUNT_MS, retryMs: 0 }, (host, limit) =>
      remote.count(host, queryFor(machine.id), limit),
    ),
  ]);
  const answers = (await Promise.allSettled(asked)).flatMap((one) => (one.status === "fulfilled" ? [one.value] : []));
  return answers.length > 0 ? answers : Promise.all(asked);
}

/**
 * The release's latest requests, over all its machines. Every machine cuts its history into slices of like lengths, so
 * slices at the same position are added up.
 */
export async function readHistory(reader: Reader, release: Release, lastMs = HISTORY_MS): Promise<Requests> {
  const all = (await readSources(reader, release, () => ({ lastMs }))).map(([, requests]) => requests);
  const slices = Array.from({ length: Math.max(0, ...all.map((one) => one.slices.length)) }, (_, index) => {
    const parts = all.flatMap((one) => one.slices[index] ?? []);
    const ages = parts.flatMap(({ agoMs }) => agoMs ?? []);
    return { ...trafficOf(parts), agoMs: ages.length > 0 ? Math.min(...ages) : null };
  });
  const openMs = all.flatMap((one) => one.openMs);
  return { slices, openMs, cursor: "", hasProbes: all.some(({ hasProbes }) => hasProbes) };
}

/** Splits `most` between green and blue in proportion to their counts, and gives neither more than its count. */
function apportion(most: number, green: number, blue: number): [green: number, blue: number] {
  const taken = Math.max(0, Math.min(most, green + blue));
  const greens = taken === 0 ? 0 : Math.round((taken * green) / (green + blue));
  return [greens, taken - greens];
}

interface Window {
  green: Traffic;
  blue: Traffic;
}

/** Reads one window of requests after another, and subtracts the requests of cutover's own checks. */
export class Meter {
  private readonly cursors = new Map<string, string>();

  constructor(
    private readonly green: Release,
    private readonly blue: Release | undefined,
    private readonly probes: OwnProbes,
    /** When the first window begins, by the world's clock. */
    private readonly startAt: number,
    /** cutover's own requests that need no subtracting: they came before `startAt`, or have been subtracted already. */
    private settled: Counts,
  ) {}

  async read(reader: Reader): Promise<Window> {
    const { cursors } = this;
    const lastMs = Math.max(0, reader.world.clock.now() - this.startAt);
    const [green = [], blue = []] = await Promise.all(
      [this.green, this.blue].map(async (release) =>
        release ? readSources(reader, release, (source) => ({ lastMs, cursor: cursors.get(source) })) : [],
      ),
    );
    reader.signal.throwIfAborted();
    // Counts with no time may be of any age, so their first reading only sets the starting point.
    const sum = (sources: typeof green): Traffic =>
      trafficOf(
        sources.flatMap(([source, { slices }]) => slices.filter(({ agoMs }) => agoMs !== null || cursors.has(source))),
        sources.flatMap(([, { openMs }]) => openMs),
      );
    const window = { green: sum(green), blue: sum(blue) };
    for (const [source, { cursor }] of [...green, ...blue]) cursors.set(source, cursor);
    return green.some(([, { hasProbes }]) => hasProbes) ? this.withoutProbes(window) : window;
  }

  /**
   * No router says which release a check reached, so cutover's requests are subtracted from both in proportion. Any
   * that the router has not counted yet are subtracted from a later window.
   */
  private withoutProbes({ green, blue }: Window): Window {
    const { settled, probes } = this;
    const bad = apportion(probes.failed - settled.errors, green.errors, blue.errors);
    const owed = probes.begun - settled.requests - bad[0] - bad[1];
    const successes = ({ requests, errors, clientErrors }: Traffic): number => requests - errors - clientErrors;
    const good = apportion(owed, successes(green), successes(blue));
    this.settled = {
      requests: settled.requests + good[0] + good[1] + bad[0] + bad[1],
      errors: settled.errors + bad[0] + bad[1],
    };
    return {
      green: { ...green, requests: green.requests - good[0] - bad[0], errors: green.errors - bad[0] },
      blue: { ...blue, requests: blue.requests - good[1] - bad[1], errors: blue.errors - bad[1] },
    };
  }
}
