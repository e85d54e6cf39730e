// Works out from the repository's files how a CI runner should install cutover.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { ifPossible } from "../../system/attempts.js";

const LOCK_FILES = {
  "pnpm-lock.yaml": "pnpm",
  "yarn.lock": "yarn",
  "npm-shrinkwrap.json": "npm",
  "package-lock.json": "npm",
} as const;

type LockFile = keyof typeof LOCK_FILES;
type Manager = (typeof LOCK_FILES)[LockFile];

export const USUAL_NODE = 22;
const OLDEST_NODE = 20;

export interface Installer {
  manager: Manager;
  /** The way up from the config's folder to the one to install in, such as "../.." or ".". */
  top: string;
  lockFile: LockFile;
  /** The npm package to install first: the manager, or Corepack if package.json pins one. Null for npm, which Node brings. */
  tool: string | null;
  command: string;
  /** Node's major version. */
  node: number;
  /** The dependencies that package.json lacks. */
  missing: string[];
  isLocked: boolean;
}

const textOf = (folder: string, name: string): string =>
  ifPossible(() => readFileSync(join(folder, name), "utf8").trimStart()) ?? "";

/** Empty where there is no package.json, or none that can be read. */
export function manifestOf(folder: string): Record<string, unknown> {
  return { ...ifPossible(() => JSON.parse(textOf(folder, "package.json")) as object) };
}

function dependsOn(folder: string, name: string): boolean {
  const { dependencies, devDependencies } = manifestOf(folder);
  return [dependencies, devDependencies].some((list) => typeof list === "object" && list !== null && name in list);
}

function lockFilesIn(folder: string): LockFile[] {
  return (Object.keys(LOCK_FILES) as LockFile[]).filter((name) => existsSync(join(folder, name)));
}

const isPnpmWorkspace = (folder: string): boolean => existsSync(join(folder, "pnpm-workspace.yaml"));

const isWorkspace = (folder: string): boolean => "workspaces" in manifestOf(folder) || isPnpmWorkspace(folder);

function foldersUpTo(root: string, folder: string): string[] {
  return folder === root || folder === dirname(folder) ? [folder] : [folder, ...foldersUpTo(root, dirname(folder))];
}

/** The folder of the package that uses cutover, or the top of its workspace if it has no lock file of its own. */
function installFolder(folders: string[]): string | undefined {
  const isTop = (folder: string): boolean => lockFilesIn(folder).length > 0 || isWorkspace(folder);
  const owner =
    folders.find((folder) => dependsOn(folder, "cutover")) ??
    folders.find((folder) => isTop(folder) || existsSync(join(folder, "package.json")));
  if (owner === undefined) return undefined;
  return isTop(owner) ? owner : (folders.slice(folders.indexOf(owner)).find(isWorkspace) ?? owner);
}

/** A manager refuses or rewrites a lock file of another format, so the format chooses its version. */
function pnpm(lock: string, isLocked: boolean): Pick<Installer, "tool" | "command"> {
  const format = Number(/^lockfileVersion: ['"]?(\d+)/m.exec(lock)?.[1] ?? 9);
  return {
    tool: `pnpm@${format < 6 ? 7 : format < 9 ? 8 : 10}`,
    command: `pnpm install${isLocked ? " --frozen-lockfile" : ""}`,
  };
}

function yarn(lock: string, isBerry: boolean): Pick<Installer, "tool" | "command"> {
  const format = /^__metadata:\s+version: (\d+)/m.exec(lock)?.[1];
  if (format === undefined && !isBerry) return { tool: "yarn@1", command: "yarn install --frozen-lockfile" };
  return {
    tool: `@yarnpkg/cli-dist@${Number(format ?? 8) < 8 ? 3 : 4}`,
    // Pulumi and cutover's own child processes cannot load packages through Plug'n'Play.
    command: "YARN_NODE_LINKER=node-modules yarn install --immutable",
  };
}

/** pnpm and yarn refuse to install a project on another Node than its `engines` names. */
function nodeOf(folders: string[]): number {
  const wishes = folders.flatMap((folder) => [
    textOf(folder, ".nvmrc"),
    textOf(folder, ".node-version"),
    String((manifestOf(folder).engines as { node?: unknown } | null | undefined)?.node),
  ]);
  const [, orLater, major] = wishes.map((wish) => /^(>=?)?[\s^~v]*(\d+)/.exec(wish)).find(Boolean) ?? [];
  return Number(major) >= (orLater ? USUAL_NODE : OLDEST_NODE) ? Number(major) : USUAL_NODE;
}

/** Null if the config is not inside a package that npm, pnpm or yarn manages. */
export function findInstaller(root: string, directory: string): Installer | null {
  const folders = foldersUpTo(root, directory);
  const top = installFolder(folders);
  if (top === undefined) return null;
  const [, pinned, major] = /^(\w+)@(\d+)/.exec(String(manifestOf(top).packageManager)) ?? [];
  const locks = lockFilesIn(top);
  if (locks.length === 0 && ["bun.lock", "bun.lockb", "deno.lock"].some((name) => existsSync(join(top, name))))
    return null;

  const usual = { npm: "package-lock.json", pnpm: "pnpm-lock.yaml", yarn: "yarn.lock" } as const;
  const named = Object.values(LOCK_FILES).find((manager) => manager === pinned);
  const manager = named ?? LOCK_FILES[locks[0] ?? usual[isPnpmWorkspace(top) ? "pnpm" : "npm"]];
  const lockFile = locks.find((name) => LOCK_FILES[name] === manager) ?? usual[manager];
  const isLocked = locks.includes(lockFile);
  const lock = textOf(top, lockFile);
  const { tool, command } = {
    npm: { tool: null, command: isLocked ? "npm ci" : "npm install" },
    pnpm: pnpm(lock, isLocked),
    yarn: yarn(lock, Number(major) > 1 || existsSync(join(top, ".yarnrc.yml"))),
  }[manager];
  // Only npm installs a peer dependency reliably. yarn installs none, and pnpm may pick a version outside cutover's range.
  const needed = ["cutover", ...(manager === "npm" ? [] : ["@pulumi/pulumi"])];
  const packages = foldersUpTo(top, directory);
  return {
    ...{ manager, lockFile, isLocked, command },
    node: nodeOf(folders),
    top: relative(directory, top) || ".",
    tool: tool !== null && named ? "corepack@0.34" : tool,
    missing: needed.filter((name) => !packages.some((folder) => dependsOn(folder, name))),
  };
}
