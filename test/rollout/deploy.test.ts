import { httpCheck, Simulation } from "../simulation/world/simulation.js";

const live = (config = {}, ...versions: string[]) =>
  new Simulation({ config }).deployed(...(versions.length ? versions : ["v1"]));
const steps = (process) => process.events.filter(({ type }) => type === "step-started").map(({ step }) => step);

describe("a deploy", () => {
  test("creates, checks, switches, confirms, watches, drains and only then destroys", async () => {
    const sim = await live({ drainMs: 5000 });
    const process = sim.start("deploy", "v2");

    expect(await sim.finish(process)).toMatchObject({
      outcome: "deployed",
      live: { version: "v2" },
      leftovers: [],
      error: null,
    });
    expect(steps(process)).toEqual(["preflight", "create", "check", "switch", "confirm", "watch", "drain", "destroy"]);
    expect(sim.log).toEqual(["create v2", "move v2", "destroy v1"]);
  });

  test("leaves blue alone for the whole drain, counted from the switch", async () => {
    const sim = await live({ drainMs: 30_000 });
    sim.start("deploy", "v2");
    await sim.until(() => sim.cloud.serving() === "v2");
    const switchedAt = sim.scheduler.now;

    await sim.until(() => !sim.machine("v1"));

    expect(sim.scheduler.now - switchedAt).toBeGreaterThanOrEqual(30_000);
    expect(sim.scheduler.now - switchedAt).toBeLessThan(30_500);
  });

  test("needs its passes in a row", async () => {
    const sim = await live({ passes: 3, healthyDeadlineMs: 5000 });
    let rounds = 0;
    sim.chance = (noise) => noise === "probeFails" && ++rounds % 3 === 0;

    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "rejected", live: { version: "v1" } });
  });

  test("with no checks never passes", async () => {
    const sim = await live();
    sim.config = { ...sim.config, checks: [] };

    expect((await sim.run("deploy", "v2")).outcome).toBe("rejected");
  });

  test("goes back at switchDeadline if the address keeps answering as blue, and destroys nothing before", async () => {
    const sim = await live();
    sim.routedTo = sim.machine("v1").id;
    const startedAt = sim.scheduler.now;

    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "rolled-back", error: { code: "switch-not-seen" } });
    expect(sim.log).toEqual(["create v2", "move v2", "move v1", "destroy v2"]);
    expect(sim.scheduler.now - startedAt).toBeGreaterThan(sim.config.switchDeadlineMs);
  });

  test("goes back within maxOutage from a green that the address cannot reach", async () => {
    const sim = await live({ maxOutageMs: 3000, intervalMs: 2000, healthyDeadlineMs: 10_000 });
    const process = sim.start("deploy", "shy");
    await sim.until(() => sim.cloud.serving() === null);
    const failedAt = sim.scheduler.now;

    await sim.until(() => sim.cloud.serving() === "v1");

    expect(sim.scheduler.now - failedAt).toBeLessThan(3000 + 200);
    expect((await sim.finish(process)).outcome).toBe("rolled-back");
  });

  test("goes back to a blue that has no address of its own yet", async () => {
    const sim = await live();
    sim.machine("v1").hasOwnAddress = false;

    expect(await sim.run("deploy", "shy")).toMatchObject({ outcome: "rolled-back", serving: { version: "v1" } });
  });

  test("judges blue by the checks that it was proven with", async () => {
    const sim = await live();
    sim.config = { ...sim.config, checks: [...sim.config.checks, httpCheck("added")] };
    sim.failing.add("check added v1");

    expect((await sim.run("deploy", "shy")).outcome).toBe("rolled-back");
  });

  test("needs attention, and destroys nothing, when blue is dead and green fails under traffic", async () => {
    const sim = await live();
    sim.machine("v1").ailment = "dead";

    expect(await sim.run("deploy", "shy")).toMatchObject({
      outcome: "attention",
      live: { version: "shy", proven: false },
    });
    await sim.run("prune");
    expect(sim.versions()).toEqual(["v1", "shy"]);
  });

  test("that is the first and fails after the switch needs attention, and the next deploy replaces it", async () => {
    const sim = new Simulation();

    expect(await sim.run("deploy", "shy")).toMatchObject({ outcome: "attention", serving: { version: "shy" } });
    expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
    expect(sim.versions()).toEqual(["v2"]);
  });

  test.each([
    ["a dead blue", (sim) => sim.cloud.delete(sim.cloud.holder)],
    ["an unassigned address", (sim) => sim.cloud.assign(null)],
    ["a blue that fails", (sim) => (sim.machine("v1").ailment = "sick")],
  ])("of the live version mends %s", async (_, breakIt) => {
    const sim = await live();
    breakIt(sim);

    expect((await sim.run("deploy", "v1")).outcome).toBe("deployed");
    expect([sim.cloud.serving(), sim.versions()]).toEqual(["v1", ["v1"]]);
  });

  test("of what is live is unchanged only while the inputs, secrets too, are the same", async () => {
    const sim = await live();

    expect((await sim.run("deploy", "v1")).outcome).toBe("unchanged");
    expect(sim.log).toEqual([]);
    expect((await sim.run("deploy", "v1", { replace: true })).outcome).toBe("deployed");
    sim.inputs = { ...sim.inputs, token: `${sim.inputs.token}-rotated` };
    expect((await sim.run("deploy", "v1")).outcome).toBe("deployed");
  });

  test("whose blue cannot be destroyed succeeds with a leftover, which the next deploy removes", async () => {
    const sim = await live();
    sim.failing.add("destroy release");

    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", leftovers: [{ version: "v1" }] });
    expect((await sim.run("prune")).outcome).toBe("error");
    sim.failing.clear();
    expect((await sim.run("deploy", "v3")).leftovers).toEqual([]);
    expect(sim.versions()).toEqual(["v3"]);
  });

  test("does not destroy blue while the cloud will not say who has the address", async () => {
    const sim = await live({ drainMs: 5000 });
    const process = sim.start("deploy", "v2");
    await sim.until(() => steps(process).includes("drain"));
    sim.noise = { readFails: 1 };

    expect(await sim.finish(process)).toMatchObject({ outcome: "deployed", leftovers: [{ version: "v1" }] });
    expect(sim.versions()).toEqual(["v1", "v2"]);
  });

  test("with --keep-failed leaves green until a prune", async () => {
    const sim = await live();

    expect(await sim.run("deploy", "sick", { keepFailed: true })).toMatchObject({
      outcome: "rejected",
      leftovers: [{ version: "sick" }],
    });
    expect((await sim.run("prune", undefined, { dryRun: true })).pruned).toMatchObject([{ version: "sick" }]);
    await sim.deployed("v2");
    expect(sim.versions()).toEqual(["sick", "v2"]);
    expect(await sim.run("prune")).toMatchObject({ outcome: "ok", pruned: [{ version: "sick" }], leftovers: [] });
  });

  test.each(["", "-v1", "v 1", "v1;reboot", "$(id)", "v".repeat(129)])(
    "of the version %j is invalid and writes nothing",
    async (version) => {
      const sim = new Simulation();

      expect((await sim.run("deploy", version)).outcome).toBe("invalid");
      expect(sim.objects.size).toBe(0);
    },
  );

  test("after the region changed is invalid, with the way to migrate", async () => {
    const sim = await live();
    sim.region = "south";

    const { outcome, error } = await sim.run("deploy", "v2");

    expect([outcome, error.message, error.hint]).toEqual([
      "invalid",
      expect.stringMatching(/"north".*"south"/),
      expect.stringContaining("migrate"),
    ]);
  });

  test("after Pulumi's backend changed is invalid", async () => {
    const sim = await live();
    sim.config = { ...sim.config, pulumi: { backend: "s3://elsewhere" } };

    expect((await sim.run("deploy", "v2")).error.code).toBe("settings-changed");
  });
});

