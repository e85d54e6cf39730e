// Going back while the cloud, the store or a hook fails. The timings are the defaults.
import { CutoverError } from "../../src/contracts/errors.js";
import { hasReached } from "../../src/rollout/model/queries.js";
import { CUSTOM, hooks, httpCheck, Simulation } from "../simulation/world/simulation.js";

const DEFAULTS = {
  ...{ intervalMs: 2000, passes: 5, healthyDeadlineMs: 600_000, switchDeadlineMs: 300_000, maxOutageMs: 30_000 },
  ...{ watchMs: 60_000, failureLimit: 2, drainMs: 30_000, leaseMs: 30_000 },
};
/** What the way back may still spend on lookups, the store and a hook once `maxOutage` is used up, and the move. */
const IN_TIME_MS = DEFAULTS.maxOutageMs + 2000 + 100;

const after = (config, ...versions: string[]) =>
  new Simulation({ config: { ...DEFAULTS, ...config } }).deployed(...versions);
const hasBegun = (process, name: string) => process.events.some(({ step }) => step === name);

/** Deploys v2, and makes it fail in the watch. */
async function failInWatch(sim: Simulation, outage) {
  const deploy = sim.start("deploy", "v2");
  await sim.until(() => hasBegun(deploy, "watch"));
  sim.machine("v2").ailment = "sick";
  sim.beginOutage(outage);
  return deploy;
}

/** How long it takes from now until v1 serves again. */
async function timeToV1(sim: Simulation, process): Promise<number> {
  const since = sim.scheduler.now;
  await sim.until(() => sim.cloud.serving() === "v1" || process.result);
  return sim.cloud.serving() === "v1" ? sim.scheduler.now - since : Infinity;
}

describe("a green that fails", () => {
  test.each([
    [["locate"], "hangs"],
    [["holder"], "hangs"],
    [["logs"], "hangs"],
    [["holder", "locate", "find", "logs"], "hangs"],
    [["holder", "locate", "find"], "fails"],
    [["holder"], "page"],
    [["holder"], "denies"],
  ])("in the watch loses the traffic in time while %j %s", async (services, manner) => {
    const sim = await after({ hooks: hooks("beforeSwitch", "afterSwitch") }, "v1");
    const deploy = await failInWatch(sim, { services, manner });

    expect(await timeToV1(sim, deploy)).toBeLessThan(IN_TIME_MS);
    expect(await sim.finish(deploy)).toMatchObject({ outcome: "rolled-back", live: { version: "v1" } });
  });

  test.each(["hangs", "fails", "denies"])(
    "is probed once its move is reported done, while the holder read %s",
    async (manner) => {
      const sim = await after({}, "v1");
      sim.platform = CUSTOM;
      const deploy = sim.start("deploy", "shy", { outage: { at: /^after move/, services: ["holder"], manner } });
      await sim.until(() => sim.cloud.serving() === null);

      expect(await timeToV1(sim, deploy)).toBeLessThan(IN_TIME_MS);
      expect(await sim.finish(deploy)).toMatchObject({ outcome: "rolled-back", leftovers: [{ version: "shy" }] });
    },
  );

  test.each(["afterSwitch", "beforeSwitch"])("does not keep the traffic while the %s hook hangs", async (hook) => {
    const sim = await after({ hooks: hooks("beforeSwitch", "afterSwitch") }, "v1");
    const deploy = sim.start("deploy", "shy");
    await sim.until(() => sim.cloud.serving() === null);
    sim.failing.add(`hang ${hook}`);

    expect(await timeToV1(sim, deploy)).toBeLessThan(IN_TIME_MS);
    expect((await sim.finish(deploy)).outcome).toBe("rolled-back");
    expect(sim.log.filter((line) => line.endsWith("Switch v1"))).toEqual(["beforeSwitch v1", "afterSwitch v1"]);
  });

  test("by never answering does not keep the traffic for a check's whole timeout", async () => {
    const sim = await after({ checks: [httpCheck("version", { timeoutMs: 300_000 })] }, "v1");
    sim.failing.add("hang shy");
    const deploy = sim.start("deploy", "shy");
    await sim.until(() => sim.cloud.serving() === null);

    expect(await timeToV1(sim, deploy)).toBeLessThan(IN_TIME_MS);
  });

  test("does not keep the traffic while the call that moved the address to it hangs", async () => {
    const sim = await after({}, "v1");
    sim.failing.add("hang after move shy");
    const deploy = sim.start("deploy", "shy");
    await sim.until(() => sim.cloud.serving() === null);

    expect(await timeToV1(sim, deploy)).toBeLessThan(IN_TIME_MS);
    expect((await sim.finish(deploy)).outcome).toBe("rolled-back");
  });

  test.each([0, 1])("goes back to a blue whose machine number %i has died", async (index) => {
    const sim = await Object.assign(new Simulation(), { count: 2 }).deployed("v1");
    const deploy = sim.start("deploy", "shy");
    await sim.until(() => sim.cloud.serving() === null);
    [...sim.cloud.machines.values()][index].ailment = "dead";

    expect([(await sim.finish(deploy)).outcome, sim.cloud.serving()]).toEqual(["rolled-back", "v1"]);
  });
});

