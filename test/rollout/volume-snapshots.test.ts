// The volume's snapshots: before a handover, on demand, and restored.
import { STRIKES } from "../simulation/mishaps.js";
import { service, withVolume } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";
import { expectServing, running } from "./with-volume.js";

const kept = ({ disks }: Simulation) => [...disks.snapshots.keys()];
const restore = (sim: Simulation, id: string, options = {}) =>
  sim.run("snapshot", `restore ${id}`, { yes: true, ...options });

test("`create` flushes the app's writes first and stops nothing, and `list` has the newest first", async () => {
  const sim = await running(["v1", "v2"]);

  const { snapshot } = await sim.run("snapshot", "create");
  await sim.pass(200);

  expect(sim.log).toEqual(["flush v2", "snapshot demand"]);
  expect((await sim.run("snapshot", "list")).snapshots).toMatchObject([
    { id: snapshot, reason: "demand", version: "v2", status: "ready", sizeGb: 10 },
    { reason: "handover", version: "v1" },
  ]);
});

test("without a volume there is nothing to take one of", async () => {
  const sim = new Simulation({ config: withVolume(service()) });

  expect((await sim.run("snapshot", "create")).error.code).toBe("no-volume");
});

test("only the newest `keepSnapshots` are kept", async () => {
  const sim = await running(["v1", "v2", "v3", "v4"], { keepSnapshots: 2 });
  const before = kept(sim);

  await sim.run("snapshot", "create");

  expect([before, kept(sim)]).toEqual([
    ["snap3", "snap4"],
    ["snap4", "snap5"],
  ]);
});

test("the one from before the first failed deploy is spared until a deploy succeeds", async () => {
  const sim = await running(["v1"], { keepSnapshots: 1 });

  for (const version of ["picky-1", "picky-2", "picky-3"]) await sim.run("deploy", version);
  const before = kept(sim);
  await sim.deployed("v2");

  expect([before, kept(sim)]).toEqual([["snap2", "snap4"], ["snap5"]]);
});

test("nor do failed deploys push out the snapshots from before them, which a damaged volume may need", async () => {
  const sim = await running(["v1", "v2", "v3"], { keepSnapshots: 1 });

  for (const version of ["picky-1", "picky-2", "picky-3"]) await sim.run("deploy", version);

  expect(kept(sim)).toEqual(["snap3", "snap4", "snap6"]);
});

test("a new version gets no data without a snapshot, while a restart and a rollback go on with a warning", async () => {
  const sim = await running(["v1", "v2"]);
  sim.failing.add("take snapshot");

  const deploy = await sim.run("deploy", "v3");
  const others = [await sim.run("restart"), await sim.run("rollback", "v1")];

  expect(deploy).toMatchObject({ error: { code: "snapshot-failed" }, live: { version: "v2" } });
  expect(sim.log).not.toContain("attach v3");
  expect(others.map(({ outcome }) => outcome)).toEqual(["deployed", "restored"]);
  for (const { warnings } of others) expect(warnings.join()).toContain("No snapshot was taken");
});

test("a deploy waits for the cloud's limit on snapshots while the live release still serves", async () => {
  const sim = await running(["v1", "v2"]);
  sim.disks.snapshotGapMs = 20_000;

  const result = await sim.run("deploy", "v3");

  expect(result).toMatchObject({ outcome: "deployed", snapshot: "snap3", warnings: [] });
  expect(sim.data.longestWaitMs).toBeLessThan(2000);
});

test.each([15_000, 600_000])(
  "soon after a limit of %i ms has passed, the snapshot has the last write",
  async (gapMs) => {
    const sim = await running(["v1", "v2"]);
    sim.disks.snapshotGapMs = gapMs;
    await sim.pass(gapMs + 60_000);

    expect(await sim.run("deploy", "v3")).toMatchObject({ outcome: "deployed", warnings: [] });
    expect(sim.log.filter((line) => /snapshot|let go v2/.test(line))).toEqual(["let go v2", "snapshot handover"]);
  },
);

test("a runner whose clock is ahead waits too, and lets no older snapshot stand in", async () => {
  const sim = await running(["v1", "v2"]);
  sim.disks.snapshotGapMs = 20_000;

  expect(await sim.run("deploy", "v3", { host: 2 })).toMatchObject({ snapshot: "snap3", warnings: [] });
});

test("after a kill, only a snapshot that was taken for the run stands in for one that the cloud refuses", async () => {
  const results = [];
  for (const at of [/^after take snapshot/, /^before take snapshot/]) {
    const sim = await running(["v1", "v2"]);
    sim.disks.snapshotGapMs = 40_000;
    await sim.run("deploy", "v3", { host: 2, fault: { kind: "kill", at } });
    results.push(await sim.run("deploy", "v3"));
  }

  expect(results).toMatchObject([
    { outcome: "deployed", snapshot: "snap3" },
    { error: { code: "snapshot-failed" }, live: { version: "v2" } },
  ]);
});

