// What a destroy would really delete, and stores that are stale.
import { BLIND, hooks, Simulation, stack } from "../simulation/world/simulation.js";

const STANDBY = { keepBlueMs: 3_600_000 };

/** v2's machine is in its stack but not in the journal, and a person gives it the address. */
async function adoptUnjournalled(config = {}, platform = {}) {
  const sim = Object.assign(await new Simulation({ config }).deployed("v1"), { platform });
  await sim.run("deploy", "v2", { fault: { kind: "signal", at: /^before create/ } });
  await sim.pass(1000);
  const { id, release } = sim.machine("v2");
  [...sim.cloud.stacks].find(([name]) => name.endsWith(release))[1].machines.push(id);
  sim.cloud.moveByHand(id);
  expect((await sim.run("adopt")).live).toMatchObject({ version: "v2", adopted: true });
  return sim;
}

test.each([
  ["its tags or its stack", {}],
  ["its stack alone", { findMachines: undefined }],
])(
  "an adopted machine that the journal lists for no release is known by %s, and survives a prune",
  async (_, platform) => {
    const sim = await adoptUnjournalled({ stacks: [stack("queue", "release")] }, platform);

    expect((await sim.run("prune")).leftovers).toMatchObject([{ reason: expect.stringContaining("adopted") }]);
    expect([sim.cloud.serving(), sim.log.filter((line) => line === "destroy queue").length]).toEqual(["v2", 1]);
  },
);

test("it survives being replaced too, and its release goes once a person has deleted it", async () => {
  const sim = await adoptUnjournalled({ ...STANDBY, hooks: hooks("beforeDestroy") });
  await sim.deployed("v3", "v4", "v5");
  await sim.run("prune");
  expect(sim.versions()).toEqual(["v2", "v4", "v5"]);

  sim.cloud.delete(sim.machine("v2").id);
  expect(await sim.run("prune")).toMatchObject({ outcome: "ok", leftovers: [] });
});

test("nothing is destroyed while it cannot be told what that would delete", async () => {
  const sim = await new Simulation().deployed("v1");
  const outage = { at: /^after record proven/, services: ["find"], manner: "fails" };

  expect(await sim.run("deploy", "v2", { outage })).toMatchObject({
    outcome: "deployed",
    leftovers: [{ version: "v1" }],
  });
  expect(sim.versions()).toEqual(["v1", "v2"]);
});

describe("a copy of the store", () => {
  test("reports what the original has staged, and leaves it alone, also after deploys of its own", async () => {
    const sim = await new Simulation().deployed("v1");
    const copy = sim.copyStore();
    await sim.run("deploy", "v2", { promote: false });
    sim.useStore(copy);
    const leftovers = [
      { kind: "machine", id: sim.machine("v2").id, reason: expect.stringContaining("never intended") },
    ];

    expect(await sim.run("prune", undefined, { dryRun: true })).toMatchObject({ pruned: [], leftovers });
    expect(await sim.run("canary")).toMatchObject({ leftovers });
    expect(await sim.run("prune")).toMatchObject({ outcome: "ok", pruned: [], leftovers });
    expect(await sim.run("deploy", "v3")).toMatchObject({ outcome: "deployed", leftovers });
    expect(await sim.run("destroy", undefined, { yes: true })).toMatchObject({ outcome: "destroyed", leftovers });
    expect(sim.versions()).toEqual(["v2"]);
  });

  test("from the middle of a create does not destroy that release, which has gone live since", async () => {
    const sim = await new Simulation().deployed("v1");
    const deploy = sim.start("deploy", "v2");
    await sim.until(() => sim.log.includes("create v2"));
    const backup = sim.copyStore({ stacks: false });
    await sim.finish(deploy);
    sim.useStore(backup);

    for (const command of ["resume", "adopt", "prune", "prune"]) await sim.run(command);
    expect(sim.cloud.serving()).toBe("v2");
  });

  test("from the middle of a destroy does not go on under a release that was deployed since", async () => {
    const sim = await new Simulation({ config: { stacks: [stack("db", "shared")] } }).deployed("v1");
    await sim.kill(/^after record started/, "destroy", undefined, { yes: true });
    const backup = sim.copyStore();
    await sim.deployed("v2");
    sim.useStore(backup);

    expect((await sim.run("resume")).error.code).toBe("drift");
    expect([sim.cloud.serving(), sim.log]).toEqual(["v2", []]);
  });

  test("does not destroy the environment while the cloud cannot say who has the address", async () => {
    const sim = await new Simulation().deployed("v1");
    sim.beginOutage({ services: ["holder"], manner: "fails" });

    expect((await sim.run("destroy", undefined, { yes: true })).outcome).toBe("error");
    expect(sim.cloud.serving()).toBe("v1");
  });

  test("where the holder cannot be read at all does not destroy a release that the address answers as", async () => {
    const sim = await Object.assign(new Simulation(), { platform: BLIND }).deployed("v1");
    await sim.run("deploy", "v2", { promote: false });
    const backup = sim.copyStore();
    await sim.run("promote");
    sim.useStore(backup);

    expect((await sim.run("abort")).leftovers).toMatchObject([{ version: "v2" }]);
    expect(sim.cloud.serving()).toBe("v2");
  });
});

