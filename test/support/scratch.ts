// Folders and scripts that last for one test file.
import { execFileSync } from "node:child_process";
import { chmodSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { packageRoot } from "../../src/system/paths.js";

const folders: string[] = [];
afterAll(() => folders.splice(0).forEach((folder) => rmSync(folder, { recursive: true, force: true })));

export function scratchFolder(): string {
  folders.unshift(realpathSync(mkdtempSync(join(tmpdir(), "cutover-scratch-"))));
  return folders[0];
}

/** Bundles a TypeScript file, given by its path in the repository, so that Node can run it as a process of its own. */
export function buildScript(path: string): string {
  const folder = scratchFolder();
  const modules = join(packageRoot(), "node_modules");
  chmodSync(folder, 0o755);
  symlinkSync(modules, join(folder, "node_modules"));
  const options = "--bundle --splitting --format=esm --platform=node --packages=external --out-extension:.js=.mjs";
  const input = `script=${join(packageRoot(), path)}`;
  execFileSync(join(modules, ".bin/esbuild"), [input, ...options.split(" "), `--outdir=${folder}`], { stdio: "pipe" });
  return join(folder, "script.mjs");
}
