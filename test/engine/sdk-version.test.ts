import { createRequire } from "node:module";
import { assertTestedSdk } from "../../src/engine/sdk-version.js";
import { createProject } from "../support/project.js";

const require = createRequire(import.meta.url);
const manifest = require("@pulumi/pulumi/package.json");
const installed = manifest.version;

afterEach(() => void (manifest.version = installed));

test.each(["3.248.0", "3.279.9"])("the SDK %s is accepted", (version) => {
  manifest.version = version;
  expect(assertTestedSdk).not.toThrow();
});

test.each(["3.247.9", "3.280.0", "3.2480.0", "4.250.0"])("the SDK %s is refused", (version) => {
  manifest.version = version;
  expect(assertTestedSdk).toThrow(`cutover needs @pulumi/pulumi 3.248 to 3.279, but ${version} is installed.`);
});

test("an untested SDK stops a plan and a deploy, but not a rollback to a standby, a status or a destroy", async () => {
  const project = await createProject({ environment: { keepBlue: "1h" } });
  await project.expectOutcome("deployed", ["deploy", "v1"]);
  await project.expectOutcome("deployed", ["deploy", "v2"]);
  const stacks = project.stacks();
  const path = require.resolve("@pulumi/pulumi/package.json");
  project.write("newer-sdk.cjs", `require(${JSON.stringify(path)}).version = "3.280.0";`);
  project.env.NODE_OPTIONS = `--require ${JSON.stringify(project.path("newer-sdk.cjs"))}`;

  for (const command of ["plan", "deploy"]) {
    expect((await project.expectOutcome("error", [command, "v3"])).error).toMatchObject({
      code: "pulumi-unsupported",
      hint: expect.stringContaining("npm install --save-exact @pulumi/pulumi@3.279"),
    });
  }
  expect([project.stacks(), await project.serving()]).toEqual([stacks, "v2"]);

  expect((await project.expectOutcome("restored", ["rollback", "v1"])).leftovers).toEqual([]);
  expect(await project.serving()).toBe("v1");
  await project.expectOutcome("ok", ["status"]);
  await project.expectOutcome("destroyed", ["destroy", "--yes"]);
});
