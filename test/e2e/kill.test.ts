// A few kills of real commands. `npm run test:crash` has the full set.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { jest } from "@jest/globals";
import { sendSignal } from "../../src/system/processes.js";
import { findLeaks } from "../crash/audit.js";
import { afterRecord, afterRecords, freezeStrays, inside, runAndKill, watchOperations, when } from "../crash/kill.js";
import { useDrill } from "../crash/series.js";
import { cloudSite, localSite } from "../crash/sites.js";
import { storeOf } from "../crash/store.js";
import { startDigitalOcean } from "../support/digitalocean/start.js";
import { matrixTest } from "../support/matrix.js";
import { until } from "../support/until.js";

// A test here runs up to a dozen commands.
jest.setTimeout(600_000);

const programOf = (pid: number) => spawnSync("ps", ["-o", "comm=", "-p", String(pid)], { encoding: "utf8" }).stdout;

describe("on the local platform", () => {
  const current = useDrill(localSite);

  matrixTest("a deploy whose runner dies while it destroys blue is finished by the same command", async () => {
    const drill = current();
    const destroying = inside(drill.site.project, "destroy", 0);
    expect(await drill.strike(drill.good(), "inside destroy", destroying, "runner")).toMatchObject({ killed: true });
  });

  matrixTest("a broken green whose checks were cut off is checked again, and rejected", async () => {
    const drill = current();
    const { project } = drill.site;
    const store = storeOf(project);
    project.setFault("broken", "hangs");
    const cutOff = await runAndKill(project, ["deploy", "broken"], afterRecord(project, "stack-created"), "group");
    expect([cutOff.killed, project.machines().length]).toEqual([true, 2]);

    project.setFault("broken", "unhealthy");
    const before = store.lastSeq();
    const result = await project.expectOutcome("rejected", ["deploy", "broken"]);

    expect(result.error.message).toContain("500");
    expect(store.typesAfter(before).filter((type) => ["green-intended", "move-sent"].includes(type))).toEqual([]);
    expect([await project.serving(), await findLeaks(drill.site, result)]).toEqual([drill.roles.live, []]);
  });

  test("an engine that outlives its killed parent is ended before the next command starts its own", async () => {
    const drill = current();
    const { project } = drill.site;
    let frozen: number[] = [];
    let engines: number[] = [];
    let survivors: number[] | undefined;
    const stopWatching = watchOperations(project, {
      began() {
        if (frozen.length > 0) {
          survivors ??= project.processes().filter((pid) => engines.includes(pid));
          for (const pid of frozen) sendSignal(pid, "SIGCONT");
        } else {
          // Frozen, the worker cannot notice that its parent has gone, and so cannot end Pulumi itself.
          frozen = freezeStrays(project);
          engines = frozen.filter((pid) => /\bpulumi\b/.test(programOf(pid)));
        }
      },
    });
    const isFrozen = when(() => frozen.length > 0);
    await drill.strike(drill.good(), "inside create", isFrozen, "parent").finally(stopWatching);

    expect(engines).not.toEqual([]);
    expect(survivors).toEqual([]);
  });

  matrixTest(
    "ten interrupted deploys in a row never have more than one spare machine, and the next leaves none",
    async () => {
      const drill = current();
      const { project } = drill.site;
      const load = project.load();
      const counts = [];
      for (const instant of [1, 2, 3, "stack-created", 1, 2, "stack-created", 1, 2, 3]) {
        const trigger = typeof instant === "string" ? afterRecord(project, instant) : afterRecords(project, instant);
        const version = drill.newVersion("-hangs");
        expect(await runAndKill(project, ["deploy", version], trigger, "group")).toMatchObject({ killed: true });
        counts.push(project.machines().length);
      }
      expect(Math.max(...counts)).toBe(2);

      const job = drill.good();
      await drill.perform(job);
      expect(await findLeaks(drill.site, await project.expectOutcome("ok", ["status"]))).toEqual([]);
      expect([project.machines().length, (await load.stop()).failures]).toEqual([1, []]);
    },
  );

  matrixTest("of two deploys that start together one runs and the other names it, and --lock-wait queues", async () => {
    const drill = current();
    const { project } = drill.site;
    const waits = 'until [ -e go ]; do sleep 0.1; done; echo "$CUTOVER_VERSION" >> created';
    drill.site.configure({ hooks: { beforeCreate: ["sh", "-c", waits] } });
    const rivals = [project.start(["deploy", "next"]), project.start(["deploy", "next"])];

    const refused = await Promise.race(rivals.map(({ finished }) => finished));
    const owner = rivals.find((rival) => rival.isRunning())!;
    expect(refused).toMatchObject({ code: 5, result: { outcome: "locked" } });
    expect(refused.result.error.message).toContain(`(pid ${owner.pid}) has been running \`deploy next\``);

    const queued = project.start(["deploy", "next", "--lock-wait", "4m"]);
    await queued.waitFor("The lock is held by");
    const leases = new Set();
    const lease = () => readFileSync(storeOf(project).path("lease.json"), "utf8");
    await until("it has sat through heartbeats that would turn another away", () => leases.add(lease()).size > 2);
    project.write("go", "");
    const outcomes = await Promise.all([owner, queued].map(async ({ finished }) => (await finished).result.outcome));
    expect([outcomes, project.read("created")]).toEqual([["deployed", "unchanged"], "next\n"]);
    expect([await project.serving(), project.machines().length]).toEqual(["next", 1]);
  });
});

