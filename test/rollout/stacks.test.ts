import { hooks, Simulation, stack } from "../simulation/world/simulation.js";

const ready = { url: "http://controller.test/ready", checks: [], deadlineMs: 1000 };
const STACKS = [
  stack("dns", "shared", { afterMachine: true }),
  stack("network", "shared"),
  stack("controller", "release", { ready }),
  stack("ingress", "release"),
];
const live = () => new Simulation({ config: { stacks: STACKS } }).deployed("v1");

test("stacks come up in order, each behind its gate, and a release's go in the reverse", async () => {
  const sim = await live();
  await sim.run("deploy", "v2");

  expect(sim.log).toEqual([
    ...["up network", "up controller", "ready", "up ingress", "create v2", "up dns", "move v2"],
    ...["destroy v1", "destroy ingress", "destroy controller"],
  ]);
});

test("a gate that never passes rejects green before the next stack starts", async () => {
  const sim = await live();
  sim.failing.add("check ready");

  expect((await sim.run("deploy", "v2")).error.code).toBe("not-ready");
  expect(sim.log).toEqual(["up network", "up controller", "destroy controller"]);
});

test("a gate that was interrupted is waited for again", async () => {
  const sim = await new Simulation({ config: { stacks: STACKS.slice(2) } }).deployed("v1");
  await sim.kill(/^after record stack-created/, "deploy", "v2");
  await sim.run("resume");

  expect(sim.log.slice(0, 3)).toEqual(["up controller", "ready", "up ingress"]);
});

test("destroy is the exact reverse, from the journal, after the stacks have left the config", async () => {
  const sim = await live();
  sim.config = { ...sim.config, stacks: [] };

  expect((await sim.run("destroy", undefined, { yes: true })).outcome).toBe("destroyed");
  expect(sim.log).toEqual(
    ["dns", "v1", "ingress", "controller", "network", "address"].map((name) => `destroy ${name}`),
  );
});

test("a stack that cannot be destroyed keeps the ones beneath it, and the address, standing", async () => {
  const sim = await live();
  sim.failing.add("destroy ingress");

  const { outcome, leftovers } = await sim.run("destroy", undefined, { yes: true });

  expect([outcome, leftovers[0].stacks.length, sim.log]).toEqual(["error", 2, ["destroy dns", "destroy v1"]]);
  sim.failing.clear();
  expect((await sim.run("destroy", undefined, { yes: true })).outcome).toBe("destroyed");
  expect(sim.cloud.stacks.size).toBe(0);
});

test("the live version again still brings shared stacks up, and replaces nothing", async () => {
  const sim = await live();

  expect((await sim.run("deploy", "v1")).outcome).toBe("unchanged");
  expect(sim.log).toEqual(["up network", "up dns"]);
});

test("a shared stack that has left the config goes only with --allow-delete", async () => {
  const sim = await live();
  sim.config = { ...sim.config, stacks: STACKS.slice(1) };

  expect((await sim.run("deploy", "v2")).warnings).toEqual([expect.stringContaining('"dns" has left the config')]);
  expect(sim.log).not.toContain("destroy dns");
  await sim.run("deploy", "v3", { allowDelete: true });
  expect(sim.log.at(-1)).toBe("destroy dns");
});

test("a shared stack's failure gives the command that mends it", async () => {
  const sim = await live();
  sim.failing.add("up network");

  expect((await sim.run("deploy", "v2")).error.hint).toContain("cutover pulumi network --");
});

test("a referenced stack whose backend hangs delays a rollback's hook only briefly, and not its move", async () => {
  const stacks = [{ scope: "ref", name: "network", ref: "infra" }];
  const config = { stacks, hooks: hooks("beforeSwitch"), keepBlueMs: 3_600_000, upTimeoutMs: 1_800_000 };
  const sim = await new Simulation({ config }).deployed("v1");
  await sim.run("deploy", "v2");
  sim.failing.add("hang infra");

  expect((await sim.run("rollback")).outcome).toBe("restored");
  expect(sim.log.slice(-4, -1)).toEqual(["move v1", "gave up on infra after 30000", "beforeSwitch v1"]);
});

test("a plan works after a shared stack's first update was cut off before it began", async () => {
  const sim = new Simulation({ config: { stacks: STACKS } });
  await sim.kill(/^after record stack-intended/, "deploy", "v1");

  expect((await sim.run("plan", "v1")).outcome).toBe("ok");
});

test("a shared stack that would not go is no leftover once a deploy has brought it up again", async () => {
  const sim = await live();
  sim.failing.add("destroy network");
  await sim.run("destroy", undefined, { yes: true });

  expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", leftovers: [] });
});
