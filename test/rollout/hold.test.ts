import { HOLD, service, SSH } from "../simulation/world/remote.js";
import { httpCheck, Simulation } from "../simulation/world/simulation.js";

const STANDBY = { keepBlueMs: 3_600_000 };
const holding = (config = {}) => new Simulation({ config: { ...service(), ...HOLD, ...config } });
const timeOf = (sim: Simulation, pattern: RegExp) => parseInt(sim.traced.findLast((line) => pattern.test(line)));
const isAddressHeld = (sim: Simulation) => sim.cloud.isHeld(sim.cloud.machines.get(sim.cloud.holder));

/** What happens around the moves of one command, in order. */
async function watched(sim: Simulation, ...command: Parameters<Simulation["run"]>) {
  const [before, startedAt] = [sim.traced.length, sim.scheduler.now];
  const result = await sim.run(...command);
  const events = sim.traced.slice(before).flatMap((line) => / (holds|lands|lifts) /.exec(line)?.[1] ?? []);
  return { result, events, movedAfterMs: timeOf(sim, /a move lands/) - startedAt };
}

describe("connections are held", () => {
  test.each([
    ["deploy", "v3", "deployed"],
    ["promote", undefined, "deployed"],
    ["rollback", undefined, "restored"],
  ])("around the move of `%s`, and the hold has ended when the command has", async (command, version, outcome) => {
    const sim = await holding(STANDBY).deployed("v1", "v2");
    if (command === "promote") await sim.run("deploy", "v3", { promote: false });

    const { result, events } = await watched(sim, command, version);

    expect(events).toEqual(["holds", "lands", "lifts"]);
    expect(result).toMatchObject({ outcome, warnings: [], heldMs: expect.any(Number), closedConnections: 0 });
    expect(sim.promises.state.releases.filter(({ role, hold }) => hold && role !== "condemned")).toEqual([]);
  });

  test("with only `ssh`, where `maxHold` asks for it", async () => {
    const [off, on] = [new Simulation({ config: SSH }), new Simulation({ config: { ...SSH, ...HOLD } })];

    const results = [
      await (await off.deployed("v1")).run("deploy", "v2"),
      await (await on.deployed("v1")).run("deploy", "v2"),
    ];

    expect(results.map((result) => "heldMs" in result)).toEqual([false, true]);
  });

  test("when a deploy is aborted whose green still serves", async () => {
    const sim = await holding().deployed("v1");
    await sim.kill(/^after record moved/, "deploy", "v2");
    await sim.pass(HOLD.maxHoldMs);

    const { result, events } = await watched(sim, "abort");

    expect([sim.cloud.serving(), result.heldMs > 0, events.filter((one) => one !== "lifts")]).toEqual([
      "v1",
      true,
      ["holds", "lands"],
    ]);
  });

  test.each([
    ["is waited for with nobody held", 30_000, 20_000, [0, 200], 0],
    ["that outlasts `drain` gets what `maxHold` has left", 1000, 7000, [3000, 6000], 0],
    ["that outlasts both is cut in time for the move, and counted", 1000, 600_000, [8000, 9700], 1],
  ])("as briefly as can be: a long request %s", async (_, drainMs, lastsMs, [least, most], closed) => {
    const sim = await holding({ drainMs, maxHoldMs: 10_000 }).deployed("v1");
    await sim.run("deploy", "v2", { promote: false });
    sim.machine("v1").inside.requestEndsAt = sim.scheduler.now + lastsMs;

    const { heldMs, closedConnections, warnings } = await sim.run("promote");

    expect([closedConnections, warnings]).toEqual([closed, []]);
    expect(heldMs).toBeGreaterThan(least);
    expect(heldMs).toBeLessThan(most);
  });

  test("as the plan says", async () => {
    const { plan } = await (await holding().deployed("v1")).run("plan", "v2");

    expect(plan.steps).toContain("Empty v1 of connections, and hold new ones for up to 5s");
  });
});

