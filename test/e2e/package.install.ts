// What users install. `npm run test:package` runs it; `npm test` does not, because it needs the npm registry.
import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";
import { get } from "../support/load.js";
import { createProject } from "../support/project.js";

const INSTALL_TIMEOUT_MS = 15 * 60_000;
/** The lowest version of the peer range. */
const SDK_VERSION = createRequire(import.meta.url)("@pulumi/pulumi/package.json").version;

/** With the developer's own home folder, which has npm's settings and cache. */
function npm(args: string[], cwd: string): string {
  return execFileSync("npm", [...args, "--loglevel=error"], {
    cwd,
    env: process.env,
    encoding: "utf8",
    timeout: INSTALL_TIMEOUT_MS,
  });
}

async function emptyProject() {
  const project = await createProject({
    config: null,
    files: { "package.json": '{ "name": "shop", "private": true }' },
  });
  // A dependency that the package forgot to declare must not be found in this repository.
  for (const path of [join(project.root, "node_modules"), project.path("app.mjs")]) rmSync(path);
  return project;
}

async function expectFirstDeployToWork(project, source: string) {
  const install = (...args) =>
    npm(["install", "--prefer-offline", "--no-audit", "--no-fund", ...args], project.directory);
  install("--save-exact", `@pulumi/pulumi@${SDK_VERSION}`);
  install(source);
  const sdkCopies = JSON.parse(npm(["query", '[name="@pulumi/pulumi"]'], project.directory));
  expect(sdkCopies.map(({ version }) => version)).toEqual([SDK_VERSION]);
  const cutover = (...args) => project.spawn([project.path("node_modules/.bin/cutover"), ...args, "--json"]).finished;

  expect(await cutover("init")).toMatchObject({ code: 0 });
  const config = project.read("orchestrator.config.ts");
  expect(config).toMatch(/port: \d+/);
  project.write("orchestrator.config.ts", config.replace(/port: \d+/, `port: ${project.port}`));

  expect(await cutover("deploy", "v1")).toMatchObject({ code: 0, result: { outcome: "deployed", url: project.url } });
  expect(await get(project.url)).toMatchObject({ status: 200, body: expect.stringContaining("v1") });

  const script = `const { openEnvironment } = await import("cutover");
    console.log(JSON.stringify(await (await openEnvironment()).status()));`;
  const library = await project.spawn(["node", "--input-type=module", "--eval", script]).finished;
  expect(library).toMatchObject({ code: 0, result: { live: { version: "v1" } } });

  const strictly = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "orchestrator.config.ts"];
  const types = ["--types", "node", "--typeRoots", join(packageRoot(), "node_modules/@types")];
  const tsc = await project.spawn([join(packageRoot(), "node_modules/.bin/tsc"), ...strictly, ...types]).finished;
  expect(tsc).toMatchObject({ code: 0, stdout: "" });

  expect(await cutover("destroy", "--yes")).toMatchObject({ code: 0, result: { outcome: "destroyed" } });
  expect(project.processes()).toEqual([]);
}

test(
  "the tarball holds only what users need, and deploys from a project that has only the Pulumi SDK",
  async () => {
    const project = await emptyProject();
    const [{ filename, files }] = JSON.parse(
      npm(["pack", "--json", "--foreground-scripts=false", "--pack-destination", project.root], packageRoot()),
    );
    const paths = files.map(({ path }) => path);

    expect(paths.filter((path) => !/^dist\/.*\.(c?js|d\.ts)$/.test(path)).sort()).toEqual([
      "LICENSE",
      "README.md",
      "dist/THIRD-PARTY-LICENSES.txt",
      "examples/iam/ec2-balancer.json",
      "examples/iam/ec2-volume.json",
      "examples/iam/ec2.json",
      "examples/iam/ecr-push.json",
      "examples/iam/github-trust.json",
      "package.json",
    ]);
    await expectFirstDeployToWork(project, join(project.root, filename));
  },
  INSTALL_TIMEOUT_MS,
);
