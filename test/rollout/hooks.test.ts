import { HOOK_NAMES } from "../../src/contracts/config.js";
import { hooks, Simulation } from "../simulation/world/simulation.js";

const live = () => new Simulation({ config: { hooks: hooks(...HOOK_NAMES) } }).deployed("v1");
const keysOf = (sim, name) => sim.hookCalls.filter(({ hook }) => hook === name).map(({ key }) => key);

test("hooks run in the order of the life cycle", async () => {
  const sim = await live();
  await sim.run("deploy", "v2");

  expect(sim.log).toEqual([
    ...["beforeCreate v2", "create v2", "afterCreate v2", "migrate v2"],
    ...["beforeSwitch v2", "move v2", "afterSwitch v2", "beforeDestroy v1", "destroy v1"],
  ]);
  expect(sim.hookCalls[1]).toMatchObject({
    reason: "deploy",
    release: { machines: [{ host: "m2" }] },
    from: { version: "v1" },
  });
});

test("a migration before the create runs once, is not repeated by a rebuild or a rollback, and failing builds nothing", async () => {
  const migrate = { ...hooks("migrate").migrate, when: "before-create" };
  const sim = await new Simulation({ config: { hooks: { ...hooks("beforeCreate"), migrate } } }).deployed("v1");

  await sim.kill(/stack-created/, "deploy", "v2");
  expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
  expect(sim.log.slice(0, 3)).toEqual(["beforeCreate v2", "migrate v2", "create v2"]);
  expect((await sim.run("rollback")).outcome).toBe("restored");
  expect(keysOf(sim, "migrate")).toHaveLength(1);

  sim.failing.add("hook migrate");
  expect([(await sim.run("deploy", "v3")).outcome, sim.log.includes("create v3")]).toEqual(["rejected", false]);
});

test.each(["beforeCreate", "afterCreate", "migrate", "beforeSwitch"])("a failed %s rejects green", async (hook) => {
  const sim = await live();
  sim.failing.add(`hook ${hook}`);

  expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "rejected", error: { code: "hook-failed" } });
  expect([sim.versions(), sim.log.includes("move v2")]).toEqual([["v1"], false]);
});

test("a failed afterSwitch goes back, with the switch hooks around that move too", async () => {
  const sim = await live();
  sim.failing.add("hook afterSwitch");

  expect((await sim.run("deploy", "v2")).outcome).toBe("rolled-back");
  expect(sim.log.slice(6)).toEqual([
    "afterSwitch v2",
    "beforeSwitch v1",
    "move v1",
    "afterSwitch v1",
    "onFailure v2",
    "beforeDestroy v2",
    "destroy v2",
  ]);
  expect(new Set(keysOf(sim, "beforeSwitch")).size).toBe(2);
});

test("a blue that began handing over is told to take over again, though the address never moved", async () => {
  const sim = await live();
  await sim.kill(/^after hook beforeSwitch/, "deploy", "v2");
  await sim.kill(/^after record hook-finished/, "resume");

  await sim.run("abort");

  expect(sim.hookCalls.findLast(({ hook }) => hook === "afterSwitch")).toMatchObject({
    reason: "abort",
    to: { version: "v1" },
  });
  expect(sim.log.filter((line) => line.startsWith("move"))).toEqual([]);
});

test("a failed beforeDestroy leaves a leftover", async () => {
  const sim = await live();
  sim.failing.add("hook beforeDestroy");

  expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", leftovers: [{ version: "v1" }] });
  sim.failing.clear();
  expect((await sim.run("prune")).leftovers).toEqual([]);
});

test("onFailure's output becomes the diagnostics", async () => {
  const sim = await live();

  expect((await sim.run("deploy", "sick")).error.diagnostics).toBe("onFailure output");
});

test("a migration that finished is not run again after a kill", async () => {
  const sim = await live();
  await sim.kill(/^after record switch-begun/, "deploy", "v2");
  await sim.run("deploy", "v2", { host: 1 });

  expect(keysOf(sim, "migrate")).toHaveLength(1);
});

test("a migration that was cut off runs again with the same key, and the next deploy gets another", async () => {
  const sim = await live();
  await sim.kill(/^after hook migrate/, "deploy", "v2");
  await sim.run("deploy", "v2", { host: 1 });
  await sim.run("deploy", "v3");

  const [first, again, next] = keysOf(sim, "migrate");
  expect([again === first, next === first]).toEqual([true, false]);
});
