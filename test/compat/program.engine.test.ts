// A program and a config that were written for the first release, run on the built package. library.test.ts compiles them.
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { transformSync } from "esbuild";
import { packageRoot } from "../../src/system/paths.js";
import { IS_FULL_MATRIX } from "../support/matrix.js";
import { createProject } from "../support/project.js";
import { scratchFolder } from "../support/scratch.js";
import { buildReleased, isInClone } from "./released.js";

const fixture = (name: string) => readFileSync(join(packageRoot(), "test/fixtures/released/running", name), "utf8");

const PRINTED = {
  calls: [
    ["staged", 0, "v1"],
    ["deployed", 0, "v1"],
    ["unchanged", 0, 1],
    ["healthy", 0, 1],
    ["ok", 0, "a sale"],
    ["locked", 5, "frozen"],
    ["ok", 0, null],
    ["ok", 0, "v1"],
    ["ok", 0, ["lock release"]],
  ],
  hookLines: ["switched to v1"],
  refusal: "unknown-environment",
};

async function expectToRunOn(installed: string) {
  const program = transformSync(fixture("program.ts"), { loader: "ts" }).code;
  const project = await createProject({ config: fixture("orchestrator.config.ts"), files: { "program.mjs": program } });
  mkdirSync(project.path("node_modules"));
  symlinkSync(installed, project.path("node_modules/cutover"));

  const env = { SHOP_PORT: String(project.port) };
  const { code, stderr, result } = await project.spawn([process.execPath, "program.mjs"], { env }).finished;

  expect({ code, stderr, result }).toEqual({ code: 0, stderr: "", result: PRINTED });
  expect(await project.serving()).toBe("v1");
}

test("a program of the first release deploys its config, and prints what it did then", () =>
  expectToRunOn(packageRoot()));

if (IS_FULL_MATRIX && isInClone()) {
  test("the first release itself prints the same", async () => {
    const released = scratchFolder();
    buildReleased(released);
    await expectToRunOn(released);
  });
}
