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

const isInClone = () => git("cat-file", "-e", `${FIRST_RELEASE}^{commit}`).status === 0;

/** False also where there is no clone, as in an unpacked archive. */
const isFullClone = () => String(git("rev-parse", "--is-shallow-repository").stdout).trim() === "false";

/** Copies a commit's files into a folder: those under `paths`, or all. */
export function unpackReleased(folder, commit, paths = []) {
  const archive = git("archive", commit, ...paths);
  if (archive.status !== 0) throw new Error(`${commit} is not in this clone: ${archive.stderr}`);
  mkdirSync(folder, { recursive: true });
  execFileSync("tar", ["-x", "-C", folder], { input: archive.stdout });
  symlinkSync(join(root, "node_modules"), join(folder, "node_modules"));
}

export function buildReleased(folder, commit) {
  unpackReleased(folder, commit);
  execFileSync(process.execPath, ["scripts/bundle.js"], { cwd: folder });
}

/** Declares tests that need the earlier releases. A shallow clone skips them, and a full one in CI must have them. */
export function withReleases(declareTests) {
  const missing = `These tests need the commit ${FIRST_RELEASE}, which is not in this clone. Run \`git fetch --unshallow\`.`;
  if (isInClone()) return declareTests();
  if (process.env.CI === "true" && isFullClone()) throw new Error(missing);
  process.stderr.write(`Skipped: ${missing}\n`);
  globalThis.test.skip(missing, () => {});
}
