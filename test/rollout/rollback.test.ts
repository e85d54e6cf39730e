import { HOOK_NAMES } from "../../src/contracts/config.js";
import { hooks, httpCheck, Simulation, stack } from "../simulation/world/simulation.js";

const STANDBY = { keepBlueMs: 3_600_000 };
const after = (config, ...versions: string[]) => new Simulation({ config }).deployed(...versions);

test("to a standby it is one switch: no create, no gate, no migration", async () => {
  const sim = await after({ ...STANDBY, hooks: hooks(...HOOK_NAMES) }, "v1", "v2");
  sim.config = { ...sim.config, autoPromote: false };

  expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", live: { version: "v1" }, standby: null });
  expect(sim.log).toEqual(["beforeSwitch v1", "move v1", "afterSwitch v1", "beforeDestroy v2", "destroy v2"]);
  expect(sim.hookCalls[0]).toMatchObject({ reason: "rollback", from: { version: "v2" }, to: { version: "v1" } });
});

test("with no standby it rebuilds, without migrating or updating a shared stack", async () => {
  const sim = await after({ hooks: hooks("migrate"), stacks: [stack("db", "shared")] }, "v1", "v2");

  expect((await sim.run("rollback", undefined, { dryRun: true })).rollback).toEqual({
    version: "v1",
    method: "rebuild",
    inputs: "current",
  });
  expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", warnings: [] });
  expect(sim.log).toEqual(["create v1", "move v1", "destroy v2"]);
});

test("a rebuild has the inputs that the release ran on, and is not judged by checks added since", async () => {
  const sim = await after({}, "v1", "v2");
  sim.inputs = { ...sim.inputs, size: "large" };
  sim.config = { ...sim.config, checks: [...sim.config.checks, httpCheck("added")] };
  sim.failing.add("check added v1");

  expect((await sim.run("rollback", undefined, { dryRun: true })).rollback.inputs).toBe("own");
  expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", warnings: [] });
  expect(sim.machine("v1").inputs.size).toBe("small");
});

test("a standby that was deleted behind our back gets no move, and its version is rebuilt", async () => {
  const sim = await after(STANDBY, "v1", "v2");
  sim.cloud.delete(sim.machine("v1").id);

  expect((await sim.run("rollback", undefined, { dryRun: true })).rollback.method).toBe("rebuild");
  expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", leftovers: [] });
  expect(sim.log).toEqual(["create v1", "move v1", "destroy v2"]);
});

test("repeated it is unchanged, and going further back takes a version", async () => {
  const sim = await after({}, "v1", "v2", "v3");

  expect((await sim.run("rollback")).live.version).toBe("v2");
  expect(await sim.run("rollback")).toMatchObject({ outcome: "unchanged", live: { version: "v2" } });
  expect(await sim.run("rollback", "v1")).toMatchObject({ outcome: "restored", live: { version: "v1" } });
  expect((await sim.run("rollback", "v1")).outcome).toBe("unchanged");
});

test("repeated while production is down it needs attention, instead of claiming success", async () => {
  const sim = await after({}, "v1", "v2");
  await sim.run("rollback");
  sim.machine("v1").ailment = "sick";

  expect((await sim.run("rollback")).outcome).toBe("attention");
});

test("it never picks a release that was rolled back from, or one that failed", async () => {
  const sim = await after({}, "v1", "v2");
  await sim.run("rollback");
  await sim.run("deploy", "shy");
  await sim.deployed("v3");

  expect((await sim.run("rollback")).live.version).toBe("v1");
});

test.each([[[]], [["v1"]]])("after the deploys %j there is nothing to go back to", async (versions) => {
  const sim = await after({}, ...versions);

  expect((await sim.run("rollback")).error.code).toBe("nothing-to-roll-back");
  expect((await sim.run("rollback", "v0")).error.code).toBe("nothing-to-roll-back");
});

test("no failing hook blocks it", async () => {
  const sim = await after({ ...STANDBY, hooks: hooks("beforeSwitch", "afterSwitch") }, "v1", "v2");
  sim.failing.add("hook beforeSwitch").add("hook afterSwitch");

  const { outcome, warnings } = await sim.run("rollback");

  expect([outcome, warnings.length]).toEqual(["restored", 2]);
});

