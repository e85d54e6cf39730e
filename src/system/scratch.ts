// Temporary folders that name their owner, so that a later command can remove those that a kill has left.
import { lstatSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { ifPossible } from "./attempts.js";
import { identifyProcess, processState, type ProcessIdentity } from "./processes.js";
import { removeNotedLogs } from "./pulumi-logs.js";

const PREFIX = "cutover-engine-";
const OWNER_FILE = "owner.json";
/** For a folder whose owner cannot be asked after, such as one from before a reboot. */
const LONGEST_LIFE_MS = 7 * 24 * 3600 * 1000;

/** Ignores failures: another command may be removing the same folder, and one that needs no engine needs no temporary folder. */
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
