// Where cutover finds its own files, its cache and the config.
import { existsSync, readFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const CONFIG_FILE_NAMES = ["ts", "mts", "js", "mjs"].map((extension) => `orchestrator.config.${extension}`);

/** The folder with cutover's own package.json. */
export function packageRoot(): string {
  let directory = dirname(fileURLToPath(import.meta.url));
  while (!existsSync(join(directory, "package.json")) && directory !== dirname(directory)) {
    directory = dirname(directory);
  }
  return directory;
}

interface Manifest {
  version: string;
  peerDependencies: Record<string, string>;
}

export function ownManifest(): Manifest {
  return JSON.parse(readFileSync(join(packageRoot(), "package.json"), "utf8")) as Manifest;
}

/** The path of the bundle that is built from `<name>.main.ts`, for Node to run. */
export function executablePath(name: string): string {
  return join(packageRoot(), "dist", `${name}.js`);
}

/** The folder for files that can be fetched or computed again. It may not exist yet. */
export function cacheDirectory(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir() || tmpdir(), ".cache"), "cutover");
}
