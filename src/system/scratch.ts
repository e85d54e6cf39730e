// Makes and removes temporary folders. Each records the process that owns it, so that a later command can remove it if
// that process was killed.
import { lstatSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { ifPossible } from "./attempts.js";
import { identifyProcess, processState, type ProcessIdentity } from "./processes.js";
import { removeNotedLogs } from "./pulumi-logs.js";

const PREFIX = "cutover-engine-";
const OWNER_FILE = "owner.json";
/** A folder is removed at this age if there is no telling whether its owner is alive, as after a reboot. */
const LONGEST_LIFE_MS = 7 * 24 * 3600 * 1000;

/**
 * Failures are ignored. Another command may be removing the same folder, and a command that does not run Pulumi must
 * work without a temporary folder.
 */
export function removeAbandonedScratch(): void {
  const names = ifPossible(() => readdirSync(tmpdir())) ?? [];
  for (const name of names.filter((one) => one.startsWith(PREFIX)))
    ifPossible(() => removeIfAbandoned(join(tmpdir(), name)));
}

function removeIfAbandoned(folder: string): void {
  const { uid, mtimeMs } = lstatSync(folder);
  if (uid !== process.getuid?.()) return;
  const owner = (): ProcessIdentity => JSON.parse(readFileSync(join(folder, OWNER_FILE), "utf8")) as ProcessIdentity;
  const state = ifPossible(() => processState(owner())) ?? "unknown";
  if (state === "dead" || (state === "unknown" && Date.now() - mtimeMs > LONGEST_LIFE_MS)) removeScratch(folder);
}

export function newScratch(): string {
  const scratch = mkdtempSync(resolve(tmpdir(), PREFIX));
  writeFileSync(join(scratch, OWNER_FILE), JSON.stringify(identifyProcess(process.pid)));
  return scratch;
}

export function removeScratch(scratch: string): void {
  removeNotedLogs(scratch);
  rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
}
