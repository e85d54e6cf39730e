// Stores that an earlier release left, at rest or killed at each point of a command, under today's commands. Each command must
// keep the promises, and do what that release did with the same store.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ledger } from "../../src/rollout/model/ledger.js";
import { StoredJournal } from "../../src/state/journal.js";
import { systemClock } from "../../src/system/clock.js";
import { packageRoot } from "../../src/system/paths.js";
import { IS_FULL_MATRIX } from "../support/matrix.js";
import { endingInCheckpoint, parseMoments, perform, restore, show, titleOf, type Moment } from "./moments.js";
import { commandsFor, type Command, type Scenario } from "./scenarios.js";

export interface Frozen {
  format: number;
  scenarios: Scenario[];
  /** What the earlier release showed, but for the changes that were meant. */
  expectedShow: (moment: Moment) => Moment["shown"];
  /** What the earlier release did, but for the changes that were meant. */
  expectedOf: (command: Command, moment: Moment) => Moment["done"][string];
}

function momentsOf({ format }: Frozen, { name }: Scenario): Moment[] {
  const file = join(packageRoot(), `test/fixtures/format-${format}/simulated/${name}.jsonl`);
  return parseMoments(readFileSync(file, "utf8"));
}

async function open(scenario: Scenario, moment: Moment) {
  const sim = restore(scenario, moment);
  const store = { read: async (key) => sim.objects.get(key) ?? null, list: async () => [] };
  const position = await new StoredJournal(store, systemClock, ledger).read();
  if (position) sim.promises.startFrom(position.state);
  return sim;
}

export function openAtRest(frozen: Frozen, name: string) {
  const scenario = frozen.scenarios.find((one) => one.name === name);
  return open(scenario, momentsOf(frozen, scenario)[0]);
}

export function testFrozenStores(frozen: Frozen): void {
  const { format, scenarios, expectedShow, expectedOf } = frozen;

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

  test.each(scenarios.filter(({ run }) => !run))("a store at rest serves every command: $name", async (scenario) => {
    const [moment] = momentsOf(frozen, scenario);

    for (const command of commandsFor(scenario)) await expectAsReleased(scenario, moment, command, "the store");
  });

  test.each(scenarios.filter(({ run }) => run))(
    "a run that was killed at any point is ended: $name",
    async (scenario) => {
      for (const [index, moment] of momentsOf(frozen, scenario).entries()) {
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

  test(`commands that only read leave a store in format ${format}`, async () => {
    const sim = await openAtRest(frozen, "standby");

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
    const sim = await openAtRest(frozen, "standby");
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
}
