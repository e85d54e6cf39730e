// Each earlier release's own CLI, built from git, and today's on the same environment.
import { cpSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describeEachCloud, useCloud } from "../support/clouds/each-cloud.js";
import { configText } from "../support/config-text.js";
import { createCustomProject } from "../support/kubernetes/project.js";
import { get } from "../support/load.js";
import { IS_FULL_MATRIX } from "../support/matrix.js";
import { createProject, filesUnder, type Project } from "../support/project.js";
import { scratchFolder } from "../support/scratch.js";
import { buildReleased, FIRST_RELEASE, SECOND_RELEASE, withReleases } from "./released.js";

/** It says so, and then waits for as long as the file "hold" exists. */
const HOLDING_HOOK = ["sh", "-c", "echo holding; while [ -e hold ]; do sleep 0.1; done"];

let released: string;

const startOld = (project: Project, ...args: string[]) =>
  project.spawn([process.execPath, join(released, "dist/cutover.js"), ...args, "--json"]);

async function deployedBy(run: ReturnType<typeof startOld>) {
  const { result, stderr } = await run.finished;
  if (result?.outcome !== "deployed") throw new Error(`The deploy failed:\n${stderr}`);
  return result;
}

async function expectUnchanged(project: Project, { live, url }) {
  const stacks = project.stacks();
  expect(await project.expectOutcome("unchanged", ["deploy", "v1"])).toMatchObject({ live, url, warnings: [] });
  expect([(await get(url)).version, project.stacks()]).toEqual(["v1", stacks]);
}

/** Today's code keeps the old one's release, then replaces it, and in the end removes what either made. */
async function expectUpgrade(project: Project, versions: () => string[]) {
  const old = await deployedBy(startOld(project, "deploy", "v1"));
  await expectUnchanged(project, old);

  expect(await project.expectOutcome("deployed", ["deploy", "v2"])).toMatchObject({ url: old.url, leftovers: [] });
  expect([(await get(old.url)).version, versions()]).toEqual(["v2", ["v2"]]);
  await project.expectOutcome("destroyed", ["destroy", "--yes"]);
  expect([versions(), project.stacks()]).toEqual([[], []]);
}

function declareTests(commit: string) {
  beforeAll(() => buildReleased((released = scratchFolder()), commit));

  test("an old and a new runner exclude each other, the live version stays unchanged, and the old one then stops", async () => {
    const project = await createProject({ environment: { hooks: { beforeCreate: HOLDING_HOOK } } });
    const stored = () =>
      filesUnder(project.path(".cutover")).flatMap((file) =>
        file.endsWith("lease.json") ? [] : readFileSync(file, "utf8"),
      );
    async function held(start: () => ReturnType<typeof startOld>) {
      project.write("hold", "");
      const run = start();
      await run.waitFor("holding");
      return run;
    }
    const lockedBy = ({ pid }) => ({
      code: 5,
      result: { outcome: "locked", error: { message: expect.stringContaining(`(pid ${pid})`) } },
    });
    const tooNew = { code: 1, result: { error: { code: "newer-format" } } };

    const oldRun = await held(() => startOld(project, "deploy", "v1"));
    expect(await project.run(["deploy", "v2", "--lock-wait", "1s"])).toMatchObject(lockedBy(oldRun));
    rmSync(project.path("hold"));
    const old = await deployedBy(oldRun);

    // Neither that wait in the queue nor a command without the lock has shut the old runner out.
    await Promise.all([project.expectOutcome("healthy", ["canary"]), project.expectOutcome("ok", ["plan", "v2"])]);
    expect(await startOld(project, "deploy", "v1").finished).toMatchObject({ result: { outcome: "unchanged" } });

    cpSync(project.path(".cutover"), project.path("before"), { recursive: true });
    await expectUnchanged(project, old);

    const newRun = await held(() => project.start(["deploy", "v2"]));
    expect(await startOld(project, "deploy", "v3").finished).toMatchObject(tooNew);
    // Until a new runner has written its first record, only its lease keeps an old one out.
    const lease = (store: string) => project.path(`${store}/shop/test/lease.json`);
    rmSync(lease("before"));
    symlinkSync(lease(".cutover"), lease("before"));
    project.write("before.config.ts", configText(project.port, { top: { state: "before" } }));
    const early = startOld(project, "deploy", "v3", "--config", "before.config.ts");
    expect(await early.finished).toMatchObject(lockedBy(newRun));
    rmSync(project.path("hold"));
    expect(await deployedBy(newRun)).toMatchObject({ leftovers: [] });

    const before = stored();
    for (const args of [["status"], ["rollback"], ["destroy", "--yes"]])
      expect(await startOld(project, ...args).finished).toMatchObject(tooNew);
    expect([stored(), await project.serving(), project.machines().length]).toEqual([before, "v2", 1]);

    // Only the second release sealed the inputs that a machine ran on, and has a forwarder that counts requests.
    const lacks = ["today's config", "could not be counted"].map((text) => expect.stringContaining(text));
    expect(await project.expectOutcome("restored", ["rollback"])).toMatchObject({
      live: { version: "v1" },
      warnings: commit === FIRST_RELEASE ? lacks : [],
    });
  });

  // library.test.ts has what makes a deploy unchanged on each platform.
  if (!IS_FULL_MATRIX) return;

  describeEachCloud("after an upgrade", (start) => {
    const cloud = useCloud(start);

    test("the live version is unchanged, and the next one replaces it", async () => {
      const project = await createProject({ config: cloud.config(), env: cloud.env });
      await expectUpgrade(project, () => cloud.machines().map(({ version }) => version));
      expect(await cloud.inventory()).toEqual([]);
    });
  });

  test("on a custom platform of that time, the live version is unchanged, and the next one replaces it", async () => {
    const { project, cluster } = await createCustomProject({}, released);
    await expectUpgrade(project, () => cluster.versions());
    expect(cluster.list()).toEqual([]);
  });
}

withReleases(() => describe.each([FIRST_RELEASE, SECOND_RELEASE])("from %s", declareTests));
