import { hooks, httpCheck, Simulation, stack } from "../simulation/world/simulation.js";

async function staged(config = {}) {
  const sim = await new Simulation({ config }).deployed("v1");
  expect(await sim.run("deploy", "v2", { promote: false })).toMatchObject({
    outcome: "staged",
    live: { version: "v1" },
  });
  sim.log.length = 0;
  return sim;
}

test("a gated deploy returns with green's URL, traffic on blue, and no lock held", async () => {
  const sim = await new Simulation().deployed("v1");
  sim.config = { ...sim.config, autoPromote: false };

  const { outcome, staged } = await sim.run("deploy", "v2");

  expect([outcome, staged.machines[0].url, sim.cloud.serving()]).toEqual(["staged", "http://m2", "v1"]);
  expect(await sim.run("status")).toMatchObject({ lock: null, interrupted: null });
});

test("promote switches to the staged release without building or migrating again, and repeated is unchanged", async () => {
  const sim = await staged({ hooks: hooks("migrate") });

  expect(await sim.run("promote")).toMatchObject({ outcome: "deployed", live: { version: "v2" }, staged: null });
  expect(sim.log).toEqual(["move v2", "destroy v1"]);
  expect((await sim.run("promote")).outcome).toBe("unchanged");
  expect((await sim.run("promote", "v2")).outcome).toBe("unchanged");
});

test("promote with a version promotes only that version", async () => {
  const sim = await staged();

  expect(await sim.run("promote", "v3")).toMatchObject({ outcome: "error", staged: { version: "v2" } });
});

test("promote with nothing staged is an error", async () => {
  const sim = await new Simulation().deployed("v1");

  expect((await sim.run("promote")).error.code).toBe("nothing-to-promote");
});

test("promote after the machine inputs changed is invalid", async () => {
  const sim = await staged();
  sim.inputs = { ...sim.inputs, size: "large" };

  expect(await sim.run("promote")).toMatchObject({ outcome: "invalid", staged: { version: "v2" } });
});

test("promote applies checks that changed, and rejects a release that fails them", async () => {
  const sim = await staged();
  sim.config = { ...sim.config, checks: [...sim.config.checks, httpCheck("added")] };
  sim.failing.add("check added");

  expect(await sim.run("promote")).toMatchObject({ outcome: "rejected", staged: null });
  expect(sim.log).toEqual(["destroy v2"]);
});

test("deploying the staged version with the same inputs reuses it", async () => {
  const sim = await staged();

  expect((await sim.run("deploy", "v2", { promote: false })).outcome).toBe("staged");
  expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
  expect(sim.log).toEqual(["move v2", "destroy v1"]);
});

test.each([
  ["another version", "v3", "small", ["v3"]],
  ["other inputs", "v2", "large", ["v2"]],
  ["the live version", "v1", "small", ["v1"]],
])("deploying %s discards the staged release", async (_, version, size, left) => {
  const sim = await staged();
  const { id } = sim.machine("v2");
  sim.inputs = { ...sim.inputs, size };

  expect((await sim.run("deploy", version)).staged).toBeNull();
  expect([sim.versions(), sim.cloud.machines.has(id)]).toEqual([left, false]);
});

test("promote after a release stack was added to the config is invalid", async () => {
  const sim = await staged();
  sim.config = { ...sim.config, stacks: [stack("dns", "release", { afterMachine: true })] };

  expect((await sim.run("promote")).error.code).toBe("inputs-changed");
});
