// Earlier releases, taken from git and built with today's dependencies.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** They write the formats 1 and 2. */
export const FIRST_RELEASE = "36d95ec";
export const SECOND_RELEASE = "9de910f";

const root = fileURLToPath(new URL("../..", import.meta.url));
const git = (...args) => spawnSync("git", args, { cwd: root, maxBuffer: Infinity });

export const isInClone = (commit = FIRST_RELEASE) => git("cat-file", "-e", `${commit}^{commit}`).status === 0;

/** False also where there is no clone, as in an unpacked archive. */
export const isFullClone = () => String(git("rev-parse", "--is-shallow-repository").stdout).trim() === "false";

export function buildReleased(folder, commit = FIRST_RELEASE) {
  const archive = git("archive", commit);
  if (archive.status !== 0) throw new Error(`${commit} is not in this clone: ${archive.stderr}`);
  mkdirSync(folder, { recursive: true });
  execFileSync("tar", ["-x", "-C", folder], { input: archive.stdout });
  symlinkSync(join(root, "node_modules"), join(folder, "node_modules"));
  execFileSync(process.execPath, ["scripts/bundle.js"], { cwd: folder });
}
