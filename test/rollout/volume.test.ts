// A volume that follows the release. The simulation checks each write, and each "never", after every event.
import { befall, STRIKES } from "../simulation/mishaps.js";
import { HOLD, service, withVolume } from "../simulation/world/remote.js";
import { hooks, Simulation } from "../simulation/world/simulation.js";
import { edit, expectServing, logged, running } from "./with-volume.js";

/** As on EC2, where a machine loses its own IP with the address. */
async function behindSshFrom(config = {}) {
  const sim = await running(["v1"], {}, { ...config, ssh: { user: "cutover", from: ["198.51.100.0/24"] } });
  return Object.assign(sim, { keepsOwnAddress: false });
}

describe("the handover", () => {
  test("a first deploy makes the volume in its machine's zone, and formats it once", async () => {
    const sim = new Simulation({ config: withVolume(service()) });

    const result = await sim.run("deploy", "v1");
    await sim.run("deploy", "v2");

    const { zone } = sim.machine("v2");
    expect(result.volume).toEqual({ id: "vol1", zone, sizeGb: 10, paths: ["/data"], release: result.live.id });
    expect([result.snapshot, result.heldMs]).toEqual([undefined, undefined]);
    expect(logged(sim, /format|create volume/)).toEqual(["create volume", "format"]);
    expectServing(sim, "v2");
  });

  test("a deploy rehearses, moves the address, then the volume, and says how long visitors waited", async () => {
    const sim = await running(["v1"], {}, HOLD);

    const result = await sim.run("deploy", "v2");

    expect(sim.log).toEqual([
      ...["create v2", "rehearse v2", "let go v2", "stop workers v1", "move v2"],
      ...["let go v1", "snapshot handover", "detach v1", "attach v2", "mount v2"],
      ...["migration v2", "start app v2", "admit v2", "start workers v2", "destroy v1"],
    ]);
    expect(result).toMatchObject({ outcome: "deployed", snapshot: "snap2", leftovers: [], warnings: [] });
    expect(result.volume.release).toBe(result.live.id);
    expect(result.heldMs).toBeGreaterThanOrEqual(sim.data.longestWaitMs - 50);
  });

  test("a live machine that `ssh.from` would put out of reach keeps the address until green serves its visitors", async () => {
    const sim = await behindSshFrom();

    const [failed, deployed] = [await sim.run("deploy", "picky"), await sim.run("deploy", "v2")];

    expect([failed.outcome, deployed.outcome]).toEqual(["rejected", "deployed"]);
    expect(logged(sim, /admit|relay|turn away|move/)).toEqual(["admit v1", "admit v2", "relay from v1", "move v2"]);
    expect(deployed.heldMs).toBeGreaterThan(500);
    expectServing(sim, "v2");
  });

  test("if green then fails, the live release has the volume back before `onFailure` runs", async () => {
    const sim = await behindSshFrom({ hooks: hooks("onFailure") });

    await sim.run("deploy", "picky");

    expect(logged(sim, /admit|onFailure/)).toEqual(["admit v1", "onFailure picky"]);
  });

  test("if the address then cannot move, the relayed visitors wait again before green is stopped", async () => {
    const sim = await behindSshFrom();
    sim.failing.add("move v2");

    await sim.run("deploy", "v2");

    expect(logged(sim, /let go|relay/).slice(-3)).toEqual(["relay from v1", "let go v1", "let go v2"]);
    expectServing(sim, "v1");
  });

  test("a release that fails its rehearsal never stops the live one", async () => {
    const sim = await running();

    expect(await sim.run("deploy", "sick")).toMatchObject({ outcome: "rejected", leftovers: [] });
    expect(logged(sim, /v1|snapshot|migration/)).toEqual([]);
    expectServing(sim, "v1");
  });

  test("with `rehearse: false` the app first starts with the data", async () => {
    const sim = await running(["v1"], { rehearse: false });

    expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
    expect(logged(sim, /rehearse|start app/)).toEqual(["start app v2"]);
  });

  test("a release that fails only with the data gets no visitor, and the live one serves those who wait there", async () => {
    const sim = await running();

    const result = await sim.run("deploy", "picky");

    expect(result).toMatchObject({ outcome: "rolled-back", leftovers: [], warnings: [] });
    expect(logged(sim, /admit|relay|turn away|move/)).toEqual([
      "move picky",
      "admit v1",
      "relay from picky",
      "move v1",
    ]);
    expect(result.heldMs).toBeGreaterThanOrEqual(sim.data.longestWaitMs - 500);
    expectServing(sim, "v1");
  });

  test("they are served too if that release's machine takes seconds to log in to", async () => {
    const sim = await running();
    const process = sim.start("deploy", "picky");
    const fire = () => sim.outages.begin({ services: ["ssh"], manner: "slow", delayMs: 3000 });
    process.triggers.push({ at: /^after record failed/, fire });

    expect(await sim.finish(process)).toMatchObject({ outcome: "rolled-back" });
    expect(logged(sim, /admit|relay|turn away|move/)).toEqual([
      "move picky",
      "admit v1",
      "relay from picky",
      "move v1",
    ]);
  });

  test("a live machine that was shut down for the volume is started again, and serves those who wait", async () => {
    const sim = await running();
    sim.machine("v1").inside.refusesSsh = true;
    const process = sim.start("deploy", "picky");
    process.triggers.push({ at: /^after record failed/, fire: () => (sim.machine("v1").inside.refusesSsh = false) });

    expect(await sim.finish(process)).toMatchObject({ outcome: "rolled-back" });
    expect(logged(sim, /power-on|relay|turn away|move/)).toEqual([
      ...["move picky", "power-on v1", "relay from picky", "move v1"],
    ]);
    expectServing(sim, "v1");
  });

  test.each([
    ["proxy picky", ["move picky", "turn away picky", "move v1", "admit v1"]],
    ["relay from picky", ["move picky", "admit v1", "relay from picky", "turn away picky", "move v1"]],
  ])("if `%s` fails then, they are turned away, and going back goes on", async (what, log) => {
    const sim = await running();
    const process = sim.start("deploy", "picky");
    process.triggers.push({ at: /^after record failed/, fire: () => sim.failing.add(what) });

    expect(await sim.finish(process)).toMatchObject({ outcome: "rolled-back", leftovers: [] });
    expect(logged(sim, /admit|relay|turn away|move/)).toEqual(log);
    expectServing(sim, "v1");
  });

  test("a release that fails under traffic gives the volume back with its writes, and nothing is restored", async () => {
    const sim = await running();

    expect((await sim.run("deploy", "fragile")).outcome).toBe("rolled-back");
    expect(logged(sim, /admit|snapshot|volume/)).toEqual(["snapshot handover", "admit fragile", "admit v1"]);
    expectServing(sim, "v1");
  });

  test("a migration that fails brings the live release back, and names the snapshot", async () => {
    const sim = await running();
    sim.failing.add("migration v2");

    const { error, snapshot, migration } = await sim.run("deploy", "v2");

    expect([error.code, snapshot, migration]).toEqual(["migration-failed", "snap2", expect.any(String)]);
    expect(`${error.message} ${error.hint}`).toContain("cutover snapshot restore snap2");
    expectServing(sim, "v1");
  });

  test("a machine that fell silent in its migration is shut down, and only then does the next migration run", async () => {
    const sim = new Simulation({ config: withVolume(service()) });
    const process = sim.start("deploy", "v1", { keepFailed: true });
    process.triggers.push({ at: /^after ssh migrate/, fire: () => STRIKES["the volume's machine loses SSH"](sim) });
    await sim.finish(process);

    expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
    expect(logged(sim, /shut-down|migration v2/)).toEqual(["shut-down v1", "migration v2"]);
  });

  test("a staged release waits without the data, and gets it when it is promoted", async () => {
    const sim = await running();

    await sim.run("deploy", "v2", { promote: false });
    const staging = [...sim.log];
    const result = await sim.run("promote");

    expect(staging).toEqual(["create v2", "rehearse v2", "let go v2"]);
    expect(result).toMatchObject({ outcome: "deployed", snapshot: "snap2" });
    expect(logged(sim, /migration/)).toEqual(["migration v2"]);
    expectServing(sim, "v2");
  });

  test.each([
    ["a rollback to a standby", "rollback", { keepBlueMs: 3_600_000 }, "v1", []],
    ["a rollback that rebuilds", "rollback", {}, "v1", ["create v1"]],
    ["a restart", "restart", {}, "v2", ["create v2"]],
    ["a restart on a spare", "restart", { spare: { isKept: true, maxAgeMs: 3_600_000 } }, "v2", ["take v2"]],
  ])("%s takes a snapshot and the volume, and does not migrate", async (_, command, config, version, made) => {
    const sim = await running(["v1", "v2"], {}, config);

    const result = await sim.run(command);

    expect(result).toMatchObject({ error: null, snapshot: expect.any(String), leftovers: [] });
    expect(logged(sim, /migration|(create|take) v/)).toEqual(made);
    expectServing(sim, version);
  });

  test("a standby that reboots does not start its app", async () => {
    const sim = await running(["v1", "v2"], {}, { keepBlueMs: 3_600_000 });

    sim.disks.cutPower(sim.machine("v1"));
    sim.disks.powerOn(sim.machine("v1"));

    expect(sim.machine("v1").inside).toMatchObject({ isServing: false, volume: { atBoot: null } });
  });

  test.each(["attach v2", "mount v2", "detach v1", "unmount v1"])(
    "if `%s` fails, the live release serves again and green is not blamed",
    async (what) => {
      const sim = await running();
      sim.failing.add(what);
      const process = sim.start("deploy", "v2");
      process.triggers.push({ at: /^after record failed/, fire: () => sim.failing.clear() });

      expect(await sim.finish(process)).toMatchObject({ error: { code: "volume-failed" }, leftovers: [] });
      expectServing(sim, "v1");
    },
  );

  test("a kill in the middle leaves the app down, which `status` says and `resume` mends", async () => {
    const sim = await running();
    await sim.kill(/^after send detach/, "deploy", "v2");

    expect(await sim.run("status")).toMatchObject({ outcome: "attention", volume: { release: null } });
    expect((await sim.run("resume")).outcome).toBe("deployed");
    expectServing(sim, "v2");
  });

  test.each([
    [/^after move/, "production may be failing"],
    [/^after send detach/, "Production is down"],
  ])("a command that is interrupted at %s says that the app is stopped", async (at, news) => {
    const sim = await running();

    const { outcome, error } = await sim.run("deploy", "v2", { fault: { kind: "signal", at } });

    expect([outcome, error.message]).toEqual(["interrupted", expect.stringContaining(news)]);
  });

  test.each([
    ["deploy", "v2", /^switch let-go .*admit$/],
    ["deploy", "picky", /^switch let-go .*admit relay wind-down switch-back$/],
    ["snapshot", "restore", /^let-go .*admit$/],
  ])("`%s %s` marks the steps in which an interruption would leave the app down", async (command, what, marked) => {
    const sim = await running(["v1"], {}, HOLD);
    const id = command === "snapshot" ? ` ${(await sim.run("snapshot", "create")).snapshot}` : "";
    await sim.pass(3_600_000);
    const process = sim.start(command, what + id, { yes: true });
    await sim.finish(process);

    const steps = process.events.filter(({ isAppStopped }) => isAppStopped).map(({ step }) => step);
    expect(steps.join(" ")).toMatch(marked);
  });

  test.each([
    ["restart", undefined, "promote"],
    ["deploy", "v2", "restart"],
  ])(
    "after a killed `%s`, a command that refuses says that its move may have left the app stopped",
    async (killed, version, next) => {
      const sim = await running();
      await sim.run(killed, version, { yes: true, fault: { kind: "kill", at: /^after move/ } });

      const { outcome, error } = await sim.run(next, undefined, { yes: true });

      expect([outcome, error.message]).toEqual(["attention", expect.stringContaining("production may be failing")]);
    },
  );

  test("`status` says that a killed handover has left the app stopped, even if the cloud does not answer", async () => {
    const sim = await running();
    await sim.run("deploy", "v2", { fault: { kind: "kill", at: /^after send detach/ } });
    await sim.pass(60_000);
    sim.outages.begin({ services: ["holder", "locate", "find"], manner: "fails" });

    expect(await sim.run("status")).toMatchObject({ outcome: "attention", error: { code: "not-serving" } });
  });

  test("a deploy gets past an abort whose way back has lost its SSH for good", async () => {
    const sim = await running();
    const process = sim.start("deploy", "v2");
    let abort;
    process.triggers.push({ at: /^after send attach/, fire: () => (abort ??= sim.start("abort")) });
    process.triggers.push({ at: /^after record stop-requested/, fire: () => sim.failing.add("proxy v2") });
    process.triggers.push({ at: /^after ssh turn away/, fire: () => (sim.machine("v1").inside.refusesSsh = true) });
    const outcomes = [await sim.finish(process), await sim.finish(abort)].map(({ outcome }) => outcome);

    expect([...outcomes, (await sim.run("deploy", "v3")).outcome]).toEqual(["attention", "attention", "deployed"]);
    expectServing(sim, "v3");
  });

  test.each([[[]], [["v1"]]])("`plan` makes the volume once, after %j have run without it", async (versions) => {
    const sim = await new Simulation({ config: service() }).deployed(...versions);
    edit(sim, {});

    const { steps } = (await sim.run("plan", "v2")).plan;

    expect(steps.filter((step) => /Create a volume|Mount/.test(step))).toEqual([
      "Create a volume of 10GB",
      expect.stringMatching(versions.length > 0 ? /copy \/data from v1/ : /^Mount/),
    ]);
  });

  test("`plan` lists the handover, and changes nothing", async () => {
    const sim = await running();

    const { plan } = await sim.run("plan", "v2");

    expect(plan.steps.join("\n")).toMatch(
      /unmount[^]*snapshot[^]*Detach[^]*Attach[^]*Mount[^]*migrat[^]*with the data/,
    );
    expect(sim.log).toEqual([]);
  });
});

