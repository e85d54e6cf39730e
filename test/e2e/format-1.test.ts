// test/fixtures/format-1 is a store as the first release wrote it: v1, an irreversible v2, a freeze that was lifted, and a
// deploy of v3 that was interrupted in its watch. Only Pulumi's history and source positions were removed. It never changes.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";
import { createProject } from "../support/project.js";

/** The journal has recorded it. Nothing here listens on it, since the machines and the forwarder are long gone. */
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