describe("on a stand-in cloud", () => {
  let cloud: Awaited<ReturnType<typeof startDigitalOcean>>;
  const current = useDrill(async () => cloudSite((cloud = await startDigitalOcean())));
  const versions = () => cloud.machines().map(({ version }) => version);
  afterAll(() => cloud.stop());

  test("a machine that the cloud built and Pulumi never recorded is found by its tag", async () => {
    const drill = current();
    cloud.inject("create", "held-reply");
    const built = when(() => cloud.machines().length === 2);
    expect(await drill.strike(drill.good(), "inside create", built, "runner")).toMatchObject({ operation: "create" });
    expect(versions()).toEqual([drill.roles.live]);
  });

  matrixTest("a machine that shows up after the next run has ended is reported, and pruned", async () => {
    const drill = current();
    const { project } = drill.site;
    const create = cloud.inject("create", "hang");
    const sent = when(() => create.hits);
    await drill.strike(drill.good(), "inside create", sent, "parent");
    await create.release();
    const [live, late] = cloud.machines();

    expect((await project.run(["canary"])).result.leftovers).toMatchObject([{ kind: "machine", id: late.id }]);
    expect((await project.expectOutcome("ok", ["prune"])).pruned).toMatchObject([{ id: late.id }]);
    expect(drill.site.machines()).toEqual([live.id]);
  });

  matrixTest(
    "a move that lands after its sender was killed is waited for, and undone before green is destroyed",
    async () => {
      const drill = current();
      const { project } = drill.site;
      const store = storeOf(project);
      drill.site.configure({ switchDeadline: "3m" });
      const move = cloud.inject("move", "hang");
      const sent = when(() => move.hits);
      await runAndKill(project, ["deploy", "unwanted"], sent, "parent");

      const before = store.lastSeq();
      const abort = project.start(["abort"]);
      await until("the run is being unwound", () => store.lastSeq() > before + 1);
      const reads = cloud.calls("holder").length;
      await until(
        "the holder was read twice more",
        () => cloud.calls("holder").length > reads + 1 || !abort.isRunning(),
      );
      expect(versions()).toEqual([drill.roles.live, "unwanted"]);
      const [blue, green] = cloud.machines();
      await move.release();

      const { result } = await abort.finished;
      expect(result).toMatchObject({ outcome: "aborted", leftovers: [] });
      expect(cloud.addresses()).toMatchObject([{ previousHolder: green.id, holder: blue.id }]);
      expect(await findLeaks(drill.site, result)).toEqual([]);
    },
  );
});
