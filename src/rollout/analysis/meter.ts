// Real requests, window by window: the running totals of the router or of each machine's proxy, less cutover's own probes.
import type { Counts } from "../../contracts/analysis.js";
import { CutoverError } from "../../contracts/errors.js";
import { after, byDeadline } from "../../system/deadline.js";
import { addressOf, certain } from "../model/queries.js";
import { poolOf } from "../model/shares.js";
import type { Release } from "../model/state.js";
import type { OwnProbes } from "../outage-clock.js";
import { reach } from "../reach.js";
import type { Reader, World } from "../world.js";
import type { Window } from "./evidence.js";

const COUNT_MS = 10_000;

export const NO_COUNTS: Counts = { requests: 0, errors: 0 };

export function plus(one: Counts, other: Counts): Counts {
  return { requests: one.requests + other.requests, errors: one.errors + other.errors };
}

export function isCounted({ router }: Pick<World, "router">, { service }: { service?: unknown }): boolean {
  return router.can.counters || service !== undefined;
}

/** Running totals. `source` is a release's id, or one of its machines'. */
type Total = Counts & { release: string; source: string };

async function fromRouter({ world, state, signal }: Reader, releases: Release[], since: Date): Promise<Total[]> {
  const { clock, router } = world;
  const request = { address: addressOf(state), pools: releases.map((release) => poolOf(state, release)), since };
  const overdue = (): Error => new CutoverError("cloud-timeout", "The router did not give its counts in time.");
  const totals = await byDeadline(clock, { leftMs: after(clock, COUNT_MS), overdue, signal }, (limit) =>
    certain(router.count, "counter")(request, limit),
  );
  return Object.entries(totals).map(([release, counts]) => ({ ...counts, release, source: release }));
}

/** A machine that does not answer is left out. A release of which none does would make the other look worse or better. */
async function fromProxies(reader: Reader, release: Release): Promise<Total[]> {
  const asked = release.machines.map(async (machine) => {
    const counts = await reach(reader, release, machine, { limitMs: COUNT_MS, retryMs: 0 }, (host, signal) =>
      reader.world.remote.count(host, signal),
    );
    return { ...counts, release: release.id, source: machine.id };
  });
  const answers = (await Promise.allSettled(asked)).flatMap((one) => (one.status === "fulfilled" ? one.value : []));
  return answers.length > 0 ? answers : Promise.all(asked);
}

/** Takes up to `most` from the two, in proportion. */
function apportion(most: number, green: number, blue: number): [green: number, blue: number] {
  const taken = Math.max(0, Math.min(most, green + blue));
  const greens = taken === 0 ? 0 : Math.round((taken * green) / (green + blue));
  return [greens, taken - greens];
}

export class Meter {
  private readonly since: Date;
  /** The highest totals so far. A count of errors can dip while a reply is on its way. */
  private readonly marks = new Map<string, Counts>();
  /** Our own probes that came before the first reading, or have been taken off since. */
  private settled: Counts | null = null;

  constructor(
    private readonly green: Release,
    private readonly blue: Release | undefined,
    private readonly probes: OwnProbes,
    { clock }: World,
  ) {
    this.since = clock.date();
  }

  /** What has come in since the last reading. The first only sets the start. */
  async read(reader: Reader): Promise<Window> {
    const { green, blue, probes } = this;
    const before = { requests: probes.ended, errors: probes.failed };
    const releases = [green, blue].filter((release) => release !== undefined);
    const totals = reader.world.router.can.counters
      ? await fromRouter(reader, releases, this.since)
      : (await Promise.all(releases.filter(({ service }) => service).map((one) => fromProxies(reader, one)))).flat();
    const window = { green: NO_COUNTS, blue: NO_COUNTS };
    for (const total of totals) {
      const side = total.release === green.id ? "green" : "blue";
      window[side] = plus(window[side], this.gainOf(total));
    }
    return this.withoutProbes(window, (this.settled ??= before));
  }

  private gainOf({ source, requests, errors }: Total): Counts {
    const last = this.marks.get(source);
    // A counter that has fallen was started again.
    const mark = last && last.requests <= requests ? last : { requests, errors };
    const gain = requests - mark.requests;
    const failed = Math.min(gain, Math.max(0, errors - mark.errors));
    this.marks.set(source, { requests, errors: mark.errors + failed });
    return { requests: gain, errors: failed };
  }

  /** No router says which release a probe reached. What cannot be taken off yet has yet to be counted, and is taken later. */
  private withoutProbes({ green, blue }: Window, settled: Counts): Window {
    const { begun, failed } = this.probes;
    const bad = apportion(failed - settled.errors, green.errors, blue.errors);
    const owed = begun - settled.requests - bad[0] - bad[1];
    const good = apportion(owed, green.requests - green.errors, blue.requests - blue.errors);
    this.settled = plus(settled, { requests: good[0] + good[1] + bad[0] + bad[1], errors: bad[0] + bad[1] });
    return {
      green: { requests: green.requests - good[0] - bad[0], errors: green.errors - bad[0] },
      blue: { requests: blue.requests - good[1] - bad[1], errors: blue.errors - bad[1] },
    };
  }
}
