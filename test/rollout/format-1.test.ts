// The journal of test/fixtures/format-1, under today's commands: v1 on standby, an irreversible v2, and v3 in its watch.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ledger } from "../../src/rollout/model/ledger.js";
import { StoredJournal } from "../../src/state/journal.js";
import { systemClock } from "../../src/system/clock.js";
import { packageRoot } from "../../src/system/paths.js";
import { Simulation } from "../simulation/world/simulation.js";

const ROOT = join(packageRoot(), "test/fixtures/format-1/shop/production");

async function upgraded() {
  const sim = new Simulation();
  for (const key of readdirSync(ROOT, { recursive: true }).filter((name) =>
    /^(journal.*|head|lease)\.json$/.test(name),
  ))
    sim.objects.set(key, { body: readFileSync(join(ROOT, key), "utf8"), version: key });
  const store = { read: async (key) => sim.objects.get(key) ?? null };
  const { state } = await new StoredJournal(store, systemClock, ledger).read();
  for (const { id: release, version, machines, stacks } of state.releases) {
    const [{ id }] = machines;
    sim.cloud.machines.set(id, {
      id,
      release,
      version,
      environmentId: state.environmentId,
      ailment: null,
      hasOwnAddress: true,
    });
    sim.cloud.stacks.set(stacks[0].stack, { machines: [id], program: "release", outputs: {} });
    if (release === state.holder) sim.cloud.holder = id;
  }
  sim.cloud.addressStack = state.address.stack;
  sim.platform = { identity: state.settings.platform };
  sim.promises.startFrom(state);
  return sim;
}

test("commands that only read leave it in format 1", async () => {
  const sim = await upgraded();

  for (const command of ["status", "history", "canary"]) await sim.run(command);
  await sim.run("rollback", undefined, { dryRun: true });

  expect(sim.writes).toBe(0);
});

test.each([
  ["resume", "deployed", "v3"],
  ["abort", "aborted", "v2"],
  ["rollback", "restored", "v2"],
])(
  "%s ends its run, in format 2, and leaves a lease that the first release can read",
  async (command, outcome, serving) => {
    const sim = await upgraded();

    expect([(await sim.run(command)).outcome, sim.cloud.serving()]).toEqual([outcome, serving]);
    expect(["head.json", "lease.json"].map((key) => JSON.parse(sim.objects.get(key).body).format)).toEqual([2, 1]);
  },
);

test("a release of its time is rebuilt from today's config, and the result says so", async () => {
  const sim = await upgraded();
  await sim.run("resume");

  expect(await sim.run("rollback")).toMatchObject({
    outcome: "restored",
    live: { version: "v2" },
    warnings: [expect.stringContaining("today's config")],
  });
});
