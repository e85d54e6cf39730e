import { sendSignal } from "../../system/processes.js";
import { endProcessesOfWorker } from "../marker.js";
import type { WorkerSetup } from "../protocol.js";
import { removeScratch } from "../scratch.js";

/** For when the parent has gone: ends the CLI, the plugins and the worker itself. */
export async function endOrphan({ id, scratch }: WorkerSetup): Promise<void> {
  try {
    await endProcessesOfWorker(id);
    removeScratch(scratch);
  } finally {
    sendSignal(-process.pid, "SIGKILL");
  }
}