describe("a restore", () => {
  test("asks first", async () => {
    const sim = await running(["v1", "v2"]);
    let effects;

    const unasked = await sim.run("snapshot", "restore snap2");
    const declined = await sim.run("snapshot", "restore snap2", { confirm: async (all) => !(effects = all) });

    expect([unasked.error, declined.error]).toEqual([expect.anything(), expect.anything()]);
    expect(effects.join("\n")).toContain("snap2");
    expect(sim.log).toEqual([]);
  });

  test.each(["damaged", "gone"])("gets past a way back that is blocked because the volume is %s", async (fate) => {
    const sim = await running(["v1", "v2"]);
    await sim.run("deploy", "v3", { fault: { kind: "kill", at: /^after send detach/ } });
    if (fate === "gone") sim.cloud.volumes.clear();
    else for (const version of ["v2", "v3"]) sim.failing.add(`mount ${version}`);
    const blocked = await sim.run("resume");

    const { error } = await restore(sim, "snap2");
    sim.failing.clear();
    await sim.run("rollback");

    expect(blocked.error).toMatchObject({
      code: "way-back-blocked",
      hint: expect.stringContaining("snapshot restore"),
    });
    expect(error).toMatchObject({
      message: expect.stringContaining("is restored"),
      hint: expect.stringContaining("rollback"),
    });
    expect(error.message.includes("that it replaced")).toBe(fate === "damaged");
    expectServing(sim, "v2");
  });

  test("leaves a way back open that only the cloud blocks", async () => {
    const sim = await running(["v1", "v2"]);
    sim.failing.add("attach v2");
    await sim.run("deploy", "picky");

    const { error } = await restore(sim, "snap2");
    sim.failing.clear();

    expect([error.code, error.hint]).toEqual(["way-back-blocked", expect.not.stringContaining("damaged")]);
    expect((await sim.run("resume")).outcome).toBe("rolled-back");
    expectServing(sim, "v2");
  });

  test("stops nothing if the live machine does not answer", async () => {
    const sim = await running(["v1", "v2"]);
    STRIKES["the live machine loses SSH"](sim);

    expect((await restore(sim, "snap2")).error.message).toContain("nothing was restored");
    expect([sim.log, (await sim.run("status")).outcome]).toEqual([[], "ok"]);
  });

  test("refuses a snapshot that does not exist, or is not ready", async () => {
    const sim = await running();
    sim.failing.add("slow snapshot");
    const { snapshot } = await sim.run("snapshot", "create");

    expect((await restore(sim, "snap9")).error.code).toBe("unknown-snapshot");
    expect((await restore(sim, snapshot)).error).not.toBeNull();
    expect(sim.disks.all()).toHaveLength(1);
  });

  test("brings the snapshot's data to the same machine, and keeps what it replaces in a snapshot that is never pruned", async () => {
    const sim = await running(["v1", "v2"], { keepSnapshots: 1 });
    const { last } = sim.disks.snapshots.get("snap2").folders["/data"];
    let found, replaced;
    const process = sim.start("snapshot", "restore snap2", { yes: true });
    process.triggers.push({
      at: /^before ssh admit/,
      fire: () => ([replaced, found] = sim.disks.all().map(({ folders }) => folders["/data"].last)),
    });

    const result = await sim.finish(process);
    const made = sim.log.filter((line) => /create|format|migration/.test(line));
    await sim.deployed("v3", "v4");

    expect(result).toMatchObject({ error: null, volume: { id: "vol3", release: result.live.id }, leftovers: [] });
    expect([found, made, sim.disks.all().length]).toEqual([last, ["create volume"], 1]);
    expect([...sim.disks.snapshots.values()]).toMatchObject([
      { reason: "restore", folders: { "/data": { last: replaced } } },
      { reason: "handover" },
    ]);
  });

  test("keeps the old volume, and says so, until its snapshot is ready", async () => {
    const sim = await running(["v1", "v2"]);
    sim.failing.add("snapshot fails later");

    const { leftovers } = await restore(sim, "snap2");
    sim.failing.clear();

    expect(leftovers).toMatchObject([{ kind: "volume", id: "vol1" }]);
    expect((await sim.run("prune")).leftovers).toEqual([]);
    expect(sim.disks.all().map(({ id }) => id)).toEqual(["vol3"]);
  });

  test("that fails in the middle says that the app is down, and a rollback to the live release starts it", async () => {
    const sim = await running(["v1", "v2"]);
    const outage = { services: ["store"], manner: "denies", at: /^after send attach/ };

    const { outcome, error } = await restore(sim, "snap2", { outage });
    sim.outages.end();
    await sim.run("rollback", "v2");

    expect([outcome, error.message]).toEqual(["attention", expect.stringContaining("Production is down")]);
    expect(sim.cloud.serving()).toBe("v2");
  });

  test("that was cut off, and that the store does not know of, is finished by `adopt`", async () => {
    const sim = await running(["v1", "v2"]);
    const backup = sim.copyStore();
    await restore(sim, "snap2", { fault: { kind: "kill", at: /^after ssh start app/ } });
    sim.useStore(backup);

    expect(await sim.run("adopt")).toMatchObject({ outcome: "ok", volume: { id: "vol3" } });
    expect([sim.cloud.serving(), sim.services.working()]).toEqual(["v2", ["v2"]]);
  });

  test("that the store does not know of keeps a rollback from starting on the replaced volume", async () => {
    const sim = await running(["v1", "v2"]);
    const backup = sim.copyStore();
    sim.failing.add("remove volume");
    await restore(sim, "snap2");
    sim.useStore(backup);

    expect((await sim.run("rollback")).error.code).toBe("foreign-volume");
    expect(await sim.run("adopt")).toMatchObject({ volume: { id: "vol3" } });
    expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", volume: { id: "vol3" } });
  });

  test("brings back a volume that was deleted, together with its machine", async () => {
    const sim = await running(["v1", "v2"]);
    STRIKES["the live machine vanishes"](sim);
    sim.cloud.volumes.clear();

    const refused = await sim.run("deploy", "v3");
    await restore(sim, "snap2");

    expect(refused.error.code).toBe("volume-gone");
    expect((await sim.run("deploy", "v3")).outcome).toBe("deployed");
  });
});
