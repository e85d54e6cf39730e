// The first release, taken from git and built with today's dependencies.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const RELEASED = "36d95ec";

const root = fileURLToPath(new URL("../..", import.meta.url));
const git = (...args) => spawnSync("git", args, { cwd: root, maxBuffer: Infinity });

export const isInClone = () => git("cat-file", "-e", `${RELEASED}^{commit}`).status === 0;

/** False also where there is no clone, as in an unpacked archive. */
export const isFullClone = () => String(git("rev-parse", "--is-shallow-repository").stdout).trim() === "false";

export function buildReleased(folder) {
  const archive = git("archive", RELEASED);
  if (archive.status !== 0) throw new Error(`${RELEASED} is not in this clone: ${archive.stderr}`);
  mkdirSync(folder, { recursive: true });
  execFileSync("tar", ["-x", "-C", folder], { input: archive.stdout });
  symlinkSync(join(root, "node_modules"), join(folder, "node_modules"));
  execFileSync(process.execPath, ["scripts/bundle.js"], { cwd: folder });
}
