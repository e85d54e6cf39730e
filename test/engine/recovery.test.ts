import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { identifyProcess, sendSignal } from "../../src/system/processes.js";
import { packageRoot } from "../../src/system/paths.js";
import { pluginScript } from "../support/plugins/shim.js";
import { until } from "../support/until.js";
import { call, createRig, limits } from "./rig.js";

const PROGRAMS = {
  one: `() => { new Thing("a"); }`,
  changed: `() => { new Thing("a", "changed"); }`,
  two: `() => { new Thing("a"); new Thing("b"); }`,
  spins: `() => { console.log("spinning"); for (;;); }`,
};

/** Makes an operation of the plugin hang. The result waits until it does, and gives the plugin's pid. */
function hang({ project }, fault) {
  project.write(`${fault}.hang`, "");
  return {
    reached: () => until(`${fault} hangs`, () => Number(project.read(`${fault}.pid`))),
    release: () => [".hang", ".pid"].forEach((end) => rmSync(project.path(fault + end))),
  };
}

function startOwner({ project, scope }, program) {
  const settings = {
    ...{ app: "shop", environment: "test", configFile: project.path("orchestrator.config.ts"), scope },
    backendUrl: pathToFileURL(project.path(".cutover/shop/test/pulumi")).href,
    plugins: { things: pluginScript("things") },
  };
  const jiti = join(packageRoot(), "node_modules/jiti/lib/jiti-cli.mjs");
  const script = join(packageRoot(), "test/engine/owner.script.ts");
  return project.spawn([process.execPath, jiti, script, JSON.stringify(settings), JSON.stringify(call(program))]);
}

/** As Pulumi 3.252 and later leave them. */
const WITH_LOGS = { pulumi: `mkdir -p ~/.pulumi/logs; touch ~/.pulumi/logs/pulumi-20260701T120000-$$-"$1".log` };
const clearLogs = ({ project }) => readdirSync(join(project.env.HOME, ".pulumi/logs"));

const scratchFolders = ({ project }) => readdirSync(project.env.TMPDIR).filter((name) => name.startsWith("cutover-"));

test("when its parent is killed, the worker ends the CLI and the plugins, even from inside an endless loop", async () => {
  const rig = await createRig(PROGRAMS, WITH_LOGS);
  const fault = hang(rig, "create-a");
  const creating = startOwner(rig, "one");
  await fault.reached();
  expect(clearLogs(rig)).toEqual([expect.stringMatching(/-up\.log$/)]);
  creating.killGroup();
  await until("nothing is left", () => rig.project.processes().length === 0);
  expect([scratchFolders(rig), clearLogs(rig)]).toEqual([[], []]);

  const spinning = startOwner(rig, "spins");
  await spinning.waitFor("spinning");
  spinning.kill();
  await until("nothing is left", () => rig.project.processes().length === 0);
  expect(scratchFolders(rig)).toEqual([]);

  fault.release();
  await rig.engine.claim(2);
  await rig.engine.destroy("web", limits);
  expect(rig.project.stacks()).toEqual([]);
});

test("a new owner ends what an earlier one left running, and goes back on its half-done update", async () => {
  const rig = await createRig(PROGRAMS, WITH_LOGS);
  const { project, engine, up } = rig;
  await up("web", "one", { fresh: true });
  await engine.close();

  // It would leave no record that the update had begun.
  Object.assign(project.env, { PULUMI_SKIP_CHECKPOINTS: "true", PULUMI_EXPERIMENTAL: "true" });
  const fault = hang(rig, "update-a");
  const owner = startOwner(rig, "changed");
  const plugin = await fault.reached();
  sendSignal(owner.pid, "SIGSTOP");
  expect(project.read("things/a")).toBe('"changed"');

  await expect(up("web", "one")).rejects.toMatchObject({ code: "stack-locked" });
  await rig.open({ scope: "another store" }).engine.claim(9);
  await rig.open().engine.claim(1);
  expect(identifyProcess(plugin)).not.toBeNull();
  await engine.close();

  await engine.claim(2);
  expect(project.processes()).toEqual([owner.pid]);
  owner.kill();
  await owner.finished;
  fault.release();
  expect(scratchFolders(rig)).toHaveLength(1);
  await up("web", "one");
  expect(project.read("things/a")).toBe('"plain"');
  await engine.close();
  expect([scratchFolders(rig), clearLogs(rig)]).toEqual([[], []]);
});

test("an abort ends a hanging operation and its plugin, a claim spares work that has none, and a destroy is finished later", async () => {
  const rig = await createRig(PROGRAMS, WITH_LOGS);
  await rig.up("web", "two", { fresh: true });
  const fault = hang(rig, "delete-a");
  const controller = new AbortController();
  const destroying = rig.engine.destroy("web", { ...limits, signal: controller.signal }).catch((error) => error);
  const queued = rig.engine.outputs("web", { ...limits, signal: controller.signal }).catch((error) => error);
  const plugin = await fault.reached();
  const next = rig.open();
  await next.engine.claim(7);
  expect(identifyProcess(plugin)).not.toBeNull();

  const reason = new Error("stop");
  controller.abort(reason);
  expect(await destroying).toBe(reason);
  expect(await queued).toBe(reason);
  expect([rig.project.processes(), clearLogs(rig)]).toEqual([[], []]);

  fault.release();
  rmSync(rig.project.path("things/a"));
  await next.engine.destroy("web", limits);
  expect([rig.things(), rig.project.stacks()]).toEqual([[], []]);
});

test("half-written locks and sidecars, and a resource that has gone, are repaired only under a claim", async () => {
  const rig = await createRig(PROGRAMS);
  const { project, engine, up } = rig;
  const lock = rig.state("locks/organization/shop/web/0b0e1a5c.json");
  project.write(lock, "");
  await expect(up("web", "one", { fresh: true })).rejects.toMatchObject({ code: "engine-failed" });
  await engine.claim(1);
  await up("web", "one", { fresh: true });

  for (const file of [lock, `${lock}.attrs`, rig.state("stacks/shop/web.json.attrs"), rig.state("meta.yaml.attrs")]) {
    project.write(file, "");
  }
  rmSync(project.path("things/a"));
  await up("web", "changed");
  expect(project.read("things/a")).toBe('"changed"');

  project.write("delete-a.fail", "still in use");
  await expect(engine.destroy("web", limits)).rejects.toThrow(
    "Pulumi could not destroy the stack web: things:index:Thing (a): still in use",
  );
  expect(project.stacks()).toEqual(["web"]);
});