describe("during another run", () => {
  test("that was killed just after the switch, it goes back to blue by one switch and ends there", async () => {
    const sim = await after({}, "v0", "v1");
    await sim.kill(/^after move/, "deploy", "v2");
    sim.log.length = 0;

    expect((await sim.run("rollback", undefined, { dryRun: true })).rollback).toEqual({
      version: "v1",
      method: "abort",
    });
    expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", live: { version: "v1" }, leftovers: [] });
    expect(sim.log).toEqual(["move v1", "destroy v2"]);
    expect((await sim.run("rollback")).outcome).toBe("unchanged");
  });

  test("that is watching on another host, it aborts that run and ends there", async () => {
    const sim = await after({ watchMs: 5000 }, "v0", "v1");
    const deploy = sim.start("deploy", "v2", { host: 1 });
    await sim.until(() => sim.cloud.serving() === "v2");

    expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", live: { version: "v1" } });
    expect([deploy.result.outcome, sim.versions()]).toEqual(["rolled-back", ["v1"]]);
  });

  test("that has not touched traffic, it aborts that run and then leaves the live release", async () => {
    const sim = await after({}, "v0", "v1");
    sim.failing.add("hang create");
    sim.start("deploy", "v2", { host: 1 });
    await sim.until(() => sim.log.includes("create v2"));
    sim.failing.clear();

    expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", live: { version: "v0" } });
    expect(sim.versions()).toEqual(["v0"]);
  });

  test("that is only draining, it does not wait for the drain", async () => {
    const sim = await after({}, "v1");
    sim.config = { ...sim.config, drainMs: 600_000 };
    const deploy = sim.start("deploy", "v2", { host: 1 });
    await sim.until(() => deploy.events.some(({ step }) => step === "drain"));
    const askedAt = sim.scheduler.now;

    sim.start("rollback");
    await sim.until(() => sim.cloud.serving() === "v1");

    expect(sim.scheduler.now - askedAt).toBeLessThan(5000);
  });

  test("to a version that was never live, it stops nothing", async () => {
    const sim = await after({ watchMs: 5000 }, "v1");
    const deploy = sim.start("deploy", "v2", { host: 1 });
    await sim.until(() => sim.cloud.serving() === "v2");

    expect((await sim.run("rollback", "v0")).outcome).toBe("error");
    expect((await sim.finish(deploy)).outcome).toBe("deployed");
  });
});

describe("past an irreversible release", () => {
  test("it needs the version named", async () => {
    const sim = await after(STANDBY, "v1");
    await sim.run("deploy", "v2", { irreversible: true });

    expect(await sim.run("rollback")).toMatchObject({
      outcome: "invalid",
      error: { hint: expect.stringContaining("rollback v1") },
    });
    expect((await sim.run("rollback", "v1")).outcome).toBe("restored");
  });

  test("a deploy does not go back by itself, and keeps blue for a named rollback", async () => {
    const sim = await after({}, "v1");

    expect(await sim.run("deploy", "shy", { irreversible: true })).toMatchObject({
      outcome: "attention",
      standby: { version: "v1" },
    });
    expect((await sim.run("rollback", "v1")).outcome).toBe("restored");
    expect(sim.log).toEqual(["create shy", "move shy", "move v1", "destroy shy"]);
  });

  test("once it has switched, neither abort nor a bare rollback undoes its run", async () => {
    const sim = await after({}, "v1");
    await sim.kill(/^after record moved/, "deploy", "v2", { irreversible: true });

    expect((await sim.run("abort")).error.code).toBe("irreversible");
    expect((await sim.run("rollback")).error.code).toBe("irreversible");
    expect(await sim.run("rollback", "v1")).toMatchObject({ outcome: "restored", serving: { version: "v1" } });
  });
});

test("a release can be named by its id, which is all that an adopted server may have", async () => {
  const sim = await after(STANDBY, "v1");
  const { standby } = await sim.run("deploy", "v2", { irreversible: true });

  expect(await sim.run("rollback", standby.id)).toMatchObject({ outcome: "restored", live: { id: standby.id } });
  expect((await sim.run("rollback", standby.id)).outcome).toBe("unchanged");
});
