// The engine's temporary folder and its processes on this host, and how they are removed, even after a kill.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { shellWord } from "../system/printable.js";
import { endMarkedProcesses, sendSignal } from "../system/processes.js";
import { newScratch, removeAbandonedScratch, removeScratch } from "../system/scratch.js";
import { sha256 } from "../system/sha256.js";
import type { WorkerSetup } from "./protocol.js";

export function shimFolder(scratch: string): string {
  return join(scratch, "bin");
}

/** Makes the folder for Pulumi's project files and our plugins' shims, and removes those that killed runs left. */
export function createScratch(plugins: Record<string, string>): string {
  const scratch = newScratch();
  mkdirSync(shimFolder(scratch));
  for (const [name, script] of Object.entries(plugins)) {
    const shim = `#!/bin/sh\nexec ${shellWord(process.execPath)} ${shellWord(script)} "$@"\n`;
    writeFileSync(join(shimFolder(scratch), `pulumi-resource-${name}`), shim, { mode: 0o755 });
  }
  removeAbandonedScratch();
  return scratch;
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

/** A worker calls this when its parent has gone. It ends the CLI, the plugins and the worker itself. */
export async function endOrphan({ id, scratch }: WorkerSetup): Promise<void> {
  try {
    await endProcessesOfWorker(id);
    removeScratch(scratch);
  } finally {
    sendSignal(-process.pid, "SIGKILL");
  }
}
