// Plugins run in process groups of their own and outlive the engine, so they are found by a variable that they inherit.
import { createHash } from "node:crypto";
import { endMarkedProcesses } from "../system/processes.js";

/** Its value is "<scope hash>:<fence>:<worker id>". Without a claim, the fence is "none". */
export const MARKER = "CUTOVER_ENGINE";

function hashOf(scope: string): string {
  return createHash("sha256").update(scope).digest("hex").slice(0, 16);
}

export function markerValue(scope: string, fence: number | null, workerId: string): string {
  return `${hashOf(scope)}:${fence ?? "none"}:${workerId}`;
}

export function endProcessesOfWorker(workerId: string): Promise<void> {
  return endMarkedProcesses(MARKER, (value) => value.endsWith(`:${workerId}`));
}

export function endProcessesOfEarlierOwners(scope: string, fence: number): Promise<void> {
  const ours = hashOf(scope);
  return endMarkedProcesses(MARKER, (value) => {
    const [hash, theirFence] = value.split(":");
    return hash === ours && Number(theirFence) < fence;
  });
}
