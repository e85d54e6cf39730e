// Adding a volume to a live app, and changing it.
import { STRIKES } from "../simulation/mishaps.js";
import { PATHS } from "../simulation/world/data.js";
import { service } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";
import { edit, expectServing, logged, running } from "./with-volume.js";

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

  test("a volume that the cloud refuses to make binds neither the next deploy nor `destroy`", async () => {
    const sim = await without();
    edit(sim, { sizeGb: 10_000 });
    sim.failing.add("create volume");

    const refused = await sim.run("deploy", "v2");
    await sim.run("deploy", "v2", { fault: { kind: "kill", at: /^after record volume-known/ } });
    const destroyed = await sim.run("destroy", undefined, { yes: true, deleteData: true });
    sim.failing.clear();
    await sim.run("deploy", "v2", { fault: { kind: "kill", at: /^after record volume-known/ } });
    edit(sim, { sizeGb: 10 });

    expect([refused.error.code, refused.volume, destroyed.outcome]).toEqual(["cloud-failed", null, "destroyed"]);
    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", volume: { sizeGb: 10 } });
  });

  test("`destroy` is refused while the data has yet to reach the volume", async () => {
    const sim = await without();
    edit(sim, {});
    await sim.run("deploy", "picky");

    const { error } = await sim.run("destroy", undefined, { yes: true });

    expect([error.code, sim.cloud.serving()]).toEqual(["volume-refused", "v1"]);
    expect((await sim.run("destroy", undefined, { yes: true, deleteData: true })).outcome).toBe("destroyed");
  });

  test("`adopt` says so if the live machine has files that are newer than the volume's", async () => {
    const sim = await without();
    edit(sim, {});
    await sim.run("deploy", "picky");
    sim.loseStore();

    expect((await sim.run("adopt")).warnings.join()).toContain("If it has newer files at /data");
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
