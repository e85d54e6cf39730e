import { httpCheck, Simulation } from "../simulation/world/simulation.js";

const live = (config = {}) => new Simulation({ config }).deployed("v1");

describe("after a kill", () => {
  test("status shows the interrupted run, and resume finishes it without being told what it was", async () => {
    const sim = await live();
    await sim.kill(/^after record stack-ready/, "deploy", "v2");

    expect(await sim.run("status")).toMatchObject({
      outcome: "ok",
      lock: null,
      interrupted: { command: "deploy", version: "v2" },
    });
    expect(await sim.run("resume")).toMatchObject({ outcome: "deployed", live: { version: "v2" } });
    expect(sim.log).toEqual(["create v2", "move v2", "destroy v1"]);
  });

  test("a green whose creation was cut off is discarded, and another is built", async () => {
    const sim = await live();
    await sim.kill(/^before checkpoint/, "deploy", "v2");
    await sim.run("deploy", "v2");

    expect(sim.log).toEqual(["create v2", "destroy v2", "create v2", "move v2", "destroy v1"]);
  });

  test.each([
    ["another version", "v3", "small"],
    ["other inputs", "v2", "large"],
  ])(
    "a deploy of %s replaces the unproven green that has the address, and blue does not return",
    async (_, version, size) => {
      const sim = await live();
      await sim.kill(/^after record moved/, "deploy", "v2");
      sim.inputs = { ...sim.inputs, size };

      expect((await sim.run("deploy", version)).outcome).toBe("deployed");
      expect(sim.log.filter((line) => line.startsWith("move"))).toEqual(["move v2", `move ${version}`]);
      expect(sim.versions()).toEqual([version]);
      expect((await sim.run("history")).runs.map(({ outcome }) => outcome)).toEqual([
        "deployed",
        "superseded",
        "deployed",
      ]);
    },
  );

  test.each([
    ["v3", "sick", ["move v2", "move v1", "move v3"]],
    ["v1", null, ["move v2", "move v1"]],
  ])("a deploy of %s goes back from an unproven green that is %s", async (version, ailment, moves) => {
    const sim = await live();
    await sim.kill(/^after record moved/, "deploy", "v2");
    sim.machine("v2").ailment = ailment;

    await sim.run("deploy", version);

    expect([sim.log.filter((line) => line.startsWith("move")), sim.versions()]).toEqual([moves, [version]]);
  });

  test("an unproven green keeps the address although it fails a check that was added for the next release", async () => {
    const sim = await live();
    await sim.kill(/^after record moved/, "deploy", "v2");
    sim.config = { ...sim.config, checks: [...sim.config.checks, httpCheck("new")] };
    sim.failing.add("check new v2");

    expect((await sim.run("plan", "v3")).plan.steps).toContain("Leave the traffic on v2 meanwhile");
    expect(await sim.run("deploy", "shy")).toMatchObject({
      outcome: "rolled-back",
      live: { version: "v2", proven: false },
      standby: { version: "v1" },
    });
    expect(sim.log.filter((line) => line.startsWith("move"))).toEqual(["move v2", "move shy", "move v2"]);
    expect(await sim.run("rollback", "v1")).toMatchObject({ outcome: "restored", live: { version: "v1" } });
  });

  test("a green that was proven is not unwound", async () => {
    const sim = await live();
    await sim.kill(/^after record proven/, "deploy", "v2");

    expect(await sim.run("deploy", "sick")).toMatchObject({ outcome: "rejected", live: { version: "v2" } });
    expect(sim.versions()).toEqual(["v2"]);
  });

  test("a proven green that has died since is replaced, not reported as deployed", async () => {
    const sim = await live();
    await sim.kill(/^after record proven/, "deploy", "v2");
    sim.machine("v2").ailment = "dead";

    expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
    expect(sim.cloud.serving()).toBe("v2");
  });

  test("prune and lock leave the run as it is", async () => {
    const sim = await live();
    await sim.kill(/^after record moved/, "deploy", "v2");

    expect((await sim.run("prune")).outcome).toBe("ok");
    expect((await sim.run("lock", "acquire", { message: "wait" })).interrupted.version).toBe("v2");
    expect([sim.versions(), sim.cloud.serving()]).toEqual([["v1", "v2"], "v2"]);
  });

  test.each([/^after create/, /^after record stack-ready/, /^before move/, /^after move/, /^after record proven/])(
    "ten deploys in a row that are killed at %s keep the machines bounded, and the next success leaves one",
    async (point) => {
      const sim = await live();
      for (let count = 2; count < 12; count++) await sim.kill(point, "deploy", `v${count}`);
      await sim.deployed("v12");

      expect(sim.cloud.mostMachines).toBeLessThanOrEqual(4);
      expect(sim.versions()).toEqual(["v12"]);
    },
  );

  test("a move that lands after its run was unwound is undone, and its target lives until then", async () => {
    const sim = await live();
    await sim.kill(/^before move/, "deploy", "v2");
    const abort = sim.start("abort");
    await sim.until(() => abort.events.some(({ step }) => step === "late-move"));
    sim.cloud.assign(sim.machine("v2").id);

    expect(await sim.finish(abort)).toMatchObject({ outcome: "aborted", leftovers: [] });
    expect([sim.log.slice(1), sim.cloud.serving()]).toEqual([["move v1", "destroy v2"], "v1"]);
  });
});