describe("going back", () => {
  const failAt = (sim: Simulation, at: RegExp, version: string, fire: () => void) => {
    const process = sim.start("deploy", version);
    process.triggers.push({ at, fire });
    return sim.finish(process);
  };

  test("needs no cloud if the volume has not left", async () => {
    const sim = await running();
    const outage = { services: ["volumes"], manner: "fails", at: /^after take snapshot/ };

    expect(await sim.run("deploy", "v2", { outage })).toMatchObject({ outcome: "rolled-back" });
    expectServing(sim, "v1");
  });

  test("needs no unmount from a machine that still has the volume", async () => {
    const sim = await running(["v1", "v2"]);
    sim.failing.add("unmount v2");

    expect(await sim.run("deploy", "v3")).toMatchObject({ outcome: "rolled-back", error: { code: "volume-failed" } });
    expect(logged(sim, /tach|shut-down/)).toEqual([]);
    expectServing(sim, "v2");
  });

  test("by a rollback shuts down a live machine that cannot unmount", async () => {
    const sim = await running(["v1", "v2"], {}, { keepBlueMs: 3_600_000 });
    sim.failing.add("unmount v2");

    expect((await sim.run("rollback")).outcome).toBe("restored");
    expect(logged(sim, /tach|shut-down/)).toEqual(["shut-down v2", "detach v2", "attach v1"]);
    expectServing(sim, "v1");
  });

  test("tries a mount that fails again", async () => {
    const sim = await running();
    sim.failing.add("mount v1");
    const process = sim.start("deploy", "picky");
    await sim.until(() => sim.log.includes("mount v1"));
    sim.failing.clear();

    expect((await sim.finish(process)).outcome).toBe("rolled-back");
    expectServing(sim, "v1");
  });

  test("stays open while the earlier machine is silent, and `resume` finishes it", async () => {
    const sim = await running();

    const blocked = await failAt(sim, /^after ssh mount/, "picky", () => sim.failing.add("ssh v1"));
    sim.failing.clear();

    expect(blocked).toMatchObject({ outcome: "attention", error: { code: "way-back-blocked" } });
    expect(blocked.error.message).toContain("Production is failing");
    expect((await sim.run("resume")).outcome).toBe("rolled-back");
    expectServing(sim, "v1");
  });

  test.each([
    ["rollback", undefined, "v1"],
    ["deploy", "v2", "v2"],
  ])("to a machine that stays silent gives way to a %s, which builds another", async (command, argument, version) => {
    const sim = await running();
    await failAt(sim, /^after ssh mount/, "picky", () => STRIKES["the live machine loses SSH"](sim));

    await sim.run(command, argument);

    expectServing(sim, version);
  });

  test("on a full volume waits until the app has started", async () => {
    const sim = await running(["v1"], {}, { healthyDeadlineMs: 5000 });
    for (const version of ["v1", "v2"]) sim.failing.add(`slow app ${version}`);
    await befall(sim, "the volume fills up");
    let wasStarting;
    const process = sim.start("deploy", "v2");
    process.triggers.push({
      at: /^before ssh admit/,
      fire: () => (wasStarting = sim.cloud.isStarting(sim.machine("v1"))),
    });

    expect([(await sim.finish(process)).error.code, wasStarting]).toEqual(["disk-full", false]);
    expectServing(sim, "v1");
  });

  test("by a rollback works on a volume that the live release has filled", async () => {
    const sim = await running(["v1", "v2"], {}, { healthyDeadlineMs: 5000 });
    sim.failing.add("slow app v1");
    await befall(sim, "the volume fills up");

    expect((await sim.run("rollback")).live.version).toBe("v1");
    expectServing(sim, "v1");
  });

  test("by an abort starts the workers, even if a rollback that has died had asked first", async () => {
    const sim = await running();
    const deploy = sim.start("deploy", "v2");
    deploy.triggers.push({ at: /^after send detach/, fire: () => deploy.pause(1000) });
    await sim.until(() => sim.log.includes("detach v1"));
    const rollback = sim.start("rollback");
    await sim.until(() => [...sim.objects.keys()].some((key) => key.startsWith("stop/")));
    deploy.state = rollback.state = "killed";

    expect((await sim.run("abort")).outcome).toBe("aborted");
    expectServing(sim, "v1");
  });
});

