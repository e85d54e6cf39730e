// A volume that follows the release. The simulation checks each write, and each "never", after every event.
import { befall, STRIKES } from "../simulation/mishaps.js";
import { PATHS } from "../simulation/world/data.js";
import { HOLD, service, withVolume } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";

function running(versions = ["v1"], volume = {}, config = {}) {
  return new Simulation({ config: { ...withVolume(service(), volume), ...config } }).deployed(...versions);
}

const edit = (sim: Simulation, volume: object) => void (sim.config = withVolume(sim.config, volume));
const logged = ({ log }: Simulation, pattern: RegExp) => log.filter((line) => pattern.test(line));

/** Visitors get this version, and their writes go to the one volume, on top of all the earlier ones. */
function expectServing(sim: Simulation, version: string, paths = ["/data"]) {
  const disks = sim.disks.all();
  expect([sim.cloud.serving(), sim.services.working()]).toEqual([version, [version]]);
  expect(disks).toMatchObject([{ machine: sim.cloud.holder }]);
  expect(PATHS.filter((path) => sim.data.acknowledged[path].volume === disks[0].id)).toEqual(paths);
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

  test("a command that refuses a killed handover says that its move may have left the app stopped", async () => {
    const sim = await running();
    await sim.run("restart", undefined, { yes: true, fault: { kind: "kill", at: /^after move/ } });

    const { outcome, error } = await sim.run("promote");

    expect([outcome, error.message]).toEqual(["attention", expect.stringContaining("production may be failing")]);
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

  test("one that was shut down is powered on again if the deploy fails", async () => {
    const sim = await running();
    STRIKES["the live machine loses SSH"](sim);

    await sim.run("deploy", "picky");

    expect(logged(sim, /shut-down|power/)).toEqual(["shut-down v1", "power-on v1"]);
    expect([sim.cloud.serving(), sim.disks.all()[0].machine]).toEqual(["v1", sim.cloud.holder]);
  });
});

describe("a change to the config", () => {
  const without = () => new Simulation({ config: service() }).deployed("v1");

  test("adding the volume to a live app carries over what it has at the paths", async () => {
    const sim = await without();
    sim.hasVolumes = true;
    sim.machine("v1").inside.databases = ["/data/shop.db"];
    edit(sim, {});

    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", leftovers: [] });
    expect(logged(sim, /let go v1|carry|migration/)).toEqual(["let go v1", "carry over to v2", "migration v2"]);
    expect(sim.versions()).toEqual(["v2"]);
    expectServing(sim, "v2");
  });

  test("if that fails before any visitor, the app goes on with its own files, and the next deploy copies them again", async () => {
    const sim = await without();
    edit(sim, {});

    await sim.run("deploy", "picky");
    const meanwhile = [sim.cloud.serving(), sim.data.acknowledged["/data"].machine];
    await sim.run("deploy", "v2");

    expect(meanwhile).toEqual(["v1", "m1"]);
    expect(logged(sim, /carry/)).toEqual(["carry over to picky", "carry over to v2"]);
    expectServing(sim, "v2");
  });

  test("a copy that is refused names the release, and the result counts the wait", async () => {
    const sim = await without();
    edit(sim, {});
    await sim.run("deploy", "picky");
    sim.disks.all()[0].folders["/data"].isProvisional = false;

    const { error, heldMs, live } = await sim.run("deploy", "v2");

    expect(error).toMatchObject({
      code: "volume-refused",
      message: `The data of v1 (${live.id}) was not copied to the volume: the volume has other data at /data.`,
    });
    expect([heldMs > 0, sim.cloud.serving()]).toEqual([true, "v1"]);
  });

  test("until a release has served from the volume, no snapshot is offered for the app's data", async () => {
    const sim = await without();
    edit(sim, {});

    const { error, snapshot } = await sim.run("deploy", "picky");
    const tries = [
      await sim.run("snapshot", "create"),
      await sim.run("snapshot", `restore ${snapshot}`, { yes: true }),
    ];

    expect(error.message).not.toContain("snapshot");
    expect(tries.map((result) => result.error.code)).toEqual(["no-volume", "no-volume"]);
  });

  test("nothing can be carried over from an adopted machine, which the deploy and its plan say", async () => {
    const sim = await without();
    sim.loseStore();
    edit(sim, {});
    await sim.run("adopt");

    for (const { warnings } of [await sim.run("plan", "v2"), await sim.run("deploy", "v2")])
      expect(warnings.join()).toMatch(/starts without what .* has at \/data/);
    expect(sim.versions()).toEqual(["v1", "v2"]);
  });

  test("a volume that could not go back to the live release's zone is refused before the app is stopped", async () => {
    const sim = await new Simulation({ config: { ...service(), keepBlueMs: 3_600_000 } }).deployed("v1", "v2");
    edit(sim, {});
    await sim.run("deploy", "sick");
    await sim.run("rollback", "v1");

    const { error } = await sim.run("deploy", "v3");
    const stops = logged(sim, /let go v1/);
    sim.cloud.volumes.clear();
    await sim.run("adopt");
    await sim.deployed("v3");

    expect([error.code, error.message, stops]).toEqual([
      "volume-refused",
      expect.stringContaining("cutover adopt"),
      [],
    ]);
    expectServing(sim, "v3");
  });

  test("if the machine to copy from is gone, no snapshot is taken of a volume that has no file system", async () => {
    const sim = await without();
    edit(sim, {});
    STRIKES["the live machine vanishes"](sim);

    const { outcome, warnings } = await sim.run("deploy", "v2");

    expect([outcome, warnings]).toEqual([
      "deployed",
      expect.arrayContaining([expect.stringContaining("starts without what it had at /data")]),
    ]);
    expect([...sim.disks.snapshots.values()].filter(({ folders }) => !folders)).toEqual([]);
  });

  test("a file system that could not be grown is tried again after a handover", async () => {
    const sim = await running();
    edit(sim, { sizeGb: 20 });
    sim.failing.add("grow file system v1");

    const { warnings } = await sim.run("deploy", "v2");
    await sim.run("deploy", "v2");

    expect(warnings.join()).toContain("has not grown");
    expect(logged(sim, /grow file/)).toEqual(["grow file system v1", "grow file system v2"]);
  });

  test("if that fails under traffic, the release from before the volume gets the volume", async () => {
    const sim = await without();
    edit(sim, {});

    expect((await sim.run("deploy", "fragile")).outcome).toBe("rolled-back");
    expectServing(sim, "v1");
  });

  test("a path that is added is carried over, and a rollback keeps it", async () => {
    const sim = await running();
    edit(sim, { paths: PATHS });

    await sim.deployed("v2");

    expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", volume: { paths: PATHS } });
    expectServing(sim, "v1", PATHS);
  });

  test("a path that is added is carried over from the standby, if no later release is left that has served", async () => {
    const sim = await running();
    await sim.kill(/^after send detach/, "deploy", "v2");
    sim.failing.add("attach v1").add("attach v2");
    await sim.kill(/^before ssh admit/, "deploy", "v3");
    edit(sim, { paths: PATHS });

    await sim.run("deploy", "v4");

    expect(logged(sim, /carry/)).toEqual(["carry over to v4"]);
    expectServing(sim, "v4", PATHS);
  });

  test("a larger size grows the volume and its file system, and replaces nothing", async () => {
    const sim = await running();
    edit(sim, { sizeGb: 20 });

    expect(await sim.run("deploy", "v1")).toMatchObject({ outcome: "unchanged", volume: { sizeGb: 20 } });
    expect(sim.log).toEqual(["grow volume", "grow file system v1"]);
  });

  test.each([
    ["a smaller size", (sim) => edit(sim, { sizeGb: 5 }), /has 10GB.*shrink/],
    ["a config without the key", (sim) => (sim.config = { ...sim.config, ...service() }), /no `service.volume`/],
    ["a path that is gone", (sim) => edit(sim, { paths: ["/files"] }), /keeps \/data/],
    ["a path inside an old one", (sim) => edit(sim, { paths: ["/data/db"] }), /\/data\/db in its place/],
    ["another zone", (sim) => (sim.inputs = { ...sim.inputs, zone: "z" }), /asks for z/],
  ])("%s is refused, by `plan` too, before anything is made", async (_, change, message) => {
    const sim = await running();
    change(sim);

    const refusal = { outcome: "invalid", error: { code: "volume-refused", message: expect.stringMatching(message) } };
    expect([await sim.run("plan", "v2"), await sim.run("deploy", "v2")]).toMatchObject([refusal, refusal]);
    expect(sim.log).toEqual([]);
  });
});

describe("the volume outlives", () => {
  test("`destroy`, and the next deploy goes on with its data", async () => {
    const sim = await running(["v1", "v2"]);

    const result = await sim.run("destroy", undefined, { yes: true });
    const left = [sim.versions(), sim.disks.snapshots.size];
    await sim.deployed("v3");

    expect(result).toMatchObject({ outcome: "destroyed", volume: { id: "vol1", release: null }, leftovers: [] });
    expect(left).toEqual([[], 1]);
    expect(sim.disks.all()[0].id).toBe("vol1");
    expectServing(sim, "v3");
  });

  test("nothing but `destroy --delete-data`, which names it first and takes the snapshots too", async () => {
    const sim = await running(["v1", "v2"]);
    let owned;

    const result = await sim.run("destroy", undefined, { deleteData: true, confirm: async (list) => (owned = list) });

    expect(owned.join("\n")).toContain("vol1");
    expect(result).toMatchObject({ outcome: "destroyed", volume: null });
    expect([sim.disks.all(), sim.disks.snapshots.size]).toEqual([[], 0]);
  });

  test("a lost store: `adopt` finds it, and the next deploy shuts the old machine down to move it", async () => {
    const sim = await running();
    sim.loseStore();

    const [refused, adopted] = [await sim.run("deploy", "v2"), await sim.run("adopt")];
    const result = await sim.run("deploy", "v2");

    expect(refused.error.code).toMatch(/^foreign-/);
    expect(adopted).toMatchObject({ outcome: "ok", volume: { id: "vol1" } });
    expect(result).toMatchObject({ live: { version: "v2" }, snapshot: "snap2" });
    expect(logged(sim, /shut-down|format|create volume/)).toEqual(["shut-down v1"]);
    expect([sim.cloud.serving(), sim.data.acknowledged["/data"].volume]).toEqual(["v2", "vol1"]);
  });

  test("a store that is lost before it was formatted: it stays raw, and `adopt` forgets it once it is deleted", async () => {
    const sim = new Simulation({ config: withVolume(service()) });
    await sim.run("deploy", "sick");
    sim.loseStore();
    await sim.run("adopt");

    const { warnings } = await sim.run("deploy", "v1");
    const formats = logged(sim, /format/);
    sim.cloud.volumes.clear();
    await sim.run("adopt");
    await sim.deployed("v1");

    expect([formats, warnings]).toEqual([[], [expect.stringContaining("If it has never had data, delete it")]]);
    expectServing(sim, "v1");
  });

  test("a store that is lost after `destroy`, which is refused until `adopt`", async () => {
    const sim = await running();
    await sim.run("destroy", undefined, { yes: true });
    sim.loseStore();

    expect((await sim.run("deploy", "v2")).error.code).toBe("foreign-volume");
    expect((await sim.run("destroy", undefined, { yes: true, deleteData: true })).error.code).toBe("foreign-volume");
    expect((await sim.run("adopt")).outcome).toBe("ok");
    await sim.deployed("v2");
    expectServing(sim, "v2");
  });
});