describe("a move back", () => {
  test("is sent again until an error page has gone", async () => {
    const sim = await after({}, "v1");
    const deploy = await failInWatch(sim, { services: ["move"], manner: "page", lastsMs: 100_000 });

    expect(await timeToV1(sim, deploy)).toBeLessThan(103_000);
    expect((await sim.finish(deploy)).outcome).toBe("rolled-back");
  });

  test("that is an `up` is sent again when that fails", async () => {
    const sim = await after({}, "v1");
    sim.platform = CUSTOM;
    const deploy = await failInWatch(sim, { services: ["move"], manner: "denies", lastsMs: 20_000 });

    expect((await sim.finish(deploy)).outcome).toBe("rolled-back");
  });

  describe.each(["denies", "fails"])("that cannot finish, because the cloud %s,", (manner) => {
    async function stuck() {
      const sim = await after({}, "v0", "v1");
      const result = await sim.finish(await failInWatch(sim, { services: ["move"], manner }));
      expect(result).toMatchObject({
        outcome: "attention",
        live: { version: "v1" },
        serving: { version: "v2" },
        error: { message: expect.stringContaining("Production is failing"), hint: expect.stringContaining("resume") },
      });
      return sim;
    }

    test.each([
      ["resume", {}, "rolled-back"],
      ["abort", {}, "aborted"],
      ["rollback", {}, "restored"],
      ["canary", { rollback: true }, "rolled-back"],
    ])("leaves the run open, and %s finishes it", async (command, options, outcome) => {
      const sim = await stuck();
      expect((await sim.run(command, undefined, options)).outcome).toBe("attention");
      expect((await sim.run("status")).outcome).toBe("attention");
      sim.outages.end();

      expect((await sim.run(command, undefined, options)).outcome).toBe(outcome);
      expect([sim.cloud.serving(), sim.versions(), sim.promises.state.run]).toEqual(["v1", ["v1"], null]);
    });
  });

  test("that the cloud refuses for blue alone does not stand in the way of a fix", async () => {
    const sim = await after({}, "v1");
    sim.failing.add("move v1");
    expect((await sim.run("deploy", "shy")).outcome).toBe("attention");

    expect([(await sim.run("deploy", "v3")).outcome, sim.cloud.serving()]).toEqual(["deployed", "v3"]);
  });

  test("of a canary's rollback is finished by the next canary", async () => {
    const sim = await after({ keepBlueMs: 3_600_000 }, "v1", "v2");
    sim.machine("v2").ailment = "sick";
    sim.beginOutage({ services: ["move"], manner: "denies" });
    expect((await sim.run("canary", undefined, { rollback: true })).outcome).toBe("attention");
    sim.outages.end();

    expect((await sim.run("canary", undefined, { rollback: true })).outcome).toBe("rolled-back");
    expect(sim.cloud.serving()).toBe("v1");
  });
});

