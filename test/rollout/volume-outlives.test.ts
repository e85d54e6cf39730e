// The volume and its data are still there after `destroy` and after a lost store.
import { service, withVolume } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";
import { edit, expectServing, logged, running } from "./with-volume.js";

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

  test("a lost store and a config with another path: no release starts on an empty folder, and the right path is taken", async () => {
    const sim = await running();
    sim.loseStore();
    edit(sim, { paths: ["/files"] });
    await sim.run("adopt");

    const { error } = await sim.run("deploy", "v2");
    edit(sim, { paths: ["/data"] });
    await sim.run("deploy", "v2");

    expect(error.code).toBe("volume-refused");
    expect([sim.cloud.serving(), sim.data.acknowledged["/data"].volume]).toEqual(["v2", "vol1"]);
  });

  test("a backup of the store from before it: no rollback goes to a release without the data", async () => {
    const sim = await new Simulation({ config: { ...service(), keepBlueMs: 3_600_000 } }).deployed("v1", "v2");
    const backup = sim.copyStore({ stacks: false });
    sim.hasVolumes = true;
    edit(sim, {});
    await sim.run("deploy", "fragile");
    sim.useStore(backup);

    const refused = await sim.run("rollback", "v1");
    await sim.run("adopt");
    const restored = await sim.run("rollback", "v1");

    expect([refused.error?.code, restored.outcome]).toEqual(["foreign-volume", "restored"]);
    expectServing(sim, "v1");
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

  test("itself, in its snapshots: after a lost store too, no release starts empty, and one can be restored", async () => {
    const sim = await running(["v1", "v2"]);
    await sim.run("destroy", undefined, { yes: true });
    sim.cloud.volumes.clear();
    sim.loseStore();

    const refusals = [await sim.run("deploy", "v3"), await sim.run("adopt"), await sim.run("deploy", "v3")];
    const restored = await sim.run("snapshot", "restore snap2", { yes: true });
    await sim.deployed("v3");

    expect(refusals.map(({ error }) => error?.code)).toEqual(["foreign-volume", undefined, "volume-gone"]);
    expect([restored.outcome, sim.disks.all()]).toMatchObject(["restored", [{ source: "snap2" }]]);
    expectServing(sim, "v3");
  });
});
