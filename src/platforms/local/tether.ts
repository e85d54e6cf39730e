// A daemon leaves its process group, and may overwrite its environment with a title, as nginx does. What it tends to
// keep is an open file that it knows nothing about. This one is deleted at once, so it can only be inherited.
import { closeSync, openSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { identifyProcess, processesHolding, type ProcessIdentity } from "../../system/processes.js";

const FILE = "tether";
/** Above the descriptors that shell scripts use for their own ends. */
const DESCRIPTOR = 15;
const STANDARD_STREAMS = 3;

/** `start` gets what to add to `stdio` after the standard streams. */
export function withTether<T>(machineFolder: string, start: (stdio: ("ignore" | number)[]) => T): T {
  const path = join(machineFolder, FILE);
  const file = openSync(path, "w", 0o600);
  try {
    rmSync(path);
    return start([...Array<"ignore">(DESCRIPTOR - STANDARD_STREAMS).fill("ignore"), file]);
  } finally {
    closeSync(file);
  }
}

export function tetheredProcesses(machineFolder: string): ProcessIdentity[] {
  // The system gives the path with its links resolved. The folder's own name is the machine's id.
  const ending = `/${basename(machineFolder)}/${FILE}`;
  const holders = processesHolding(DESCRIPTOR, (path) => path.replace(/ \(deleted\)$/, "").endsWith(ending));
  return holders.flatMap((pid) => identifyProcess(pid) ?? []);
}