describe("with the store down", () => {
  test.each([
    ["fails", 12_000],
    ["page", 3000],
    ["hangs", 200_000],
    ["fails", 200_000],
    ["slow", 100_000],
  ])("(it %s for %i ms) a failing green loses the traffic in time, and the run then ends", async (manner, lastsMs) => {
    const sim = await after({ hooks: hooks("beforeSwitch") }, "v1");
    const deploy = await failInWatch(sim, { services: ["store"], manner, lastsMs, delayMs: 8000 });

    expect(await timeToV1(sim, deploy)).toBeLessThan(IN_TIME_MS);
    expect([(await sim.finish(deploy)).outcome, sim.versions()]).toEqual(["rolled-back", ["v1"]]);
  });

  test("a green that never serves loses the traffic before the lease runs out, though maxOutage is longer", async () => {
    const sim = await after({ maxOutageMs: 120_000 }, "v1");
    const deploy = sim.start("deploy", "shy", { outage: { at: /^after move/, services: ["store"], manner: "hangs" } });
    await sim.until(() => sim.cloud.serving() === null);

    expect(await timeToV1(sim, deploy)).toBeLessThan(DEFAULTS.leaseMs);
  });

  test("for longer than the lease, a healthy green is proven once it is back", async () => {
    const sim = await after({}, "v1");
    const outage = { at: /^after move/, services: ["store"], manner: "fails", lastsMs: 100_000 };

    expect((await sim.run("deploy", "v2", { outage })).outcome).toBe("deployed");
  });

  test("no move is sent once the lease has run out, and the result says that production is failing", async () => {
    const sim = await after({}, "v1");
    const deploy = sim.start("deploy", "v2", { outage: { at: /^after move/, services: ["store"], manner: "fails" } });
    await sim.until(() => sim.cloud.serving() === "v2");
    await sim.pass(40_000);
    sim.machine("v2").ailment = "sick";

    expect(await sim.finish(deploy)).toMatchObject({
      outcome: "attention",
      error: { message: expect.stringContaining("Production is failing") },
    });
    expect(sim.log).toEqual(["create v2", "move v2"]);
    sim.outages.end();
    expect((await sim.run("canary", undefined, { rollback: true })).outcome).toBe("rolled-back");
    expect([sim.cloud.serving(), sim.versions()]).toEqual(["v1", ["v1"]]);
  });

  test.each([
    ["resume", {}, "rolled-back"],
    ["abort", {}, "aborted"],
    ["rollback", {}, "restored"],
    ["canary", { rollback: true }, "rolled-back"],
  ])(
    "for good, a move back that the journal never got is no drift to a later %s",
    async (command, options, outcome) => {
      const sim = await after({}, "v0", "v1");
      const result = await sim.finish(await failInWatch(sim, { services: ["store"], manner: "fails" }));
      expect(result).toMatchObject({
        outcome: "error",
        serving: { version: "v1" },
        error: { message: expect.stringContaining("back on v1") },
      });
      sim.outages.end();

      expect((await sim.run("status")).error).toBeNull();
      expect((await sim.run(command, undefined, options)).outcome).toBe(outcome);
      expect([sim.log, sim.cloud.serving()]).toEqual([["create v2", "move v2", "move v1", "destroy v2"], "v1"]);
    },
  );

  test("a successor keeps blue until a move back that the journal never got can no longer land", async () => {
    const sim = await after({}, "v1");
    await sim.kill(/^after record moved/, "deploy", "v2");
    const resume = sim.start("resume");
    await sim.until(() => hasBegun(resume, "late-move"));
    sim.cloud.assign(sim.machine("v1").id);

    expect([(await sim.finish(resume)).outcome, sim.cloud.serving()]).toEqual(["deployed", "v2"]);
  });

  test("a signal ends the command in time", async () => {
    const sim = await after({}, "v1");
    const deploy = sim.start("deploy", "v2", { outage: { at: /^after move/, services: ["store"], manner: "hangs" } });
    await sim.until(() => sim.cloud.serving() === "v2");
    await sim.pass(1000);
    const since = sim.scheduler.now;
    deploy.interruption.abort(new Error("SIGTERM"));

    expect([(await sim.finish(deploy)).outcome, sim.scheduler.now - since < 7000]).toEqual(["interrupted", true]);
  });

  test("an owner stops its engine when its lease runs out, while each call to the store takes 20 s to fail", async () => {
    const sim = await after({}, "v1");
    sim.failing.add("hang create");
    const deploy = sim.start("deploy", "v2");
    await sim.until(() => sim.log.includes("create v2"));
    sim.beginOutage({ services: ["store"], manner: "stalls", delayMs: 20_000 });
    const since = sim.scheduler.now;

    await sim.until(() => sim.log.includes("engine stopped"));
    expect(sim.scheduler.now - since).toBeLessThanOrEqual(DEFAULTS.leaseMs);
    expect((await sim.finish(deploy)).error.code).toBe("lease-lost");
    expect(sim.scheduler.now - since).toBeLessThan(DEFAULTS.leaseMs + 10_000);
  });
});

