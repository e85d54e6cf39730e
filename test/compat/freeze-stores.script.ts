// Runs inside the release that writes the format: see freeze.js. A kill leaves the store and the cloud as they are at that point, so one run
// of a command gives all of its kills.
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { changesBetween, perform, restore, show, simulate, titleOf, type Moment } from "./moments.js";
import { commandsFor, type Scenario } from "./scenarios.js";

const [fixtures, format] = process.argv.slice(2);
const { SCENARIOS } = await (format === "1" ? import("./scenarios-1.js") : import("./scenarios-2.js"));

/** Not the host of the commands that follow, so they have to wait for the lease to run out. */
const HOST = 1;

function capture(sim, point: string): Moment {
  const { machines, stacks, movesInFlight, addressStack, holder, created, wasMovedByHand, balancer } = sim.cloud;
  const moment = structuredClone({
    point,
    now: sim.scheduler.now,
    store: Object.fromEntries([...sim.objects].map(([key, { body }]) => [key, JSON.parse(body)])),
    checkpoint: sim.promises.state,
    cloud: {
      ...{ machines: Object.fromEntries(machines), stacks: Object.fromEntries(stacks) },
      ...{ movesInFlight, addressStack, holder, created, wasMovedByHand },
    },
    hookKeys: sim.hookCalls.map(({ key }) => key),
    ...(balancer && {
      balancer: {
        weights: balancer.weights,
        pools: Object.fromEntries(balancer.pools),
        countedUntil: balancer.countedUntil,
      },
    }),
    ...(sim.config.service && { digests: Object.fromEntries(sim.services.digests) }),
  });
  // A claim names a process by its number, and those numbers begin again in the simulation that opens the moment.
  for (const { inside } of Object.values(moment.cloud.machines)) delete inside?.claim;
  return moment;
}

/** Heartbeats and the journal's head do not make a moment new. */
function substanceOf({ store, cloud, balancer, hookKeys }: Moment): string {
  const keys = Object.keys(store).filter((key) => key !== "head.json");
  return JSON.stringify([keys, cloud, balancer?.weights, Object.keys(balancer?.pools ?? {}), hookKeys]);
}

async function play(scenario: Scenario) {
  const { before = ["v1"], prepare, run, mishaps = {}, rival } = scenario;
  const sim = await simulate(scenario, 1).deployed(...before);
  await prepare?.(sim);
  if (!run) return { sim, moments: [capture(sim, "at rest")] };

  const counts = {};
  sim.chance = (noise) => mishaps[noise]?.includes((counts[noise] = (counts[noise] ?? 0) + 1)) ?? false;
  const moments: Moment[] = [];
  const [name, argument, options] = run;
  const process = sim.start(name, argument, { ...options, host: HOST });
  process.point = (point) => {
    const moment = capture(sim, point);
    const isNew = !moments.some((other) => substanceOf(other) === substanceOf(moment));
    if (isNew && point !== "before write lease.json") moments.push(moment);
    return false;
  };
  if (rival) {
    await sim.until(() => sim.cloud.serving() === argument);
    sim.start(rival[0], rival[1], { host: HOST });
  }
  await sim.finish(process);
  return { sim, moments };
}

const folder = join(fixtures, `format-${format}/simulated`);
rmSync(folder, { recursive: true, force: true });
mkdirSync(folder, { recursive: true });
for (const scenario of SCENARIOS) {
  const { sim, moments } = await play(scenario);
  for (const moment of moments) {
    const restored = () => {
      const copy = restore(scenario, moment);
      copy.promises.continueFrom(Object.assign(sim.promises, { state: moment.checkpoint }));
      return copy;
    };
    moment.shown = await show(restored());
    moment.done = {};
    for (const command of commandsFor(scenario))
      moment.done[titleOf(command)] = await perform(restored(), moment, command);
  }
  const lines = moments.map((moment, index) => `${JSON.stringify(changesBetween(moments[index - 1] ?? {}, moment))}\n`);
  writeFileSync(join(folder, `${scenario.name}.jsonl`), lines.join(""));
  console.log(`${scenario.name}: ${moments.length}`);
}