describe("the lock", () => {
  test("of two deploys that start together one runs, and the other is told who has it", async () => {
    const sim = await live();
    const pair = [sim.start("deploy", "v2", { host: 1 }), sim.start("deploy", "v3", { host: 2 })];
    await sim.until(() => pair.every(({ result }) => result));

    const [winner, loser] = pair.sort((a, b) => a.result.outcome.localeCompare(b.result.outcome));
    expect([winner.result.outcome, loser.result.outcome]).toEqual(["deployed", "locked"]);
    expect(loser.result.error.message).toContain(
      `runner@host${winner.host} (pid ${winner.pid}) has been running \`${winner.title}\``,
    );
  });

  test("with --lock-wait the second queues", async () => {
    const sim = await live();
    const first = sim.start("deploy", "v2", { host: 1 });
    await sim.until(() => sim.log.length > 0);

    expect((await sim.run("deploy", "v3", { lockWait: "1m" })).outcome).toBe("deployed");
    expect(first.result.outcome).toBe("deployed");
  });

  test.each([
    ["at once on the same host", 0, 0, 100],
    ["after a lease of silence on another", 1, 20_000, 20_500],
  ])("a dead owner is taken over %s", async (_, host, least, most) => {
    const sim = await live({ leaseMs: 20_000 });
    await sim.kill(/^after record stack-ready/, "deploy", "v2");
    const [diedAt, { writes }] = [sim.scheduler.now, sim];

    sim.start("resume", undefined, { host });
    await sim.until(() => sim.writes > writes);

    expect(sim.scheduler.now - diedAt).toBeGreaterThanOrEqual(least);
    expect(sim.scheduler.now - diedAt).toBeLessThan(most);
  });

  test("deploys that queue run in order of arrival, and one behind a dead waiter says whom it waits for", async () => {
    const sim = await live({ watchMs: 3000 });
    sim.start("deploy", "c1", { host: 1 });
    const queued = [];
    for (const version of ["c2", "c3", "c4"]) {
      await sim.pass(500);
      queued.push(sim.start("deploy", version, { host: queued.length % 3, lockWait: "1m" }));
    }
    await sim.until(() => queued.every(({ result }) => result));
    expect(sim.log.filter((line) => line.startsWith("move"))).toEqual(
      ["c1", "c2", "c3", "c4"].map((one) => `move ${one}`),
    );

    const owner = sim.start("deploy", "c5", { host: 1 });
    await sim.pass(500);
    const doomed = sim.start("deploy", "c6", { host: 2, lockWait: "1m" });
    await sim.until(() => sim.log.includes("destroy c4"));
    doomed.state = "killed";
    await sim.finish(owner);
    const last = sim.start("deploy", "c7", { lockWait: "1m" });

    expect((await sim.finish(last)).outcome).toBe("deployed");
    expect(last.events[0].message).toContain("promised to runner@host2");
  });

  test("an owner that wakes after its lease was taken stops, and moves nothing", async () => {
    const sim = await live();
    const sleeper = sim.start("deploy", "v2", {
      host: 1,
      fault: { kind: "pause", at: /^after record move-sent/, pauseMs: 60_000 },
    });
    await sim.until(() => sim.promises.state.traffic.sends.length > 0);
    await sim.deployed("v3");

    expect([(await sim.finish(sleeper)).error.code, sim.log]).toEqual(["lease-lost", []]);
  });

  test("a signal frees the lease and leaves the run resumable", async () => {
    const sim = await live();

    expect((await sim.run("deploy", "v2", { host: 1, fault: { kind: "signal", at: /^after move/ } })).outcome).toBe(
      "interrupted",
    );
    expect(await sim.run("status")).toMatchObject({ lock: null, interrupted: { version: "v2" } });
  });

  test("a freeze blocks deploy, promote and destroy, but not rollback or abort", async () => {
    const sim = await new Simulation().deployed("v1", "v2");
    await sim.run("deploy", "v3", { promote: false });
    await sim.run("lock", "acquire", { message: "sale weekend" });

    expect((await sim.run("status")).lock).toMatchObject({ kind: "freeze", reason: "sale weekend" });
    expect(await sim.run("deploy", "v4")).toMatchObject({
      outcome: "locked",
      error: { message: expect.stringContaining("sale weekend") },
    });
    expect((await sim.run("promote")).outcome).toBe("locked");
    expect((await sim.run("destroy", undefined, { yes: true })).outcome).toBe("locked");
    expect((await sim.run("abort")).outcome).toBe("aborted");
    expect((await sim.run("rollback")).outcome).toBe("restored");
    await sim.run("lock", "release");
    await sim.deployed("v4");
  });
});

