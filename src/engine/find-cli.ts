// Finds or installs the Pulumi CLI, and learns its version without asking it on every run.
import {
  accessSync,
  constants,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { CutoverError, messageOf } from "../contracts/errors.js";
import { ifPossible } from "../system/attempts.js";
import { cacheDirectory } from "../system/paths.js";
import { sha256 } from "../system/sha256.js";

const OLDEST_MINOR = 125;
const VERSION = /^v?(3\.(\d+)\.\d+\S*)$/m;
/** In bytes. A smaller `pulumi` is a version manager's launcher. */
const SMALLEST_REAL_CLI = 10_000_000;
const HOW_TO_GET = "Install it from https://www.pulumi.com/docs/install/ or with `brew install pulumi`, onto PATH.";

export interface Cli {
  command: string;
  version: string;
  /** The folder in cutover's cache, if cutover installed this CLI. Any other CLI is on PATH. */
  root?: string | undefined;
}

export interface CliSource {
  /** Puts the CLI at bin/pulumi under `root`. */
  install(root: string): Promise<void>;
  /** What `pulumi version` prints. */
  askVersion(command: string): Promise<string>;
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

async function install(root: string, source: CliSource): Promise<void> {
  let staging: string | undefined;
  try {
    mkdirSync(dirname(root), { recursive: true });
    // The folder is renamed into place at the end, so that a download that was cut off is never taken for an installation.
    staging = mkdtempSync(`${root}-`);
    await source.install(staging);
    if (!isProgram(join(root, "bin", "pulumi"))) rmSync(root, { recursive: true, force: true });
    renameSync(staging, root);
  } catch (error) {
    if (isProgram(join(root, "bin", "pulumi"))) return;
    const message = `The Pulumi CLI is not on PATH, and its installer failed: ${messageOf(error)}`;
    throw new CutoverError("pulumi-missing", message, { hint: HOW_TO_GET });
  } finally {
    if (staging !== undefined) rmSync(staging, { recursive: true, force: true });
  }
}

/**
 * Where the CLI's version is cached. Null for a version manager's launcher, which stays the same while the version
 * behind it changes.
 */
function versionFile(command: string): string | null {
  const path = realpathSync(command);
  const { size, mtimeMs, ino } = statSync(path);
  if (basename(path) !== "pulumi" || size < SMALLEST_REAL_CLI) return null;
  return join(cacheDirectory(), "pulumi-versions", sha256([path, size, mtimeMs, ino].join("\n")).slice(0, 16));
}

async function versionOf(command: string, source: CliSource): Promise<string> {
  const file = versionFile(command);
  const recalled = file === null ? undefined : ifPossible(() => VERSION.exec(readFileSync(file, "utf8"))?.[0]);
  const printed = recalled ?? (await source.askVersion(command)).trim();
  const [, version, minor] = VERSION.exec(printed) ?? [];
  if (version === undefined || Number(minor) < OLDEST_MINOR) {
    const message = `cutover needs Pulumi 3.${OLDEST_MINOR} or a later 3.x, but \`${command} version\` says "${printed}".`;
    throw new CutoverError("pulumi-unsupported", message, { hint: HOW_TO_GET });
  }
  if (file !== null && recalled === undefined) {
    ifPossible(() => {
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, version);
    });
  }
  return version;
}

export async function findCli(source: CliSource): Promise<Cli> {
  const root = join(cacheDirectory(), "pulumi");
  const folders = [...(process.env.PATH ?? "").split(delimiter).filter(Boolean), join(root, "bin")];
  const found = folders.map((folder) => resolve(folder, "pulumi")).find(isProgram);
  if (found === undefined) await install(root, source);
  const installed = join(root, "bin", "pulumi");
  const command = found ?? installed;
  return { command, version: await versionOf(command, source), root: command === installed ? root : undefined };
}
