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

/** The built form of `<name>.main.ts`, to be run by Node. */
export function executablePath(name: string): string {
  return join(packageRoot(), "dist", `${name}.js`);
}

/** For what can be fetched or computed again. It may not exist yet. */
export function cacheDirectory(): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir() || tmpdir(), ".cache"), "cutover");
}
