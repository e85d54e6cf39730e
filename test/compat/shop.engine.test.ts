// Stores that the real CLI and engine of each earlier release wrote, on the local platform. Only Pulumi's history and source
// positions were removed. The machines and the forwarder are long gone.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";
import { createProject } from "../support/project.js";
import { SHOP_PASSPHRASE, SHOP_PORT, shopConfig } from "./shop.js";

/** The journal in format 1 has recorded it. Nothing here listens on it. */
const PORT = 18471;

const CONFIG = `import { defineConfig, local } from "cutover";
export default defineConfig({
  app: "shop",
  environments: {
    production: {
      platform: local({ port: ${PORT}, command: ["node", "app.mjs"] }),
      checks: [{ path: "/version", version: { json: "version" } }],
    },
  },
});`;

// It has v1, an irreversible v2, a freeze that was lifted, and a deploy of v3 that was interrupted in its watch.
test("a store in format 1 opens whole: its state, its history, its unfinished run and its stacks", async () => {
  const project = await createProject({ config: CONFIG, env: { PULUMI_CONFIG_PASSPHRASE: "format-1-fixture" } });
  cpSync(join(packageRoot(), "test/fixtures/format-1"), project.path(".cutover"), { recursive: true });

  expect((await project.run(["status"])).result).toMatchObject({
    live: { version: "v2", proven: true, irreversible: true, stacks: ["production-4413c51a-r2-2eddfd"] },
    standby: { version: "v1" },
    interrupted: { command: "deploy", version: "v3", phase: expect.stringContaining("watching") },
    lock: null,
    error: { code: "unassigned" },
  });

  const { runs } = await project.expectOutcome("ok", ["history"]);
  expect(runs.map(({ command, version, outcome }) => [command, version, outcome])).toEqual([
    ["deploy", "v3", null],
    ["lock release", null, "ok"],
    ["lock acquire", null, "ok"],
    ["deploy", "v2", "deployed"],
    ["deploy", "v1", "deployed"],
  ]);

  expect(project.stacks()).toHaveLength(4);
  expect(await project.expectOutcome("destroyed", ["destroy", "--yes"])).toMatchObject({ leftovers: [] });
  expect(project.stacks()).toEqual([]);
});

// It has v1, then v2 with v1 as its standby, and a deploy of v3 that was interrupted in its watch.
test("a store in format 2 opens whole, and a rollback rebuilds a release from its sealed inputs and checks", async () => {
  const env = { PULUMI_CONFIG_PASSPHRASE: SHOP_PASSPHRASE };
  const project = await createProject({ config: shopConfig("v3"), port: SHOP_PORT, env });
  cpSync(join(packageRoot(), "test/fixtures/format-2/shop"), project.path(".cutover/shop"), { recursive: true });

  expect((await project.run(["status"])).result).toMatchObject({
    live: { version: "v2", proven: true },
    standby: { version: "v1" },
    interrupted: { command: "deploy", version: "v3", phase: expect.stringContaining("watching") },
    error: { code: "unassigned" },
  });
  expect(project.stacks()).toHaveLength(4);

  // The interrupted deploy cannot go back to v2, whose machine is gone. So it needs attention, and its release is kept.
  expect(await project.expectOutcome("restored", ["rollback", "v1"])).toMatchObject({
    live: { version: "v1" },
    warnings: [],
    leftovers: [{ version: "v3" }],
  });
  expect((await (await fetch(`${project.url}/env`)).json()).env).toMatchObject({
    GREETING: "hello from v1",
    TOKEN: "the-token-of-v1",
  });
  const { rollback } = await project.expectOutcome("ok", ["rollback", "v2", "--dry-run"]);
  expect(rollback).toEqual({ version: "v2", method: "rebuild", inputs: "own" });

  const { runs } = await project.expectOutcome("ok", ["history"]);
  expect(runs.map(({ command, version, outcome }) => [command, version, outcome])).toEqual([
    ["rollback", "v1", "restored"],
    ["deploy", "v3", "attention"],
    ["deploy", "v2", "deployed"],
    ["deploy", "v1", "deployed"],
  ]);
  expect(await project.expectOutcome("destroyed", ["destroy", "--yes"])).toMatchObject({ leftovers: [] });
  expect([project.stacks(), project.machines()]).toEqual([[], []]);
});
