// The engine's temporary folder: Pulumi's project files, and the shims for our plugins.
import { lstatSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { identifyProcess, processState, type ProcessIdentity } from "../system/processes.js";

const PREFIX = "cutover-engine-";
const OWNER_FILE = "owner.json";
/** For a folder whose owner cannot be asked after, such as one from before a reboot. */
const LONGEST_LIFE_MS = 7 * 24 * 3600 * 1000;

function ownerState(folder: string): ReturnType<typeof processState> {
  try {
    return processState(JSON.parse(readFileSync(join(folder, OWNER_FILE), "utf8")) as ProcessIdentity);
  } catch {
    return "unknown";
  }
}

function scratchNames(): string[] {
  try {
    return readdirSync(tmpdir()).filter((name) => name.startsWith(PREFIX));
  } catch {
    // A command that needs no engine needs no temporary folder either.
    return [];
  }
}

export function removeAbandonedScratch(): void {
  for (const name of scratchNames()) {
    const folder = join(tmpdir(), name);
    try {
      const { uid, mtimeMs } = lstatSync(folder);
      if (uid !== process.getuid?.()) continue;
      const state = ownerState(folder);
      if (state === "dead" || (state === "unknown" && Date.now() - mtimeMs > LONGEST_LIFE_MS)) removeScratch(folder);
    } catch {
      // Another command is removing it too.
    }
  }
}

function quote(word: string): string {
  return `'${word.replaceAll("'", `'\\''`)}'`;
}

export function shimFolder(scratch: string): string {
  return join(scratch, "bin");
}

/** Also removes the folders that killed runs left. */
export function createScratch(plugins: Record<string, string>): string {
  const scratch = mkdtempSync(resolve(tmpdir(), PREFIX));
  writeFileSync(join(scratch, OWNER_FILE), JSON.stringify(identifyProcess(process.pid)));
  mkdirSync(shimFolder(scratch));
  for (const [name, script] of Object.entries(plugins)) {
    const shim = `#!/bin/sh\nexec ${quote(process.execPath)} ${quote(script)} "$@"\n`;
    writeFileSync(join(shimFolder(scratch), `pulumi-resource-${name}`), shim, { mode: 0o755 });
  }
  removeAbandonedScratch();
  return scratch;
}

export function removeScratch(scratch: string): void {
  rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
}