describe("a machine that cannot let go", () => {
  test.each([
    ["loses power", ["detach v1", "attach v2", "admit v2", "move v2"]],
    ["vanishes", ["attach v2", "admit v2", "move v2"]],
    ["loses SSH", ["move v2", "shut-down v1", "detach v1", "attach v2", "admit v2"]],
    ["hangs", ["move v2", "shut-down v1", "power-off v1", "detach v1", "attach v2", "admit v2"]],
  ])("when the live one %s, its replacement gets the volume", async (fault, order) => {
    const sim = await running();
    STRIKES[`the live machine ${fault}`](sim);

    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", snapshot: "snap2" });
    expect(logged(sim, /tach|admit|move|shut-down|power/)).toEqual(order);
    expectServing(sim, "v2");
  });

  test("one that comes back without SSH is not taken to serve if it had yet to admit its visitors", async () => {
    const sim = await running(["v1", "v2"]);
    await sim.run("snapshot", "restore snap2", { yes: true, fault: { kind: "kill", at: /^after ssh start app/ } });
    STRIKES["the live machine loses SSH"](sim);

    const { outcome, error } = await sim.run("deploy", "shy");

    expect(logged(sim, /power-on/)).toEqual(["power-on v2"]);
    expect([outcome, error.message]).toEqual(["attention", expect.stringContaining("its visitors wait")]);
  });

  test("one that cannot be asked for other data is kept, as it would be without a volume", async () => {
    const sim = await new Simulation({ config: withVolume(service({ workers: {} })) }).deployed("v1");
    sim.machine("v1").inside.databases = ["/app/shop.db"];
    STRIKES["the live machine loses power"](sim);

    const { outcome, leftovers } = await sim.run("deploy", "v2");

    expect([outcome, sim.versions()]).toEqual(["deployed", ["v1", "v2"]]);
    expect(leftovers).toMatchObject([{ reason: expect.stringContaining("could not be asked") }]);
  });

  test("going back to one that was shut down stays open while the cloud cannot say where it is", async () => {
    const sim = Object.assign(await running(), { keepsOwnAddress: false });
    const outage = { services: ["locate"], manner: "page", lastsMs: 200_000, at: /^after move/ };

    const { error } = await sim.run("deploy", "picky", { outage });
    sim.outages.end();

    expect([error.code, (await sim.run("resume")).outcome]).toEqual(["way-back-blocked", "rolled-back"]);
    expectServing(sim, "v1");
  });

  test("a plan gets past one that was shut down by a command that was killed", async () => {
    const sim = await running();
    STRIKES["the live machine loses SSH"](sim);
    await sim.run("deploy", "picky", { fault: { kind: "kill", at: /^before send power-on/ } });

    expect((await sim.run("plan", "v3")).plan.steps.join("\n")).toMatch(/to boot\n[^]*Create/);
  });

  test("one that was shut down is powered on again if the deploy fails", async () => {
    const sim = await running();
    STRIKES["the live machine loses SSH"](sim);

    await sim.run("deploy", "picky");

    expect(logged(sim, /shut-down|power/)).toEqual(["shut-down v1", "power-on v1"]);
    expect([sim.cloud.serving(), sim.disks.all()[0].machine]).toEqual(["v1", sim.cloud.holder]);
  });
});