describe("old clients close while green is made ready", () => {
  const isClosing = (sim: Simulation, version: string) =>
    sim.machine(version).inside.closing?.until > sim.scheduler.now;

  test.each([5, 30])("so none is waited for after %d passes, and green is not checked again", async (passes) => {
    const sim = await holding({
      ...service({ workers: {} }),
      passes,
      intervalMs: 2000,
      healthyDeadlineMs: 120_000,
    }).deployed("v1");
    sim.failing.add("idle clients");
    const deploying = sim.start("deploy", "v2");
    await sim.finish(deploying);

    const [off, asked, held] = [/ turns keep-alive off /, / gives notice /, / holds /].map((one) => timeOf(sim, one));
    expect([held - asked < 300, held - off < 9000]).toEqual([true, true]);
    expect(deploying.events.filter(({ type, step }) => type === "step-started" && step === "check")).toHaveLength(1);
  });

  test("in a rollback, before the standby has been checked", async () => {
    const sim = await holding(STANDBY).deployed("v1", "v2");
    const startedAt = sim.scheduler.now;

    await sim.run("rollback");

    expect(timeOf(sim, / turns keep-alive off /)).toBeGreaterThan(startedAt);
    expect(timeOf(sim, / turns keep-alive off /)).toBeLessThan(timeOf(sim, / gives notice /));
  });

  test("but not for a release that is only staged", async () => {
    const sim = await holding().deployed("v1");

    await sim.run("deploy", "v2", { promote: false });

    expect(sim.machine("v1").inside.closing).toBeUndefined();
  });

  test("and keep-alive is back at once when green is rejected", async () => {
    const sim = await holding().deployed("v1");
    sim.failing.add("app v2");

    const { outcome } = await sim.run("deploy", "v2");

    expect([outcome, timeOf(sim, / turns keep-alive off /) > 0, isClosing(sim, "v1")]).toEqual([
      "rejected",
      true,
      false,
    ]);
  });

  test("and keep-alive comes back by itself after a kill", async () => {
    const sim = await holding().deployed("v1");
    await sim.kill(/^after ssh keep-alive/, "deploy", "v2");
    const wasClosing = isClosing(sim, "v1");

    await sim.pass(20_000);

    expect([wasClosing, isClosing(sim, "v1")]).toEqual([true, false]);
  });
});

describe("no hold is taken", () => {
  test("on a green that fails under traffic", async () => {
    const sim = await holding({ watchMs: 5000 }).deployed("v1");

    const { result, events } = await watched(sim, "deploy", "fragile");

    expect([result.outcome, events.filter((one) => one === "holds"), isAddressHeld(sim)]).toEqual([
      "rolled-back",
      ["holds"],
      false,
    ]);
  });

  test.each([
    ["deploy", "v3", {}],
    ["rollback", undefined, {}],
    ["canary", undefined, { rollback: true }],
  ])(
    "by a `%s` that leaves a failing release, and its clients are not waited for",
    async (command, version, options) => {
      const sim = await holding(STANDBY).deployed("v1", "v2");
      sim.machine("v2").ailment = "sick";
      sim.failing.add("idle clients");

      const { result, events, movedAfterMs } = await watched(sim, command, version, options);

      expect([events, result.heldMs, movedAfterMs < 1900]).toEqual([["lands"], undefined, true]);
    },
  );

  test("that the last move would not have fitted in, until one has been quicker", async () => {
    const sim = await holding().deployed("v1");
    const outage = {
      services: ["move"],
      manner: "slow",
      delayMs: 4500,
      lastsMs: 5000,
      at: /^after record move-sent/,
    } as const;
    await sim.run("deploy", "v2", { outage });

    const [without, again] = [await sim.run("deploy", "v3"), await sim.run("deploy", "v4")];

    expect([without.heldMs, without.warnings]).toEqual([undefined, [expect.stringContaining("too little of maxHold")]]);
    expect(again.heldMs).toBeGreaterThan(0);
  });

  test.each([
    ["deploy", "v3", 4500],
    ["rollback", undefined, 1300],
  ])("by a `%s` that leaves a release which hangs, and that is not waited for", async (command, version, limitMs) => {
    const sim = await holding({ ...STANDBY, checks: [{ ...httpCheck("version"), timeoutMs: 5000 }] }).deployed(
      "v1",
      "v2",
    );
    sim.failing.add("hang v2");

    const { result, events, movedAfterMs } = await watched(sim, command, version);

    expect([events, result.warnings]).toEqual([["lands"], [expect.stringContaining("did not answer its checks")]]);
    expect(movedAfterMs).toBeLessThan(limitMs);
  });

  test("on a machine without nftables, and the deploy says so", async () => {
    const sim = await holding().deployed("v1");
    sim.failing.add("nft");

    expect(await sim.run("deploy", "v2")).toMatchObject({
      outcome: "deployed",
      warnings: [expect.stringContaining("`nft`")],
    });
  });
});

