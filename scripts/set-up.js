// What `npm start` and `npm test` need on a fresh clone. It imports only Node's own modules, for that reason.
import { spawnSync } from "node:child_process";
import { existsSync, lstatSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { installTool, onPath } from "./tools.js";

export const root = fileURLToPath(new URL("..", import.meta.url));

/** Runs a command, and exits if it fails. */
export function runOrExit(program, args, cwd = root) {
  const { status, error } = spawnSync(program, args, { cwd, stdio: "inherit" });
  if (error) console.error(`Could not run ${program}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

function packagesIn(lockFile) {
  const path = join(root, lockFile);
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")).packages : {};
}

/** npm writes its own lock file in node_modules last, so an install that was cut off has none. */
function areDependenciesCurrent() {
  const installed = packagesIn("node_modules/.package-lock.json");
  return Object.entries(packagesIn("package-lock.json")).every(
    ([path, { version, optional }]) => path === "" || optional || installed[path]?.version === version,
  );
}

export function installDependencies() {
  // `npm ci` would empty a folder that other checkouts share.
  const isShared = lstatSync(join(root, "node_modules"), { throwIfNoEntry: false })?.isSymbolicLink();
  if (isShared || areDependenciesCurrent()) return;
  console.error("Installing the npm dependencies");
  runOrExit("npm", ["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]);
}

/** Puts Pulumi from conda-forge on PATH where an installer is at hand, and says whether any Pulumi is there now. */
export function findEngine() {
  const directory = installTool("pulumi");
  if (directory) process.env.PATH = [directory, process.env.PATH].join(delimiter);
  return onPath("pulumi");
}