describe("a lookup that fails", () => {
  test.each([
    [["locate", "find"], "fails", true],
    [["locate", "find"], "fails", false],
    [["locate", "find", "holder"], "hangs", false],
  ])("(%j %s) is no failed check of the standby", async (services, manner, keepsOwnAddress) => {
    const sim = Object.assign(await after({ keepBlueMs: 3_600_000 }, "v1", "v2"), { keepsOwnAddress });
    sim.beginOutage({ services, manner });
    const rollback = sim.start("rollback");

    expect(await timeToV1(sim, rollback)).toBeLessThan(12_000);
    expect([(await sim.finish(rollback)).outcome, sim.log]).toEqual(["restored", ["move v1"]]);
  });

  test("is no pass either: a standby is then checked where it was created, if it keeps that address", async () => {
    const sim = await after({ keepBlueMs: 3_600_000 }, "v1", "v2");
    sim.machine("v1").ailment = "sick";
    sim.beginOutage({ services: ["locate"], manner: "fails" });

    await sim.run("rollback");
    expect(sim.log.slice(0, 2)).toEqual(["create v1", "move v1"]);
  });

  test("does not reject a green, or count towards its passes", async () => {
    const sim = Object.assign(await after({}, "v1"), { keepsOwnAddress: false });
    const outage = { at: /^after checkpoint/, services: ["locate"], manner: "fails" };

    expect(await sim.run("deploy", "v2", { outage })).toMatchObject({ outcome: "error", serving: { version: "v1" } });
  });

  test("does not hold up a canary's rollback", async () => {
    const sim = await after({ keepBlueMs: 3_600_000 }, "v1", "v2");
    sim.machine("v2").ailment = "sick";
    sim.beginOutage({ services: ["holder", "locate", "find"], manner: "hangs" });

    expect(await timeToV1(sim, sim.start("canary", undefined, { rollback: true }))).toBeLessThan(IN_TIME_MS);
  });

  test("that never answers ends at its deadline", async () => {
    const sim = await after({}, "v1");
    sim.platform = { findMachines: () => new Promise(() => {}) };

    expect((await sim.run("deploy", "v2")).error.code).toBe("cloud-timeout");
  });

  test("keeps a replacement of the same version from being proven, since blue would pass for it", async () => {
    const sim = await after({}, "v1");
    const holder = async () => {
      if (sim.log.includes("create v1") && hasReached(sim.promises.state.run, "sent"))
        throw new CutoverError("cloud-failed", "503");
      return sim.cloud.holder;
    };
    sim.platform = { holder, move: async () => ({ outcome: "done" }) };

    expect((await sim.run("deploy", "v1", { replace: true })).outcome).toBe("error");
    expect(sim.versions()).toEqual(["v1", "v1"]);
  });
});

describe("a move away from a release that fails", () => {
  async function failing(keepsOwnAddress = true) {
    const sim = Object.assign(await after({ keepBlueMs: 3_600_000 }, "v1", "v2"), { keepsOwnAddress });
    sim.machine("v2").ailment = "sick";
    return sim;
  }

  test.each([
    ["rollback", undefined, ["move", "holder"], "hangs", true, "v1"],
    ["rollback", undefined, ["move", "holder", "locate"], "hangs", false, "v1"],
    ["rollback", undefined, ["store"], "slow", true, "v1"],
    ["rollback", undefined, ["store"], "fails", true, "v1"],
    ["deploy", "v3", ["move", "holder"], "hangs", true, "v3"],
  ])("by %s %s is seen through while %j %s", async (command, version, services, manner, keepsOwnAddress, serving) => {
    const sim = await failing(keepsOwnAddress);
    const outage = { at: /^after record switch-begun/, services, manner, lastsMs: 90_000, delayMs: 8000 };

    expect([(await sim.run(command, version, { outage })).error, sim.cloud.serving()]).toEqual([null, serving]);
  });

  test("is sent once a store that failed just after its record is back", async () => {
    const sim = await failing();
    const outage = { at: /^after record move-sent/, services: ["store"], manner: "fails", lastsMs: 12_000 };

    expect((await sim.run("rollback", undefined, { outage })).outcome).toBe("restored");
  });

  test("by a rebuild does not wait for a lookup that hangs, or one that is refused", async () => {
    const sim = await failing();
    sim.beginOutage({ services: ["locate"], manner: "hangs" });
    sim.beginOutage({ services: ["find"], manner: "denies" });

    expect(await timeToV1(sim, sim.start("rollback", undefined, { currentConfig: true }))).toBeLessThan(25_000);
  });

  test("that leaves no way back is not undone by the next bare rollback", async () => {
    const sim = await failing();
    Object.assign(sim.machine("v2"), { ailment: "dead" });
    sim.machine("v1").ailment = "shy";
    expect((await sim.run("rollback")).outcome).toBe("attention");
    sim.machine("v1").ailment = null;

    expect([(await sim.run("rollback")).outcome, sim.cloud.serving()]).toEqual(["unchanged", "v1"]);
  });
});