describe("going back", () => {
  test.each([
    ["ssh v2", 5800],
    ["hang ssh v2", 10_300],
    ["hang in wind-down", 10_300],
  ])("from a release that serves goes without a hold once SSH has had its time (%s)", async (fault, limitMs) => {
    const sim = await holding(STANDBY).deployed("v1", "v2");
    sim.failing.add(fault);

    const { result, movedAfterMs } = await watched(sim, "rollback");

    expect([result.outcome, result.heldMs]).toEqual(["restored", undefined]);
    expect(movedAfterMs).toBeLessThan(limitMs);
  });

  test("from a release that serves is held, however slow SSH is to answer and its clients are to leave", async () => {
    const sim = await holding(STANDBY).deployed("v1", "v2");
    sim.failing.add("slow ssh").add("idle clients");

    const { result, events } = await watched(sim, "rollback");

    expect([result.outcome, result.warnings, events]).toEqual(["restored", [], ["holds", "lands", "lifts"]]);
  });

  test("from a release that serves is held although its checks are slow", async () => {
    const sim = await holding({ ...STANDBY, checks: [{ ...httpCheck("version"), timeoutMs: 5000 }] }).deployed(
      "v1",
      "v2",
    );
    // A connection that waits makes a check slow, and not fail.
    sim.machine("v2").inside.hold = { until: sim.scheduler.now + 3000, turn: 0 };

    const { result, events } = await watched(sim, "rollback");

    expect([result.warnings, events]).toEqual([[], ["holds", "lands", "lifts"]]);
  });

  test("does not wait out a long `drain` for a request that never ends", async () => {
    const sim = await holding({ ...STANDBY, drainMs: 60_000 }).deployed("v1", "v2");
    sim.machine("v2").inside.requestEndsAt = Infinity;

    const { result, movedAfterMs } = await watched(sim, "rollback");

    expect([result.closedConnections, movedAfterMs < 10_000 + HOLD.maxHoldMs]).toEqual([1, true]);
  });

  test("to a machine whose hold cannot be lifted does not take it for dead", async () => {
    const sim = await holding({ maxHoldMs: 7000 }).deployed("v1");
    await sim.kill(/^after record moved/, "deploy", "v2");
    sim.failing.add("ssh v1");

    const { result, movedAfterMs } = await watched(sim, "abort");

    expect([sim.cloud.serving(), isAddressHeld(sim), result.failing]).toEqual(["v1", false, undefined]);
    expect(result.error.message).toMatch(/v1 \S+ has the traffic, but its workers could not be started/);
    expect(movedAfterMs).toBeLessThan(1500);
  });
});

