// One command meeting what another has left unfinished.
import { CutoverError } from "../../src/contracts/errors.js";
import { Simulation } from "../simulation/world/simulation.js";

const withStandby = () => new Simulation({ config: { keepBlueMs: 3_600_000 } });
const unreadable = { holder: () => Promise.reject(new CutoverError("cloud-failed", "There is no such address.")) };

test("prune does not finish an interrupted destroy: the machine with the address stays", async () => {
  const sim = await new Simulation().deployed("v1");
  await sim.kill(/^after record started/, "destroy", undefined, { yes: true });

  await sim.run("prune");

  expect(sim.cloud.serving()).toBe("v1");
});

test("after a half-done destroy a rollback builds nothing, and the deploy that it suggests works", async () => {
  const sim = await new Simulation().deployed("v1", "v2");
  await sim.kill(/^after record address-removing/, "destroy", undefined, { yes: true });

  expect((await sim.run("rollback")).error.code).toBe("nothing-to-roll-back");
  expect(sim.versions()).toEqual([]);
  expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
});

test("an abort that ends a destroy says that it brings nothing back", async () => {
  const sim = await new Simulation().deployed("v1");
  await sim.kill(/^after record stack-removed/, "destroy", undefined, { yes: true });

  expect((await sim.run("abort")).warnings).toEqual([expect.stringContaining("cannot be undone")]);
});

test.each([
  ["destroy", undefined, /^after record started/],
  ["deploy", "v2", /^after record proven/],
])("an interrupted %s that abort cannot undo does not suggest it", async (command, version, at) => {
  const sim = await new Simulation().deployed("v1");

  const { outcome, error } = await sim.run(command, version, { yes: true, fault: { kind: "signal", at } });

  expect([outcome, error.hint]).toEqual(["interrupted", expect.not.stringContaining("abort")]);
});

test("an address that cannot be read does not keep destroy from ending an interrupted run", async () => {
  const sim = await new Simulation().deployed("v1");
  await sim.kill(/^after record moved/, "deploy", "v2");
  sim.platform = unreadable;

  expect((await sim.run("destroy", undefined, { yes: true })).outcome).toBe("destroyed");
  expect(sim.versions()).toEqual([]);
});

test("nor abort from ending one that had not begun to switch, whose green is then a leftover", async () => {
  const sim = await new Simulation().deployed("v1");
  await sim.kill(/^after record stack-ready/, "deploy", "v2");
  sim.platform = unreadable;

  expect(await sim.run("abort")).toMatchObject({ outcome: "aborted", leftovers: [{ version: "v2" }] });
  expect(sim.versions()).toEqual(["v1", "v2"]);
});

test("an abort stops the deploy that is at work, and not just the old run that it is unwinding", async () => {
  const sim = await new Simulation({ config: { watchMs: 3000 } }).deployed("v1");
  await sim.kill(/^after record moved/, "deploy", "v2");
  sim.machine("v2").ailment = "sick";
  const deploy = sim.start("deploy", "v3");
  await sim.until(() => sim.promises.state.run.stop);

  expect((await sim.run("abort", undefined, { host: 1 })).outcome).toBe("aborted");
  expect([(await sim.finish(deploy)).outcome, sim.cloud.serving()]).toEqual(["rolled-back", "v1"]);
});

test("a rollback does not take a green that was left with the address for the release to restore", async () => {
  const sim = await withStandby().deployed("v1");
  await sim.kill(/^after record moved/, "deploy", "v2");
  sim.machine("v1").ailment = "sick";
  await sim.kill(/^after record stranded/, "abort");
  sim.machine("v1").ailment = null;

  expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", live: { version: "v1" } });
});

test("a rollback to an irreversible standby that fails under traffic returns to the later release", async () => {
  const sim = withStandby();
  await sim.run("deploy", "v1", { irreversible: true });
  await sim.deployed("v2");
  sim.machine("v1").ailment = "shy";

  expect((await sim.run("rollback")).outcome).toBe("rolled-back");
  expect(sim.cloud.serving()).toBe("v2");
});

test("a first deploy whose move is never seen does not claim to have rolled back", async () => {
  const sim = new Simulation();
  sim.platform = { move: async () => ({ outcome: "done" }) };

  expect(await sim.run("deploy", "v1")).toMatchObject({ outcome: "error", error: { code: "move-not-seen" } });
});

test("a lock that abort cannot free does not suggest it", async () => {
  const sim = await new Simulation({ config: { hooks: { beforeDestroy: { run: ["true"] } } } }).deployed("v1");
  sim.failing.add("hang beforeDestroy");
  sim.start("destroy", undefined, { yes: true });
  await sim.until(() => sim.log.includes("beforeDestroy v1"));

  const { outcome, error } = await sim.run("abort");

  expect([outcome, error.hint]).toEqual(["locked", expect.not.stringContaining("abort")]);
});

test("so it does when that deploy is of the same version, with other inputs, whenever the abort comes", async () => {
  const start = await new Simulation({ config: { watchMs: 3000 } }).deployed("v1");
  await start.kill(/^after record moved/, "deploy", "v2");
  start.machine("v2").ailment = "sick";
  for (let delayMs = 20; delayMs < 700; delayMs += 37) {
    const sim = new Simulation({ config: start.config });
    sim.continueFrom(start);
    sim.inputs = { ...sim.inputs, size: "large" };
    const deploy = sim.start("deploy", "v2", { host: 2 });
    await sim.until(() => sim.promises.writer === deploy);
    await sim.pass(delayMs);

    expect((await sim.run("abort", undefined, { host: 1 })).outcome).toBe("aborted");
    expect([(await sim.finish(deploy)).outcome, sim.cloud.serving()]).toEqual(["rolled-back", "v1"]);
  }
});

test("a rollback goes ahead of a deploy that was queueing before it", async () => {
  const sim = await new Simulation({ config: { watchMs: 3000 } }).deployed("v1");
  sim.start("deploy", "v2", { host: 1 });
  await sim.until(() => sim.cloud.serving() === "v2");
  const queued = sim.start("deploy", "v3", { host: 2, lockWait: "1m" });
  await sim.pass(600);

  expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", live: { version: "v1" } });
  expect((await sim.finish(queued)).outcome).toBe("deployed");
});

test.each(["dead", "gone"])(
  "one run mends a deploy whose every machine is %s since it was killed in the watch",
  async (fate) => {
    const sim = await new Simulation().deployed("v1");
    await sim.kill(/^after record moved/, "deploy", "v2");
    for (const machine of [...sim.cloud.machines.values()]) {
      if (fate === "dead") machine.ailment = "dead";
      else sim.cloud.delete(machine.id);
    }

    expect([(await sim.run("deploy", "v2")).outcome, sim.cloud.serving()]).toEqual(["deployed", "v2"]);
  },
);
