// What is known about machines. A machine is a supervisor, the user's command, and whatever that starts.
import { join } from "node:path";
import type { MachineStatus, TaggedMachine } from "../../contracts/platform.js";
import { groupsOf, markedProcesses, processState, type ProcessIdentity } from "../../system/processes.js";
import { poll } from "./poll.js";
import { LOOPBACK } from "./ports.js";
import { listFolder, Records, siteFolder, type Site } from "./records.js";
import { tetheredProcesses } from "./tether.js";

/** Every process of a machine inherits this variable, with the machine's id. */
export const MACHINE_MARKER = "CUTOVER_MACHINE";
export const MACHINE_PREFIX = "local-";

const EXIT_REPORT_MS = 5000;

interface MachineFiles {
  /** Written before any process starts, and removed after the last has ended. */
  machine: { environmentId: string; release: string; port: number };
  /** `app` is null if the command ended, or failed to start, before it could be identified. */
  processes: { supervisor: ProcessIdentity | null; app: ProcessIdentity | null };
  stopped: { reason: string };
  /** Its removal has begun, so a supervisor that is late must not start the command. */
  condemned: true;
}

export type MachineRecords = Records<MachineFiles>;

export function machineRecords(site: Site, id: string): MachineRecords {
  return new Records(join(siteFolder(site), encodeURIComponent(id)));
}

/** Also the folders that a kill left without a record. */
export function machineFolders(site: Site): MachineRecords[] {
  const ids = listFolder(siteFolder(site)).filter((name) => name.startsWith(MACHINE_PREFIX));
  return ids.map((id) => machineRecords(site, id));
}

/** The records are this host's, so a process from another boot is dead. */
export function isAlive(identity: ProcessIdentity | null | undefined): identity is ProcessIdentity {
  return identity != null && processState(identity) === "alive";
}

/**
 * Returns a function that lists the machine's processes. The group finds one that dropped its environment, the marker
 * one that left the group, and the tether a daemon. A group stays known when the member that gave it away has ended.
 */
export function trackProcesses(records: MachineRecords): () => number[] {
  let members: ProcessIdentity[] = [];
  return () => {
    const { supervisor, app } = records.read("processes") ?? {};
    const known = [supervisor, app, ...tetheredProcesses(records.folder), ...members];
    members = groupsOf(known.filter((identity) => identity != null));
    const marked = markedProcesses(MACHINE_MARKER, (id) => id === records.name);
    return [...new Set([...members.map(({ pid }) => pid), ...marked])];
  };
}

/** Only its files are left, as after a reboot. A removal that was cut off must still be finished. */
export function isExtinct(records: MachineRecords): boolean {
  const processes = records.read("processes");
  if (!processes || records.read("condemned") || isAlive(processes.supervisor)) return false;
  return trackProcesses(records)().length === 0;
}

/** Without the extinct ones, which would bar a new store for ever although they protect nothing. */
export function findMachines(site: Site): TaggedMachine[] {
  return machineFolders(site).flatMap((records) => {
    const machine = records.read("machine");
    if (!machine || isExtinct(records)) return [];
    return [{ id: records.name, environmentId: machine.environmentId, release: machine.release }];
  });
}

export async function locateMachine(records: MachineRecords, signal: AbortSignal): Promise<MachineStatus> {
  const machine = records.read("machine");
  if (!machine) return { state: "gone" };
  const processes = records.read("processes");
  if (!processes) {
    const isStarting = markedProcesses(MACHINE_MARKER, (id) => id === records.name).length > 0;
    return isStarting ? { state: "starting" } : { state: "stopped", reason: "was never started" };
  }
  if (isAlive(processes.app)) return { state: "running", host: LOOPBACK, port: machine.port };
  // The supervisor reports the exit code once it has saved the last output.
  await poll(() => records.read("stopped") !== null || !isAlive(processes.supervisor), EXIT_REPORT_MS, signal);
  return { state: "stopped", reason: records.read("stopped")?.reason ?? "is no longer running" };
}