test.each([true, false])(
  "the way back finds the one machine of blue that serves (can be asked: %s)",
  async (canBeAsked) => {
    const sim = Object.assign(new Simulation({ config: DEFAULTS }), { count: 3, keepsOwnAddress: canBeAsked });
    await sim.deployed("v1");
    const deploy = await failInWatch(sim, { services: ["locate"], manner: "fails" });
    for (const machine of sim.cloud.machines.values()) if (machine.id !== "m3") machine.ailment = "sick";

    expect(await timeToV1(sim, deploy)).toBeLessThan(canBeAsked ? IN_TIME_MS : 3 * IN_TIME_MS);
    expect((await sim.finish(deploy)).outcome).toBe("rolled-back");
  },
);

test("an interval as long as maxOutage does not double the outage", async () => {
  const sim = await after({ intervalMs: 30_000, watchMs: 600_000 }, "v1");

  expect(await timeToV1(sim, await failInWatch(sim, { services: [], manner: "fails" }))).toBeLessThan(IN_TIME_MS);
});

test("each outage of the store is waited out anew", async () => {
  const sim = await after({ watchMs: 900_000 }, "v1");
  const deploy = sim.start("deploy", "v2");
  for (let count = 0; count < 2; count++) {
    await sim.pass(360_000);
    sim.beginOutage({ services: ["store"], manner: "fails", lastsMs: 40_000 });
  }

  expect((await sim.finish(deploy)).outcome).toBe("deployed");
});

test("a way back that stays blocked can be given up with adopt, so that a fix can be deployed", async () => {
  const sim = await after({}, "v1");
  const { error } = await sim.finish(await failInWatch(sim, { services: ["move"], manner: "fails" }));
  expect(error.hint).toContain("cutover adopt");

  expect(await sim.run("adopt")).toMatchObject({ outcome: "ok", live: { version: "v2" }, standby: { version: "v1" } });
  sim.outages.end();
  expect((await sim.run("deploy", "v3")).outcome).toBe("deployed");
});

test("a signal on the way back says that the failed green still has the address", async () => {
  const sim = await after({}, "v1");

  const { error } = await sim.run("deploy", "shy", { fault: { kind: "signal", at: /^after record failed/ } });

  expect(error.message).toContain("Going back is unfinished");
});

// Blue has two machines. The first fails once it has the address back, so the address must go on to the second.
// The cloud refuses that move once (422, retry in 300 ms), and from then on does not say who has the address.
test("a refused move to blue's second machine is tried again without waiting for a lookup that hangs", async () => {
  const sim = new Simulation();
  sim.count = 2;
  await sim.deployed("v1");
  const [first, second] = [...sim.cloud.machines.values()];
  const deploy = sim.start("deploy", "fragile-2");
  await sim.until(() => sim.log.includes("move fragile-2"));
  first.ailment = "shy";
  await sim.until(() => sim.cloud.holder === first.id);
  await sim.until(
    () => deploy.events.filter((e) => e.type === "step-started" && e.step === "switch-back").length === 2,
  );
  const startedAt = sim.scheduler.now;
  sim.beginOutage({ services: ["holder"], manner: "hangs" });
  sim.noise = { moveRefused: 1 };
  await sim.until(() => sim.log.filter((line) => line === "move v1").length === 2);
  sim.noise = {};
  await sim.until(() => sim.cloud.holder === second.id || deploy.state !== "running");
  expect(sim.cloud.holder).toBe(second.id);
  expect(sim.scheduler.now - startedAt).toBeLessThan(5000);
});
