import { Simulation } from "../simulation/world/simulation.js";

const outcome = async (sim, version, order, more = {}) =>
  (await sim.run("deploy", version, { order, ...more })).outcome;

async function liveAt(order: number, options = {}) {
  const sim = new Simulation(options);
  expect(await outcome(sim, "v8", order)).toBe("deployed");
  sim.log.length = 0;
  return sim;
}

test("a slower, older pipeline is superseded, and writes nothing", async () => {
  const sim = await liveAt(8);
  const { writes } = sim;

  const result = await sim.run("deploy", "v7", { order: 7 });

  expect(result).toMatchObject({ outcome: "superseded", live: { version: "v8" }, error: null });
  expect(result.warnings).toEqual([expect.stringMatching(/--order 7 is below 8, that of v8/)]);
  expect([sim.log, sim.writes]).toEqual([[], writes]);
  expect((await sim.run("plan", "v7", { order: 7 })).plan.steps).toEqual([]);
  expect([await outcome(sim, "v8", 8), await outcome(sim, "v9", 9)]).toEqual(["unchanged", "deployed"]);
});

test("one that queued behind the later pipeline is superseded once it has the lock", async () => {
  const sim = await liveAt(8);
  const later = sim.start("deploy", "v10", { order: 10 });
  await sim.until(() => sim.log.includes("create v10"));

  expect(await outcome(sim, "v9", 9, { lockWait: "10m" })).toBe("superseded");
  expect([later.result.outcome, sim.versions()]).toEqual(["deployed", ["v10"]]);
});

test.each([
  ["staged", "v10", { promote: false }],
  ["unchanged", "v8", {}],
])("a deploy that ends as %s counts", async (expected, version, flags) => {
  const sim = await liveAt(8);

  expect([await outcome(sim, version, 10, flags), await outcome(sim, "v9", 9)]).toEqual([expected, "superseded"]);
});

test("a rollout that is paused counts, also under the number of a later pipeline that took it up", async () => {
  const sim = await liveAt(8, { balancer: "percent", config: { steps: [{ weight: 50, forMs: null }] } });

  expect([await outcome(sim, "v10", 10), await outcome(sim, "v9", 9)]).toEqual(["staged", "superseded"]);
  expect([await outcome(sim, "v10", 12), await outcome(sim, "v11", 11)]).toEqual(["staged", "superseded"]);
  expect(sim.log.filter((line) => line.startsWith("create"))).toEqual(["create v10"]);
});

test.each([
  ["rejected", "v10"],
  ["rolled-back", "shy"],
])("a deploy that was %s holds no older one back", async (expected, version) => {
  const sim = await liveAt(8);
  sim.failing.add("check version v10");

  expect([await outcome(sim, version, 10), await outcome(sim, "v9", 9)]).toEqual([expected, "deployed"]);
});

test("a failed deploy that keeps the address holds an older one back only if it is irreversible", async () => {
  const [first, sim] = [new Simulation(), await liveAt(8)];

  expect([await outcome(first, "shy", 10), await outcome(first, "v9", 9)]).toEqual(["attention", "deployed"]);
  expect(await outcome(sim, "shy", 10, { irreversible: true })).toBe("attention");
  expect(await outcome(sim, "v9", 9)).toBe("superseded");
});

test("an irreversible one that was killed as it failed is not replaced by an older one", async () => {
  const sim = await liveAt(8);
  await sim.kill(/stranded/, "deploy", "shy", { order: 10, irreversible: true });

  expect(await sim.run("deploy", "v9", { order: 9 })).toMatchObject({
    outcome: "superseded",
    live: { version: "shy" },
  });
});

test("a later pipeline that was killed supersedes only once it has the traffic", async () => {
  const sim = await liveAt(8);
  await sim.kill(/stack-created/, "deploy", "v10", { order: 10 });
  expect(await outcome(sim, "v9", 9)).toBe("deployed");

  await sim.kill(/proven/, "deploy", "v12", { order: 12 });
  expect([await outcome(sim, "v11", 11), sim.cloud.serving()]).toEqual(["superseded", "v12"]);
  expect([(await sim.run("resume")).outcome, await outcome(sim, "v11", 11)]).toEqual(["deployed", "superseded"]);
});

test("neither a rollback nor a deploy without a number lowers it, and a destroy forgets it", async () => {
  const sim = await liveAt(8);
  expect(await outcome(sim, "v9", 9)).toBe("deployed");
  expect((await sim.run("rollback")).outcome).toBe("restored");
  expect([await outcome(sim, "hotfix", undefined), await outcome(sim, "v8", 8)]).toEqual(["deployed", "superseded"]);

  expect((await sim.run("destroy", undefined, { yes: true })).outcome).toBe("destroyed");
  expect(await outcome(sim, "v1", 0)).toBe("deployed");
});

test.each([-1, 1.5, NaN, "7", 2 ** 53])("the order %p is invalid", async (order) => {
  const sim = new Simulation();

  expect([await outcome(sim, "v1", order), sim.writes]).toEqual(["invalid", 0]);
});

test.each([
  ["staged", {}, { promote: false }],
  ["paused", { balancer: "percent", config: { steps: [{ weight: 50, forMs: null }] } }, {}],
])("a release that was %s counts after its promote, and not after its abort", async (_, options, flags) => {
  const sim = await liveAt(8, options);
  const end = async (command: string) => {
    await outcome(sim, "v10", 10, flags);
    await sim.run(command);
    return (await sim.run("status")).order;
  };

  expect(await end("abort")).toEqual({ order: 8, version: "v8", because: "deployed" });
  expect(await end("promote")).toEqual({ order: 10, version: "v10", because: "deployed" });
});
