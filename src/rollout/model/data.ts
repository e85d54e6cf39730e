// Data that would go with a machine: what the image declares as a volume, and the database files that the app has made.
import { CutoverError } from "../../contracts/errors.js";
import type { Holdings } from "../../contracts/remote.js";
import { printable } from "../../system/printable.js";

export const DATA_ON_MACHINE = "data-on-machine";

/** The journal and the messages name no more. */
const MOST_PATHS = 10;

function isUnder(path: string, folder: string): boolean {
  return folder === "/" || path === folder || path.startsWith(`${folder}/`);
}

export function outsideScratch(paths: string[], scratch: string[] = []): string[] {
  return paths.filter((path) => !scratch.some((folder) => isUnder(path, folder)));
}

/** A volume stands for the databases in it. The paths are masked. */
export function dataAmong(holdings: Omit<Holdings, "commands">[], scratch: string[] = []): string[] {
  const volumes = holdings.flatMap((one) => one.volumes);
  const databases = outsideScratch(
    holdings.flatMap((one) => one.databases),
    volumes,
  );
  return [...new Set(outsideScratch([...volumes, ...databases], scratch))].slice(0, MOST_PATHS).map(printable);
}

export function scratchLine(paths: string[]): string {
  return `\`scratch: [${paths.map((path) => JSON.stringify(path)).join(", ")}]\``;
}

export function dataOnMachine(news: string, paths: string[], outcome: "invalid" | "rejected"): CutoverError {
  const hint = `Each release gets a new machine, so data has to live elsewhere, such as in a managed database or a bucket. If this may be lost with every release, add ${scratchLine(paths)} to \`service\`.`;
  return new CutoverError(DATA_ON_MACHINE, news, { outcome, hint });
}
