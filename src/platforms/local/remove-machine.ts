import { CutoverError } from "../../contracts/errors.js";
import type { TaggedMachine } from "../../contracts/platform.js";
import { processState, sendSignal } from "../../system/processes.js";
import { openConnections } from "./address.js";
import { machineRecords, trackProcesses, type MachineRecords } from "./machines.js";
import { poll } from "./poll.js";
import { listenError } from "./ports.js";
import { removeFolder, type Site } from "./records.js";

const CONNECTIONS_MS = 3000;
const GRACE_MS = 10_000;
const KILL_MS = 10_000;
const PORT_MS = 500;

async function endProcesses(records: MachineRecords, signal?: AbortSignal): Promise<void> {
  const processes = trackProcesses(records);
  // The supervisor goes last: it holds the app's output open, and vouches for the group.
  const supervisor = records.read("processes")?.supervisor?.pid;
  const others = (): number[] => processes().filter((pid) => pid !== supervisor);
  for (const pid of others()) sendSignal(pid, "SIGTERM");
  await poll(() => others().length === 0, GRACE_MS, signal);

  const killAll = (): boolean => {
    const rest = others();
    const targets = rest.length > 0 ? rest : processes();
    for (const pid of targets) sendSignal(pid, "SIGKILL");
    return targets.length === 0;
  };
  if (await poll(killAll, KILL_MS, signal)) return;
  const message = `The machine ${records.name} has processes that will not end: ${processes().join(", ")}.`;
  throw new CutoverError("machine-not-ended", message, { hint: "End them, and run `cutover prune`." });
}

/** A daemon that has shed every sign of where it came from cannot be told from a stranger, so it is only reported. */
async function requireFreePort(records: MachineRecords, port: number, signal?: AbortSignal): Promise<void> {
  const supervisor = records.read("processes")?.supervisor;
  // Nothing of a machine outlives a reboot.
  if (!supervisor || processState(supervisor) === "unknown") return;
  if (await poll(async () => (await listenError(port)) !== "EADDRINUSE", PORT_MS, signal)) return;
  // The advice is in the message, because a hint does not pass through Pulumi.
  throw new CutoverError(
    "machine-not-ended",
    `Something still listens on port ${port} of the machine ${records.name}, perhaps a daemon that its command started. ` +
      `Find it with \`lsof -i :${port}\` and end it, or, if it is not the machine's, delete ${records.folder}.`,
    { hint: "Then run the command again." },
  );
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
  await endProcesses(records, signal);
  if (tags) await requireFreePort(records, tags.port, signal);
  records.remove("machine");
  removeFolder(records.folder);
}
