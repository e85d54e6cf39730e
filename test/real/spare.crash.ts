// Real kills while a spare is made and while it is taken, spares that break, and a fleet of them.
import { storeOf } from "../crash/store.js";
import { until } from "../support/until.js";
import { useBed } from "./bed/use-bed.js";
import { drillsOn } from "./drills.js";
import { buildAt, IMAGE, openShop, workersAreOn } from "./shop.js";
import { expectBareSpare } from "./spare.js";

describe("on DigitalOcean", () => {
  const bed = useBed("digitalocean");

  test("`prepare` and the runs that take its spare are killed in each step, and leak nothing", async () => {
    const { project, deploy } = await openShop(bed, {}, { environment: { switchDeadline: "5s" } });
    const drill = drillsOn(bed, project);
    await deploy("v1");
    for (const version of ["v2", "v3"]) await bed.registry.push(`${IMAGE}:${version}`);

    const first = await drill(
      ["prepare"],
      [
        ["before the spare's stack", /"spare-intended"/],
        ["while the spare is created", /"stack-intended"/, 1500],
        ["before the first connection to the spare", /"stack-created"/],
        ["while the spare's host key changes", /"isInUse":false/, 60],
        ["while the spare pulls", /"isInUse":true/, 500],
      ],
      "ok",
      "v1",
    );
    await expectBareSpare(bed, first.spare);
    const second = await drill(
      ["deploy", "v2"],
      [
        ["before the spare is taken", /"started"/],
        ["as the spare is taken", /"spare-taken"/],
        ["during the pull on the spare", /"fence"/, 500],
        ["as the containers start on the spare", /"stage":"migrated"/, 100],
      ],
      "deployed",
      "v2",
    );
    expect(second.live.id).toBe(first.spare.id);

    // A deploy finishes the spare that a killed `prepare` has left.
    const third = await drill(["prepare"], [["once the spare exists", /"stack-created"/]], "deployed", "v3", [
      "deploy",
      "v3",
    ]);
    expect(third.live.id).toMatch(new RegExp(`^r${Number(/\d+/.exec(second.live.id)) + 1}-`));

    const { spare } = await project.expectOutcome("ok", ["prepare"]);
    const restored = await drill(
      ["rollback", "v1"],
      [["as a rollback takes the spare", /"spare-taken"/]],
      "restored",
      "v1",
    );
    expect(restored.live.id).toBe(spare.id);
    await project.expectOutcome("ok", ["prepare"]);
    await drill(["restart"], [["as a restart takes the spare", /"spare-taken"/, 50]], "deployed", "v1");
    expect((await bed.database.runs("migration")).map(({ build }) => build)).toEqual(["v1", "v2", "v3"]);
  }, 1_800_000);

  test("a spare that is silent or broken costs time but not the result, and one that lost its images pulls them", async () => {
    const { project, deploy } = await openShop(bed, { migrate: undefined });
    const prepare = async () => (await project.expectOutcome("ok", ["prepare"])).spare;

    const pruned = await prepare();
    await bed.guest(pruned.id).exec("docker system prune -af");
    expect((await deploy("v1")).live.id).toBe(pruned.id);

    const faults = {
      v2: "systemctl stop ssh.socket ssh.service",
      v3: "systemctl mask --now docker.socket docker.service",
    };
    for (const [version, fault] of Object.entries(faults)) {
      const spare = await prepare();
      await bed.guest(spare.id).exec(fault);
      const { live, leftovers } = await deploy(version);
      expect([live.id === spare.id, await buildAt(bed), leftovers, bed.guests().length]).toEqual([
        false,
        version,
        [],
        1,
      ]);
    }
  }, 900_000);
});

describe("on EC2", () => {
  const bed = useBed("ec2");

  test("a fleet's first deploy takes the spare from a `prepare` that is still running", async () => {
    const options = { count: 2, balancer: { deregistrationDelay: "2s" } };
    const { project } = await openShop(bed, {}, { options, environment: { spare: true } });
    await bed.registry.push(`${IMAGE}:v1`);
    const store = storeOf(project);

    const preparing = project.start(["prepare"]);
    await until(
      "the spare is being created",
      () => store.entriesAfter(0).some(({ type }) => type === "stack-intended"),
      120_000,
    );
    const { live, spare } = await project.expectOutcome("deployed", ["deploy", "v1"]);

    const { code, stdout, stderr } = await preparing.finished;
    expect([code, JSON.parse(stdout).outcome]).toEqual([0, "busy"]);
    expect(stderr).not.toContain("FAILED");
    expect([live.id.split("-")[0], spare.machines.length, bed.guests().length]).toEqual(["r1", 2, 4]);
    await workersAreOn(bed, live, live);
    await expectBareSpare(bed, spare);
    await project.expectOutcome("destroyed", ["destroy", "--yes"]);
    expect(await bed.cloud.inventory()).toEqual([]);
  }, 900_000);
});