describe("a replacement of the same version, where the holder cannot be read and the move does nothing,", () => {
  async function replace(namesRelease: boolean) {
    const sim = await Object.assign(new Simulation(), { platform: BLIND, namesRelease }).deployed("v1");
    sim.routedTo = sim.machine("v1").id;
    return [sim, await sim.run("deploy", "v1", { replace: true })];
  }

  test("is not proven if the reply names blue's release", async () => {
    const [sim, result] = await replace(true);

    expect(result).toMatchObject({ outcome: "rolled-back", error: { code: "switch-not-seen" } });
    expect([...sim.cloud.machines.keys()]).toEqual([sim.routedTo]);
  });

  test("warns, and keeps blue, if the reply names no release", async () => {
    const [sim, { warnings, leftovers }] = await replace(false);

    expect(warnings).toEqual([expect.stringContaining("cannot tell")]);
    expect(leftovers).toMatchObject([
      { reason: expect.stringContaining("nothing shows that the address has left it") },
    ]);
    expect(sim.cloud.machines.has(sim.routedTo)).toBe(true);
  });
});

test("a reply that names the release proves such a replacement without a warning", async () => {
  const sim = await Object.assign(new Simulation(), { platform: BLIND, namesRelease: true }).deployed("v1");

  expect(await sim.run("deploy", "v1", { replace: true })).toMatchObject({ outcome: "deployed", warnings: [] });
});

test("the holder is read again where the store has kept a destroy waiting", async () => {
  const sim = await new Simulation({ config: { leaseMs: 30_000 } }).deployed("v1");
  const outage = { at: /^after record proven/, services: ["store"], manner: "slow", delayMs: 3000 };
  const deploy = sim.start("deploy", "v2", { outage });
  await sim.until(() => deploy.events.some(({ step }) => step === "destroy"));
  await sim.pass(2000);
  sim.cloud.moveByHand(sim.machine("v1").id);

  expect([(await sim.finish(deploy)).error.code, sim.cloud.serving()]).toEqual(["drift", "v1"]);
});

test("a store that fails as a stack's contents are read does not fail the deploy", async () => {
  const sim = await new Simulation({ config: { leaseMs: 30_000 } }).deployed("v1");
  const outage = { at: /^after record proven/, services: ["store"], manner: "fails", lastsMs: 6000 };

  expect(await sim.run("deploy", "v2", { outage })).toMatchObject({ outcome: "deployed", leftovers: [] });
});

test.each([
  ["unassigns it", false],
  ["goes on naming that machine", true],
])("an address that lands on blue as it is destroyed is brought back, where the router %s", async (_, goesOnNaming) => {
  const sim = await new Simulation().deployed("v1");
  const { cloud } = sim;
  cloud.delete = (id) => {
    cloud.machines.delete(id);
    cloud.holder = goesOnNaming ? id : null;
  };

  expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", leftovers: [] });
  expect([cloud.serving(), sim.log.slice(-2)]).toEqual(["v2", ["destroy v1", "move v2"]]);
});

describe("an address that the cloud is still busy with", () => {
  /** Its stack cannot be destroyed until that has failed so many times. */
  async function busyFor(failures: number, isBusy = true) {
    const sim = await new Simulation().deployed("v1");
    const asked: number[] = [];
    sim.failing.add("destroy address");
    sim.platform = {
      wasBusy() {
        if (asked.push(sim.scheduler.now) === failures) sim.failing.clear();
        return isBusy;
      },
    };
    const { outcome } = await sim.run("destroy", undefined, { yes: true });
    return { outcome, waitedMs: asked.at(-1)! - asked[0]! };
  }

  test("is waited for", async () => {
    expect(await busyFor(100)).toMatchObject({ outcome: "destroyed" });
  });

  test("is given up on after three minutes, and at once where the failure is another", async () => {
    const { outcome, waitedMs } = await busyFor(Infinity);
    expect([outcome, Math.round(waitedMs / 60_000)]).toEqual(["error", 3]);
    expect(await busyFor(Infinity, false)).toEqual({ outcome: "error", waitedMs: 0 });
  });
});
