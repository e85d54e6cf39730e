import { CHECKS, FAST, source } from "../support/config-text.js";
import { addressPort, createProject } from "../support/project.js";

test("status --all and canary --all cover every environment, and exit as the worst does", async () => {
  const idlePort = await addressPort();
  const config = ({ port }) => `import { defineConfig, local } from "cutover";
    const on = (port) => ({ platform: local({ port, command: ["node", "app.mjs"] }) });
    export default defineConfig({
      app: "shop",
      defaults: ${source({ ...FAST, checks: CHECKS })},
      environments: { idle: on(${idlePort}), production: on(${port}) },
    });`;
  const project = await createProject({ config, env: { CUTOVER_ENV: "production" } });
  await project.expectOutcome("deployed", ["deploy", "v8", "--order", "8"]);
  const older = await project.run(["deploy", "v7", "--order", "7"]);
  expect([older.code, older.result.outcome]).toEqual([0, "superseded"]);

  expect(await project.expectOutcome("ok", ["status", "--all"])).toMatchObject({
    app: "shop",
    environment: null,
    environments: [
      { environment: "idle", live: null },
      { environment: "production", live: { version: "v8" } },
    ],
  });

  project.setFault("v8", "unhealthy");
  const { code, stdout } = await project.run(["canary", "--all", "--metrics-file", "all.prom"], { json: false });
  expect(code).toBe(6);
  expect(stdout).toMatch(/shop\/idle: [^]*shop\/production: needs attention[^]*the database is gone[^]*-e production/);
  expect(project.read("all.prom").match(/^(# TYPE )?cutover_outcome_info\W+\w+(="shop",environment="\w+")?/gm)).toEqual(
    [
      "# TYPE cutover_outcome_info gauge",
      'cutover_outcome_info{app="shop",environment="idle"',
      'cutover_outcome_info{app="shop",environment="production"',
    ],
  );

  expect((await project.expectOutcome("invalid", ["status", "--all", "-e", "idle"])).error.message).toMatch(/--all/);
});
