// Spares and `restart` on guests.
import { useBed } from "./bed/use-bed.js";
import { buildAt, IMAGE, openShop, workersAreOn } from "./shop.js";
import { expectBareSpare } from "./spare.js";

describe("on DigitalOcean", () => {
  const bed = useBed("digitalocean");

  test("a deploy, a restart and a rollback each take a spare, and build no machine", async () => {
    const { registry, database } = bed;
    const env = { REDIS_URL: undefined };
    const { project, deploy, change } = await openShop(bed);
    const run = project.expectOutcome.bind(project);

    // The first spare is made before anything is live, on a machine with no Docker and a runner with no secret.
    bed.nextDisk.root = "bare";
    const first = await run("ok", ["prepare"], { env });
    bed.nextDisk.root = "docker";
    expect(first).toMatchObject({ spare: { version: null, ready: true }, live: null });
    expect(first.warnings).toEqual([expect.stringContaining("The state is on this machine alone")]);
    expect((await run("unchanged", ["prepare"], { env })).spare.id).toBe(first.spare.id);
    expect(await deploy("v1")).toMatchObject({ live: { id: first.spare.id, version: "v1" }, spare: null });

    change({}, { spare: true });
    const second = await run("ok", ["prepare"], { env });
    const images = await expectBareSpare(bed, second.spare);
    expect(images).toContain(IMAGE);
    const deployed = await deploy("v2");
    expect([deployed.live.id, deployed.spare.ready, bed.guests().length]).toEqual([second.spare.id, true, 2]);

    await registry.push(`${IMAGE}:v2`, { build: "other code" });
    change({ env: { REDIS_URL: database.url, GREETING: "hello" } }, { spare: true });
    const restarted = await run("deployed", ["restart"]);
    expect(restarted.live).toMatchObject({ id: deployed.spare.id, version: "v2" });
    expect([await buildAt(bed), JSON.parse((await bed.request("/env/GREETING")).body).value]).toEqual(["v2", "hello"]);

    change({});
    const restored = await run("restored", ["rollback", "v1"], { env });
    await workersAreOn(bed, restored.live);
    expect([restored.live.id, await buildAt(bed), bed.guests().length]).toEqual([restarted.spare.id, "v1", 1]);
    expect((await database.runs("migration")).map(({ build }) => build).sort()).toEqual(["v1", "v2"]);
    expect(await database.overlaps()).toEqual([]);
  });
});
