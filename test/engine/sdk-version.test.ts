import { createRequire } from "node:module";
import { assertSdkIsUsable } from "../../src/engine/sdk-version.js";
import { createProject } from "../support/project.js";
import { createRig, limits } from "./rig.js";

const require = createRequire(import.meta.url);
const manifest = require("@pulumi/pulumi/package.json");
const installed = manifest.version;
const workerWithAllInternals = { ask: async () => ({ exitCode: 0, stdout: "", stderr: "" }) };

afterEach(() => void (manifest.version = installed));

test.each(["3.248.0", "3.280.0", "3.1000.0"])("the SDK %s is accepted", async (version) => {
  manifest.version = version;
  await expect(assertSdkIsUsable(workerWithAllInternals)).resolves.toBeUndefined();
});

test.each(["3.247.9", "3.99.0", "4.250.0"])("the SDK %s is refused", async (version) => {
  manifest.version = version;
  await expect(assertSdkIsUsable(workerWithAllInternals)).rejects.toThrow(
    `cutover needs @pulumi/pulumi 3.248 or a later 3.x, but ${version} is installed.`,
  );
});

const sdkFile = (path: string) => `require(${JSON.stringify(require.resolve(`@pulumi/pulumi/${path}`))})`;

/** Code that takes each internal out of the SDK, as a later version might. */
const REMOVALS = {
  "runtime.waitForRPCs": `delete ${sdkFile("runtime/index.js")}.waitForRPCs;`,
  "Output.promise": `const sdk = ${sdkFile("index.js")}, { output } = sdk;
    sdk.output = (value) => Object.assign(output(value), { promise: undefined });`,
  "Output.prototype.apply": `delete ${sdkFile("index.js")}.Output.prototype.apply;`,
  LanguageServer: `delete ${sdkFile("automation/server.js")}.LanguageServer;`,
};

/** Gives the NODE_OPTIONS with which the engine's worker has an SDK that lacks the internal. */
function without(internal: string, project): string {
  project.write("later-sdk.cjs", `if (process.argv[1]?.includes("engine-worker")) { ${REMOVALS[internal]} }`);
  return `--require ${JSON.stringify(project.path("later-sdk.cjs"))}`;
}

test.each(Object.keys(REMOVALS))("an SDK without %s is refused before a stack is created", async (internal) => {
  const { engine, up, project, commandLines } = await createRig({ one: `() => { new Thing("a"); }` });
  process.env.NODE_OPTIONS = without(internal, project);
  const refusal = { code: "pulumi-unsupported", message: expect.stringContaining(internal) };

  await expect(engine.preflight(limits.signal)).rejects.toMatchObject(refusal);
  await expect(up("web", "one", { fresh: true })).rejects.toMatchObject(refusal);
  expect(commandLines()).toEqual(["version"]);
});

test("a newer CLI still destroys a stack when the SDK cannot stand in for the language host", async () => {
  const rig = await createRig(
    { one: `() => { new Thing("a"); }` },
    { pulumi: `[ "$1" != version ] || { echo v3.259.0; exit; }` },
  );
  await rig.up("web", "one", { fresh: true });
  process.env.NODE_OPTIONS = without("LanguageServer", rig.project);
  await rig.open().engine.destroy("web", limits);
  expect([rig.things(), rig.project.stacks()]).toEqual([[], []]);
});

test("such an SDK stops a plan and a deploy, but not a rollback to a standby, a status or a destroy", async () => {
  const project = await createProject({ environment: { keepBlue: "1h" } });
  await project.expectOutcome("deployed", ["deploy", "v1"]);
  await project.expectOutcome("deployed", ["deploy", "v2"]);
  const stacks = project.stacks();
  project.env.NODE_OPTIONS = without("runtime.waitForRPCs", project);

  for (const command of ["plan", "deploy"]) {
    expect((await project.expectOutcome("error", [command, "v3"])).error).toMatchObject({
      code: "pulumi-unsupported",
      message: expect.stringContaining(`@pulumi/pulumi ${installed}: it has no working runtime.waitForRPCs`),
      hint: expect.stringContaining("npm install --save-exact @pulumi/pulumi@3."),
    });
  }
  expect([project.stacks(), await project.serving()]).toEqual([stacks, "v2"]);

  expect((await project.expectOutcome("restored", ["rollback", "v1"])).leftovers).toEqual([]);
  expect(await project.serving()).toBe("v1");
  await project.expectOutcome("ok", ["status"]);
  await project.expectOutcome("destroyed", ["destroy", "--yes"]);
});