describe("the address answers again", () => {
  test("at once when the move is refused", async () => {
    const sim = await holding().deployed("v1");
    sim.failing.add("move v2");

    const { events } = await watched(sim, "deploy", "v2");

    expect(events).toEqual(["holds", "lifts"]);
    expect(timeOf(sim, / lifts /) - timeOf(sim, /sends a move/)).toBeLessThan(50);
  });

  test("at once while a move that was refused waits to be tried again", async () => {
    const sim = await holding().deployed("v1");
    sim.noise = { moveRefused: 1 };

    const { events } = await watched(sim, "deploy", "v2");

    expect(sim.traced.filter((line) => / gives notice /.test(line))).toHaveLength(3);
    expect(events).toEqual(Array(3).fill(["holds", "lifts"]).flat());
    const [held, lifted] = [/ holds /, / lifts /].map((pattern) => timeOf(sim, pattern));
    expect(lifted - held).toBeLessThan(200);
  });

  test("within `maxHold` when the move outlasts it, and the checks that waited count for nothing", async () => {
    const sim = await holding().deployed("v1");
    const outage = {
      services: ["move"],
      manner: "slow",
      delayMs: 6500,
      lastsMs: 7000,
      at: /^after record move-sent/,
    } as const;

    const result = await sim.run("deploy", "v2", { outage });

    expect(result).toMatchObject({ outcome: "deployed", warnings: [expect.stringContaining("outlasted maxHold")] });
    expect(result.heldMs).toBeLessThanOrEqual(HOLD.maxHoldMs);
  });

  test.each([/^after record move-sent/, /^after ssh hold/])("soon when the store fails %s", async (at) => {
    const sim = await holding({ leaseMs: 30_000 }).deployed("v1");

    const result = await sim.run("deploy", "v2", {
      outage: { services: ["store"], manner: "fails", lastsMs: 4000, at },
    });

    expect(result.outcome).toBe("deployed");
    expect(result.heldMs ?? 0).toBeLessThan(1200);
  });

  test("at once when the cloud does not say what came of the move, and the deploy warns", async () => {
    const sim = await holding().deployed("v1");
    sim.noise = { moveIsLate: 1 };

    const { result, events } = await watched(sim, "deploy", "v2");

    expect([events.slice(0, 3), result.warnings]).toEqual([
      ["holds", "lifts", "lands"],
      [expect.stringContaining("may have cut")],
    ]);
  });

  test("on green when the connection hangs in the hold", async () => {
    const sim = await holding().deployed("v1");
    sim.failing.add("hang in hold");

    const { result, events } = await watched(sim, "deploy", "v2");

    expect([result.outcome, events.slice(0, 2)]).toEqual(["deployed", ["holds", "lands"]]);
  });

  test.each([/^after ssh wind down/, /^after record move-sent/, /^after ssh hold/, /^before move/, /^after move/])(
    "within `maxHold` of a kill at %s, with no command run",
    async (point) => {
      const sim = await holding().deployed("v1");
      await sim.kill(point, "deploy", "v2");

      await sim.pass(HOLD.maxHoldMs);

      expect([isAddressHeld(sim), sim.cloud.serving()]).toEqual([false, expect.stringMatching(/^v/)]);
    },
  );

  test("at once when a killed deploy is run again", async () => {
    const sim = await holding().deployed("v1");
    await sim.kill(/^after ssh hold/, "deploy", "v2");
    const killedAt = sim.scheduler.now;

    await sim.run("deploy", "v2");

    expect(parseInt(sim.traced.find((line) => / lifts /.test(line))) - killedAt).toBeLessThan(500);
  });
});

test("a canary that meets the hold of a killed deploy raises no alarm", async () => {
  const sim = await holding({ maxHoldMs: 30_000, failureLimit: 0 }).deployed("v1");
  await sim.kill(/^after ssh hold/, "deploy", "v2");

  expect((await sim.run("canary", undefined, { rollback: true })).outcome).toBe("healthy");
});

test("a check that a hold has cut short is no failure in the watch", async () => {
  const sim = await holding({ failureLimit: 0, passes: 1, watchMs: 2000 }).deployed("v1");
  const deploying = sim.start("deploy", "v2");
  await sim.until(() => deploying.events.some(({ step }) => step === "watch"));
  sim.failing.add("ssh v1");
  sim.routedTo = sim.machine("v1").id;
  await sim.pass(1500);
  sim.routedTo = null;
  await sim.finish(deploying);

  expect(deploying.result.outcome).toBe("deployed");
});

test("checks that are held while a move spreads do not count towards `maxOutage`", async () => {
  const sim = await holding({ maxOutageMs: 0 }).deployed("v1");
  sim.routedTo = sim.machine("v1").id;
  const deploying = sim.start("deploy", "v2");
  await sim.until(() => sim.cloud.serving() === "v2");
  await sim.pass(250);
  sim.routedTo = null;
  await sim.finish(deploying);

  expect(deploying.result.outcome).toBe("deployed");
});