describe("drift", () => {
  test("is reported, blocks all that would change anything until adopt, and the stranger is never touched", async () => {
    const sim = await new Simulation({ config: { keepBlueMs: 1 } }).deployed("v1", "v2");
    sim.cloud.moveByHand();

    for (const [command, argument] of [
      ["status"],
      ["canary"],
      ["plan", "v3"],
      ["deploy", "v3"],
      ["rollback"],
      ["prune"],
      ["destroy"],
    ]) {
      expect([command, await sim.run(command, argument, { yes: true })]).toMatchObject([
        command,
        { outcome: "attention", error: { code: "drift" }, serving: null },
      ]);
    }
    expect(sim.log).toEqual([]);
    expect(await sim.run("adopt")).toMatchObject({ outcome: "ok", live: { version: "hand", adopted: true } });
    await sim.deployed("v3");
    await sim.run("destroy", undefined, { yes: true });
    expect(sim.versions()).toEqual(["hand"]);
  });

  test("to the standby is a person's rollback, which adopt accepts", async () => {
    const sim = await new Simulation({ config: { keepBlueMs: 3_600_000 } }).deployed("v1", "v2");
    sim.cloud.moveByHand(sim.machine("v1").id);

    expect((await sim.run("deploy", "v3")).error.code).toBe("drift");
    expect((await sim.run("adopt")).live).toMatchObject({ version: "v1", adopted: false });
  });

  test("back to blue in the middle of a watch overrules the run", async () => {
    const sim = await live({ watchMs: 2000 });
    const deploy = sim.start("deploy", "v2");
    await sim.until(() => deploy.events.some(({ step }) => step === "watch"));
    sim.cloud.moveByHand(sim.machine("v1").id);

    expect((await sim.finish(deploy)).outcome).toBe("attention");
    expect([sim.cloud.serving(), sim.versions()]).toEqual(["v1", ["v1", "v2"]]);
  });

  test("a store that was lost is not taken for an empty environment, and its machines are never destroyed", async () => {
    const lost = await live();
    const sim = new Simulation({ seed: 2 });
    sim.continueFrom(lost);
    sim.objects.clear();

    for (const [command, argument] of [["status"], ["rollback"], ["destroy"], ["deploy", "v2"]]) {
      expect([command, (await sim.run(command, argument, { yes: true })).error.code]).toEqual([
        command,
        "foreign-machines",
      ]);
    }
    expect((await sim.run("adopt")).live.version).toBe("v1");
    expect((await sim.run("deploy", "shy")).outcome).toBe("rolled-back");
    await sim.deployed("v2");
    expect(sim.versions()).toEqual(["v1", "v2"]);
  });
});

test("history has who, when, the outcome, the reason and each step, newest first", async () => {
  const sim = await live();
  await sim.run("deploy", "sick", { host: 1 });
  await sim.run("lock", "acquire", { message: "looking into it" });

  const { runs } = await sim.run("history", undefined, { limit: 2 });

  expect(runs).toMatchObject([
    { command: "lock acquire", reason: "looking into it" },
    {
      command: "deploy",
      version: "sick",
      outcome: "rejected",
      by: { host: "host1" },
      reason: expect.stringContaining("status 500"),
    },
  ]);
  expect(runs[1].steps.map(({ name }) => name)).toEqual(["preflight", "create", "check", "destroy"]);
  expect(runs[1].steps[2].durationMs).toBeGreaterThanOrEqual(sim.config.healthyDeadlineMs);
});

test("status and deploy read as little after 200 releases as after 10", async () => {
  const sim = new Simulation();
  const readsAfter = async (releases: number) => {
    while ((sim.promises.state?.releaseCount ?? 0) < releases) await sim.deployed(`v${sim.processes.length}`);
    const before = sim.reads;
    await sim.run("status");
    await sim.deployed("next");
    return sim.reads - before;
  };

  const early = await readsAfter(10);

  expect(await readsAfter(200)).toBeLessThanOrEqual(early * 1.2);
});
