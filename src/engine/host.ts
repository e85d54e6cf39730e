// What the engine keeps on this host, a temporary folder and processes, and how both are removed, also after a kill.
import { lstatSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { ifPossible } from "../system/attempts.js";
import { shellWord } from "../system/printable.js";
import {
  endMarkedProcesses,
  identifyProcess,
  processState,
  sendSignal,
  type ProcessIdentity,
} from "../system/processes.js";
import { sha256 } from "../system/sha256.js";
import type { WorkerSetup } from "./protocol.js";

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

export function shimFolder(scratch: string): string {
  return join(scratch, "bin");
}

/** Makes the folder for Pulumi's project files and our plugins' shims, and removes those that killed runs left. */
export function createScratch(plugins: Record<string, string>): string {
  const scratch = mkdtempSync(resolve(tmpdir(), PREFIX));
  writeFileSync(join(scratch, OWNER_FILE), JSON.stringify(identifyProcess(process.pid)));
  mkdirSync(shimFolder(scratch));
  for (const [name, script] of Object.entries(plugins)) {
    const shim = `#!/bin/sh\nexec ${shellWord(process.execPath)} ${shellWord(script)} "$@"\n`;
    writeFileSync(join(shimFolder(scratch), `pulumi-resource-${name}`), shim, { mode: 0o755 });
  }
  removeAbandonedScratch();
  return scratch;
}

export function removeScratch(scratch: string): void {
  rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
}

/**
 * Plugins run in process groups of their own and outlive the CLI, so they are found by this variable, which they inherit.
 * Its value is "<scope hash>:<fence>:<worker id>". Until the lease is claimed, the fence is "none".
 */
export const MARKER = "CUTOVER_ENGINE";

function scopeHash(scope: string): string {
  return sha256(scope).slice(0, 16);
}

export function markerValue(scope: string, fence: number | null, workerId: string): string {
  return `${scopeHash(scope)}:${fence ?? "none"}:${workerId}`;
}

export function endProcessesOfWorker(workerId: string): Promise<void> {
  return endMarkedProcesses(MARKER, (value) => value.endsWith(`:${workerId}`));
}

export function endProcessesOfEarlierOwners(scope: string, fence: number): Promise<void> {
  const ours = scopeHash(scope);
  return endMarkedProcesses(MARKER, (value) => {
    const [hash, theirFence] = value.split(":");
    return hash === ours && Number(theirFence) < fence;
  });
}

/** For a worker whose parent has gone: ends the CLI, the plugins and the worker itself. */
export async function endOrphan({ id, scratch }: WorkerSetup): Promise<void> {
  try {
    await endProcessesOfWorker(id);
    removeScratch(scratch);
  } finally {
    sendSignal(-process.pid, "SIGKILL");
  }
}