describe("a standby", () => {
  test("is the only one, and expires at the next deploy or prune", async () => {
    const sim = await live({ keepBlueMs: 60_000 }, "v1", "v2", "v3");
    expect(sim.versions()).toEqual(["v2", "v3"]);
    expect((await sim.run("prune")).standby.version).toBe("v2");

    await sim.scheduler.advance(61_000);
    expect((await sim.run("rollback", undefined, { dryRun: true })).rollback).toEqual({
      version: "v2",
      method: "standby",
    });
    expect(await sim.run("deploy", "v3")).toMatchObject({ outcome: "unchanged", standby: null });
    expect(sim.versions()).toEqual(["v3"]);
  });
});

describe("a plan", () => {
  test("creates nothing, also on an environment that does not exist", async () => {
    const sim = new Simulation();

    const { plan } = await sim.run("plan", "v1");

    expect(plan.stacks.map(({ name }) => name)).toEqual(["address", "machine"]);
    expect(plan.steps).toEqual(expect.arrayContaining(["Set up the address", "Move the address to v1"]));
    expect([sim.objects.size, sim.log]).toEqual([0, []]);
  });

  test("says when nothing would change", async () => {
    const sim = await live();

    expect((await sim.run("plan", "v1")).plan).toMatchObject({
      steps: [expect.stringContaining("unchanged")],
      stacks: [],
    });
  });
});

test.each([
  ["plan", "v3"],
  ["status", undefined],
  ["canary", undefined],
])("%s never takes a running deploy's switch for drift", async (command, version) => {
  for (let delayMs = 0; delayMs < 700; delayMs += 7) {
    const sim = await live();
    sim.start("deploy", "v2", { host: 1 });
    await sim.scheduler.advance(delayMs);

    expect((await sim.run(command, version)).error).toBeNull();
  }
});
