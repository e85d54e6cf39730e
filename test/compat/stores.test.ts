// Stores that the first release left, at rest or killed at each point of a command, under today's commands. Each command must
// keep the promises, and do what that release did with the same store.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ledger } from "../../src/rollout/model/ledger.js";
import { StoredJournal } from "../../src/state/journal.js";
import { systemClock } from "../../src/system/clock.js";
import { packageRoot } from "../../src/system/paths.js";
import { IS_FULL_MATRIX } from "../support/matrix.js";
import { endingInCheckpoint, parseMoments, perform, restore, show, titleOf, type Moment } from "./moments.js";
import { commandsFor, SCENARIOS, type Command, type Scenario } from "./scenarios.js";

function momentsOf({ name }: Scenario): Moment[] {
  return parseMoments(readFileSync(join(packageRoot(), `test/fixtures/format-1/simulated/${name}.jsonl`), "utf8"));
}

async function open(scenario: Scenario, moment: Moment) {
  const sim = restore(scenario, moment);
  const store = { read: async (key) => sim.objects.get(key) ?? null, list: async () => [] };
  const position = await new StoredJournal(store, systemClock, ledger).read();
  if (position) sim.promises.startFrom(position.state);
  return sim;
}

function openAtRest(name: string) {
  const scenario = SCENARIOS.find((one) => one.name === name);
  return open(scenario, momentsOf(scenario)[0]);
}

/** What the first release showed, but for the one change that was meant: going back that is unfinished needs attention. */
function expectedShow({ shown, checkpoint, cloud }: Moment) {
  const { run } = checkpoint ?? {};
  const isGoingBack = run?.failure && run.outcome === null && run.green === cloud.machines[cloud.holder]?.release;
  return isGoingBack ? { ...shown, outcome: "attention", error: "way-back-blocked" } : shown;
}

/** What the first release did, but for the changes that were meant. */
function expectedOf([name, version]: Command, { done, shown }: Moment) {
  const then = done[titleOf([name, version])];
  // A deploy that has undone itself leaves a rollback nothing to do.
  if (name === "rollback" && ["rejected", "rolled-back", "error"].includes(shown.runs.at(-1)?.outcome))
    return { ...then, outcome: "unchanged" };
  // An adopted machine stays as the standby, since it cannot be rebuilt.
  if (name === "deploy" && shown.live?.adopted) return { ...then, standby: shown.live.version };
  // A command that finds production failing says so.
  if (
    then.serving === null &&
    then.live === "shy" &&
    ["resume", "abort"].includes(name) &&
    !then.outcome.startsWith("attention")
  )
    return { ...then, outcome: "attention: not-serving" };
  return then;
}

async function expectAsReleased(scenario: Scenario, moment: Moment, command: Command, label: string) {
  const at = `${titleOf(command)}, on ${label}`;
  const sim = await open(scenario, moment);

  expect({ at, ...(await show(sim)) }).toMatchObject({ at, ...expectedShow(moment) });
  expect({ at, writes: sim.writes }).toEqual({ at, writes: 0 });

  const done = await perform(sim, moment, command).catch((error) => ({ threw: error.message }));
  expect({ at, ...done }).toEqual({ at, ...expectedOf(command, moment) });

  const finished = moment.shown.runs.filter(({ outcome }) => outcome !== null);
  const { runs } = await sim.run("history");
  expect({ at, runs: runs.toReversed().slice(0, finished.length) }).toMatchObject({ at, runs: finished });
}

test.each(SCENARIOS.filter(({ run }) => !run))("a store at rest serves every command: $name", async (scenario) => {
  const [moment] = momentsOf(scenario);

  for (const command of commandsFor(scenario)) await expectAsReleased(scenario, moment, command, "the store");
});

test.each(SCENARIOS.filter(({ run }) => run))(
  "a run that was killed at any point is ended: $name",
  async (scenario) => {
    for (const [index, moment] of momentsOf(scenario).entries()) {
      const line = `line ${index + 1}, killed ${moment.point}`;
      const cases = commandsFor(scenario).flatMap((command) => [
        () => expectAsReleased(scenario, moment, command, line),
        () => expectAsReleased(scenario, endingInCheckpoint(moment), command, `${line}, as a checkpoint`),
      ]);
      // `npm test` takes the cases in turn. The step is odd, so that it comes to all eight.
      for (const one of IS_FULL_MATRIX ? cases : [cases[(index * 3) % cases.length]]) await one();
    }
  },
);

test("commands that only read leave a store in format 1", async () => {
  const sim = await openAtRest("standby");

  const results = [
    await sim.run("canary"),
    await sim.run("lock", "status"),
    await sim.run("plan", "v3"),
    await sim.run("rollback", undefined, { dryRun: true }),
    await sim.run("prune", undefined, { dryRun: true }),
  ];

  expect(results.map(({ error }) => error)).toEqual(results.map(() => null));
  expect(sim.writes).toBe(0);
});

test("a command that writes does so in format 3, changes no record, and leaves a lease in format 1", async () => {
  const sim = await openAtRest("idle");
  const records = () => [...sim.objects].filter(([key]) => key.startsWith("journal/"));
  const formatOf = ({ body }) => JSON.parse(body).format;
  const before = records();

  await sim.deployed("v3");

  expect(records().slice(0, before.length)).toEqual(before);
  expect(
    new Set(
      records()
        .slice(before.length)
        .map(([, stored]) => formatOf(stored)),
    ),
  ).toEqual(new Set([3]));
  expect(["head.json", "lease.json"].map((key) => formatOf(sim.objects.get(key)))).toEqual([3, 1]);
});

test("a freeze can be lifted", async () => {
  const sim = await openAtRest("frozen");

  expect(await sim.run("lock", "release")).toMatchObject({ outcome: "ok", lock: null });
  await sim.deployed("v3");
});

test("a release of that time is rebuilt from today's config, and the result says so", async () => {
  const sim = await openAtRest("idle");

  expect(await sim.run("rollback")).toMatchObject({
    outcome: "restored",
    live: { version: "v1" },
    warnings: [expect.stringContaining("today's config")],
  });
});
