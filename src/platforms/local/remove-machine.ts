import { CutoverError } from "../../contracts/errors.js";
import type { TaggedMachine } from "../../contracts/platform.js";
import { sendSignal } from "../../system/processes.js";
import { openConnections } from "./address.js";
import { machineRecords, processesOf, type MachineRecords } from "./machines.js";
import { poll } from "./poll.js";
import { removeFolder, type Site } from "./records.js";

const CONNECTIONS_MS = 3000;
const GRACE_MS = 10_000;
const KILL_MS = 10_000;

async function endProcesses(records: MachineRecords, signal?: AbortSignal): Promise<boolean> {
  // The supervisor goes last: it holds the app's output open, and vouches for the group.
  const supervisor = records.read("processes")?.supervisor?.pid;
  const others = (): number[] => processesOf(records).filter((pid) => pid !== supervisor);
  for (const pid of others()) sendSignal(pid, "SIGTERM");
  await poll(() => others().length === 0, GRACE_MS, signal);

  const killAll = (): boolean => {
    const rest = others();
    const targets = rest.length > 0 ? rest : processesOf(records);
    for (const pid of targets) sendSignal(pid, "SIGKILL");
    return targets.length === 0;
  };
  return poll(killAll, KILL_MS, signal);
}

/** Lets forwarded connections end, asks the machine's processes to stop, and then makes them. */
export async function removeMachine(site: Site, machine: TaggedMachine, signal?: AbortSignal): Promise<void> {
  const records = machineRecords(site, machine.id);
  const tags = records.read("machine");
  if (tags && (tags.environmentId !== machine.environmentId || tags.release !== machine.release)) {
    throw new CutoverError("not-ours", `The machine ${machine.id} has the tags of another release, so it was left.`);
  }
  try {
    records.write("condemned", true);
  } catch {
    // The folder is gone, or the disk is full. Neither may keep the machine alive.
  }
  await poll(async () => (await openConnections(site, machine.id)) === 0, CONNECTIONS_MS, signal);
  if (!(await endProcesses(records, signal))) {
    const message = `The machine ${machine.id} has processes that will not end: ${processesOf(records).join(", ")}.`;
    throw new CutoverError("machine-not-ended", message, { hint: "End them, and run `cutover prune`." });
  }
  records.remove("machine");
  removeFolder(records.folder);
}
