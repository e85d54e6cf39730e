import { readdirSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";
import { get } from "../support/load.js";
import { matrixTest } from "../support/matrix.js";
import { putOnPath } from "../support/plugins/shim.js";
import { createProject } from "../support/project.js";
import { until } from "../support/until.js";

test("a release is planned, staged and promoted, then rolled back by one switch while Pulumi is unusable", async () => {
  const note = (word) => ["sh", "-c", `echo ${word} >> log`];
  const project = await createProject({
    env: { PULUMI_CONFIG_PASSPHRASE: "the right passphrase" },
    environment: { keepBlue: "1h", hooks: { migrate: note("migrate"), afterSwitch: note("switched") } },
  });
  const creates = [expect.objectContaining({ operation: "create" })];
  const before = readdirSync(project.directory);
  expect((await project.expectOutcome("ok", ["plan", "v1"])).plan.stacks).toMatchObject([
    { name: "address", changes: creates },
    { name: "machine", changes: creates },
  ]);
  expect([readdirSync(project.directory), readdirSync(project.localDirectory)]).toEqual([before, []]);
  expect(project.processes()).toEqual([]);

  const blue = (await project.expectOutcome("deployed", ["deploy", "v1"])).live;
  const load = project.load({ clients: 1, pauseMs: 100 });
  const stacks = project.stacks();
  const { plan } = await project.expectOutcome("ok", ["plan", "v2"]);
  expect([plan.stacks, project.stacks()]).toEqual([[{ name: "machine", changes: creates, skipped: null }], stacks]);

  const env = { GITHUB_OUTPUT: project.path("outputs"), GITHUB_STEP_SUMMARY: project.path("summary") };
  const staging = await project.run(["deploy", "v2", "--no-promote"], { env });
  expect([staging.code, staging.result.outcome]).toEqual([0, "staged"]);
  const stagedUrl = /^staged-url=(.*)/m.exec(project.read("outputs"))[1];
  expect([(await get(stagedUrl)).version, await project.serving()]).toEqual(["v2", "v1"]);
  expect(project.read("summary")).toContain(stagedUrl);
  expect(await project.expectOutcome("ok", ["status"])).toMatchObject({ lock: null, staged: { version: "v2" } });

  await project.expectOutcome("ok", ["lock", "acquire", "-m", "the sale is on"]);
  const frozen = await project.run(["promote"]);
  expect([frozen.code, frozen.result.error.message]).toEqual([5, expect.stringContaining("the sale is on")]);
  await project.expectOutcome("ok", ["lock", "release"]);
  expect((await project.expectOutcome("deployed", ["promote", "v2"])).standby.id).toBe(blue.id);
  await load.sees("v2");
  const shown = await project.run(["pulumi", "standby", "--", "stack", "output", "--json"], { json: false });
  expect(shown.result.machines).toMatchObject([{ id: blue.machines[0].id }]);

  project.write("log", "");
  const real = join(packageRoot(), ".tools/pulumi/bin/pulumi");
  putOnPath(project, "pulumi", `echo pulumi >> "${project.path("log")}"\nexec "${real}" "$@"`);
  const address = stacks.find((name) => name.endsWith("address"));
  project.write(`.cutover/shop/test/pulumi/.pulumi/stacks/shop/${address}.json`, "{ damaged");
  project.env.PULUMI_CONFIG_PASSPHRASE = "a wrong passphrase";
  const { rollback } = await project.expectOutcome("ok", ["rollback", "--dry-run"]);
  expect(rollback).toEqual({ version: "v1", method: "standby" });
  expect((await project.expectOutcome("restored", ["rollback"])).live.id).toBe(blue.id);
  expect(project.read("log").split("\n")[0]).toBe("switched");
  expect(project.read("log")).not.toContain("migrate");
  expect(await project.serving()).toBe("v1");
  await project.expectOutcome("unchanged", ["rollback"]);
  expect((await load.stop()).failures).toEqual([]);

  const { runs } = await project.expectOutcome("ok", ["history"]);
  expect(runs.map(({ command, outcome }) => `${command}: ${outcome}`).reverse()).toEqual([
    ...["deploy: deployed", "deploy: staged", "lock acquire: ok", "lock release: ok", "promote: deployed"],
    ...["pulumi standby: ok", "rollback: restored"],
  ]);
  expect(runs[0].steps.map(({ name }) => name)).not.toContain("create");
});

matrixTest(
  "abort discards a staged release and stops a live run, and rollback undoes a run killed after its switch",
  async () => {
    const project = await createProject();
    const blue = (await project.expectOutcome("deployed", ["deploy", "v1"])).live;
    project.configure({ environment: { watch: "10m", interval: "200ms" } });
    const expectBlueAlone = async () =>
      expect([await project.serving(), project.machines().map(({ release }) => release)]).toEqual(["v1", [blue.id]]);
    const switchTo = async (version) => {
      const running = project.start(["deploy", version]);
      await until(`${version} has the address`, async () => (await project.serving()) === version);
      return running;
    };

    await project.expectOutcome("staged", ["deploy", "v2", "--no-promote"]);
    await project.expectOutcome("aborted", ["abort"]);
    await expectBlueAlone();

    const aborted = await switchTo("v3");
    await project.expectOutcome("busy", ["canary"]);
    await project.expectOutcome("aborted", ["abort"]);
    expect(await aborted.finished).toMatchObject({ code: 4, result: { outcome: "rolled-back" } });
    await expectBlueAlone();

    const killed = await switchTo("v4");
    killed.killGroup();
    await killed.finished;
    await project.expectOutcome("restored", ["rollback"]);
    await expectBlueAlone();
  },
);

test("a canary goes back only to a standby that it can reach", async () => {
  const project = await createProject({ environment: { keepBlue: "1h", endpoint: { host: "localhost" } } });
  await project.expectOutcome("deployed", ["deploy", "v1"]);
  await project.expectOutcome("deployed", ["deploy", "v2"]);
  const canary = ["canary", "--rollback", "--metrics-file", "shop.prom"];
  const health = () => /^cutover_healthy\{.*\} (\d)$/m.exec(project.read("shop.prom"))[1];

  await project.expectOutcome("healthy", [...canary, "--via-dns"]);
  expect(health()).toBe("1");

  // To the canary, this is what its own network being down looks like.
  for (const version of ["v1", "v2"]) project.setFault(version, "unhealthy");
  expect(await project.run(canary)).toMatchObject({ code: 6, result: { serving: { version: "v2" } } });
  expect([health(), await project.serving()]).toEqual(["0", "v2"]);

  project.setFault("v1");
  expect(await project.run(canary)).toMatchObject({ code: 4, result: { live: { version: "v1" } } });
  expect(await project.serving()).toBe("v1");
});

matrixTest("a standby that is gone is rebuilt", async () => {
  const project = await createProject({ environment: { keepBlue: "1h" } });
  await project.expectOutcome("deployed", ["deploy", "v1"]);
  const { standby } = await project.expectOutcome("deployed", ["deploy", "v2"]);
  process.kill(project.machines().find(({ release }) => release === standby.id).pid, "SIGKILL");
  const load = project.load({ clients: 1, pauseMs: 100 });
  const { live } = await project.expectOutcome("restored", ["rollback"]);
  expect([live.version, await project.serving()]).toEqual(["v1", "v1"]);
  expect(live.id).not.toBe(standby.id);
  expect((await load.stop()).failures).toEqual([]);
});
