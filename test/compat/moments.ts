// A moment is a store that an earlier release wrote, the cloud that goes with it, and what that release made of the two.
// A fixture has one line for each moment of a scenario, with what has changed since the line before.
import { createHash } from "node:crypto";
import { Simulation } from "../simulation/world/simulation.js";
import type { Command, Scenario } from "./scenarios.js";

export interface Moment {
  /** Where the command was killed, such as "after record move-sent". */
  point: string;
  now: number;
  /** The store's objects, parsed. */
  store: Record<string, { format?: number; record?: { seq: number } }>;
  /** The state that the last record would carry, had it been a checkpoint. */
  checkpoint: object | null;
  cloud: { machines: object; stacks: object; holder: string | null; movesInFlight: string[] };
  balancer?: { weights: object; pools: Record<string, { requests: number; errors: number }>; countedUntil: number };
  /** By release: the images that its service was started from. */
  digests?: Record<string, string>;
  /** The keys that hooks have been given. */
  hookKeys: string[];
  /** What the earlier release showed, and what each command did when that release ran it. */
  shown?: Awaited<ReturnType<typeof show>>;
  done?: Record<string, Awaited<ReturnType<typeof perform>>>;
}

/** With no value, the path is removed. */
type Change = [path: string[], value?: unknown];

/** Later than a new runner takes the lease, and sooner than a move is given up for lost. */
const LATE_MOVE_MS = 2500;

export function changesBetween(before, after, path: string[] = []): Change[] {
  if (JSON.stringify(before) === JSON.stringify(after)) return [];
  if (after === undefined) return [[path]];
  const areAlike = [before, after].every((one) => one && typeof one === "object") && !(after.length < before.length);
  if (!areAlike) return [[path, after]];
  return Object.keys({ ...before, ...after }).flatMap((key) => changesBetween(before[key], after[key], [...path, key]));
}

export function parseMoments(text: string): Moment[] {
  const moment = {};
  return text
    .trimEnd()
    .split("\n")
    .map((line) => {
      for (const [path, value] of JSON.parse(line) as Change[]) {
        const parent = path.slice(0, -1).reduce((outer, key) => outer[key], moment);
        if (value === undefined) delete parent[path.at(-1)];
        else parent[path.at(-1)] = value;
      }
      return JSON.parse(JSON.stringify(moment));
    });
}

/** Any record can be the 32nd since a checkpoint, and is then one itself. */
export function endingInCheckpoint(moment: Moment): Moment {
  const key = Object.keys(moment.store).findLast((name) => name.startsWith("journal/"));
  if (!key) return moment;
  const { format, record: last } = moment.store[key];
  const record = { ...last, base: last.seq, state: moment.checkpoint };
  const sha256 = createHash("sha256").update(JSON.stringify(record)).digest("hex");
  return { ...moment, store: { ...moment.store, [key]: { format, sha256, record } } };
}

export function simulate({ config, platform = {}, balancer }: Scenario, seed: number): Simulation {
  return Object.assign(new Simulation({ config, seed, balancer }), { platform, count: balancer ? 2 : 1 });
}

/** The second release's simulation kept a pool's totals, and today's keeps them with their times. */
function restoreBalancer({ cloud }: Simulation, { weights, pools, countedUntil }: Moment["balancer"]): void {
  const withTimes = Object.entries(pools).map(([name, pool]) => [
    name,
    { ...pool, marks: [[countedUntil, pool.requests, pool.errors]] },
  ]);
  cloud.balancer.continueFrom({ weights, pools: new Map(withTimes), countedUntil });
}

export function restore(scenario: Scenario, { store, cloud, balancer, digests = {}, now }: Moment): Simulation {
  const sim = simulate(scenario, 2);
  const { machines, stacks, ...rest } = JSON.parse(JSON.stringify(cloud));
  Object.assign(sim.cloud, rest, {
    machines: new Map(Object.entries(machines)),
    stacks: new Map(Object.entries(stacks)),
  });
  if (balancer) restoreBalancer(sim, balancer);
  for (const [release, digest] of Object.entries(digests)) sim.services.digests.set(release, digest);
  for (const [key, value] of Object.entries(store))
    sim.objects.set(key, { body: `${JSON.stringify(value)}\n`, version: key });
  sim.scheduler.now = now;
  return sim;
}

/** What `status` and `history` say, without the phrases. */
export async function show(sim: Simulation) {
  const { outcome, error, live, staged, standby, serving, leftovers, lock, interrupted } = await sim.run("status");
  const { runs } = await sim.run("history");
  return {
    ...{ outcome, error: error?.code ?? null, live, staged, standby, serving: serving?.id ?? null, lock },
    leftovers: leftovers.map(({ kind, id }) => `${kind} ${id}`),
    interrupted: interrupted && [interrupted.id, interrupted.command, interrupted.version],
    runs: runs.toReversed(),
  };
}

export const titleOf = ([name, argument]: Command) => [name, argument].filter(Boolean).join(" ");

function landLateMoves({ cloud, scheduler }: Simulation): void {
  const land = () => {
    for (const id of cloud.movesInFlight.splice(0)) if (cloud.machines.has(id)) cloud.assign(id);
  };
  // One to the holder would race the command's own move, and the outcome would hang on a few milliseconds.
  if (cloud.movesInFlight.includes(cloud.holder)) land();
  else scheduler.after(LATE_MOVE_MS, land);
}

/** Runs a command, and says what came of it. */
export async function perform(sim: Simulation, { hookKeys }: Moment, command: Command) {
  landLateMoves(sim);
  const { outcome, error, live, standby, leftovers } = await sim.run(...command);
  return {
    outcome: [outcome, error?.code].filter(Boolean).join(": "),
    effects: sim.log.join(", "),
    repeatedHookKeys: sim.hookCalls.map(({ key }) => key).filter((key) => hookKeys.includes(key)),
    serving: sim.cloud.serving(),
    live: live?.version ?? null,
    standby: standby?.version ?? null,
    machines: sim.versions().join(", "),
    leftovers: leftovers.length,
    ...(sim.config.service && { workers: sim.services.working().join(", ") }),
    ...(sim.cloud.balancer && { shares: sim.cloud.balancer.versions() }),
  };
}
