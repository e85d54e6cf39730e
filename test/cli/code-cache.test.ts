// The built CLI starts from cached bytecode, and works the same whatever state that cache is in.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { executablePath } from "../../src/system/paths.js";
import { scratchFolder } from "../support/scratch.js";

function help(cache: string, nodeOptions: string[] = []) {
  const env = { ...process.env, XDG_CACHE_HOME: cache };
  const args = [...nodeOptions, executablePath("cutover"), "--help"];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { env, encoding: "utf8" });
  expect([status, stderr]).toEqual([0, ""]);
  expect(stdout).toContain("rollback");
}

test("bytecode is written once, and again only if it is damaged or V8 refuses it", () => {
  const cache = scratchFolder();
  help(cache);
  const folder = join(cache, "cutover/code");
  const file = join(folder, readdirSync(folder)[0]);
  function isRewrittenBy(nodeOptions?: string[]) {
    const before = statSync(file).ino;
    help(cache, nodeOptions);
    return statSync(file).ino !== before;
  }
  expect(isRewrittenBy()).toBe(false);

  for (const damaged of [readFileSync(file).fill(0xff, 1000), ""]) {
    writeFileSync(file, damaged);
    expect(isRewrittenBy()).toBe(true);
  }
  expect(isRewrittenBy(["--no-opt"])).toBe(true);
  expect(readdirSync(folder)).toHaveLength(1);
});

test("the CLI runs where no cache can be written", () => {
  const notAFolder = join(scratchFolder(), "file");
  writeFileSync(notAFolder, "");
  help(notAFolder);
});
