// Creating, finding and removing machines on this host. A machine is a supervisor, the user's command, and all that it starts.
import { closeSync, openSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { basename, join } from "node:path";
import { json } from "node:stream/consumers";
import type { Counts } from "../../contracts/analysis.js";
import { CutoverError } from "../../contracts/errors.js";
import type { MachineStatus, TaggedMachine } from "../../contracts/platform.js";
import { systemClock } from "../../system/clock.js";
import { groupsOf, identifyProcess, markedProcesses, processesHolding, processState } from "../../system/processes.js";
import { sendSignal, type ProcessIdentity } from "../../system/processes.js";
import { poll } from "../common.js";
import { startDetached } from "./detached.js";
import { freePort, isAlive, listenError, LOOPBACK } from "./host.js";
import { addressRecords, MACHINE_PREFIX, machineFolders, machineRecords, makeFolder, removeFolder } from "./records.js";
import type { MachineRecords, Site, Stop } from "./records.js";

/** Every process of a machine inherits this variable, with the machine's id. */
const MACHINE_MARKER = "CUTOVER_MACHINE";
const FIRST_PORT = 20_000;
const END_OF_PORTS = 30_000;
const EXIT_REPORT_MS = 5000;
const COUNT_MS = 1000;
const CONNECTIONS_MS = 3000;
const GRACE_MS = 10_000;
const KILL_MS = 10_000;
const PORT_MS = 500;

/** Stands for a machine's port in its command and variables, so that the inputs are the same for every machine. */
export const OWN_PORT = "{cutover-port}";

/** What a machine runs. Only `stop` is written to the records. */
export type Launch = {
  directory: string;
  command: string[];
  env: Record<string, string>;
  stop?: Stop | undefined;
  /** To be masked in its output. */
  secrets: string[];
};

export type MachineRequest = { site: Site; environmentId: string; release: string; version: string; launch: Launch };

export interface SupervisorOrders extends Launch {
  site: Site;
  id: string;
}

/** Succeeds even if the command fails, as a cloud's create does when the app will not boot. */
export async function createMachine(request: MachineRequest): Promise<{ id: string; port: number }> {
  const { site, environmentId, release, version, launch } = request;
  const id = MACHINE_PREFIX + systemClock.randomId(12);
  const isReserved = (port: number): boolean =>
    port === site.port || machineFolders(site).some((other) => other.read("machine")?.port === port);
  let port = site.port;
  // A release's machines are created side by side. Two cannot take one port, as long as no `await` comes before the record.
  while (isReserved(port)) port = await freePort(FIRST_PORT, END_OF_PORTS);

  const records = machineRecords(site, id);
  makeFolder(records.folder);
  records.write("machine", { environmentId, release, port, stop: launch.stop });

  const marker = { [MACHINE_MARKER]: id };
  const withPort = (text: string): string => text.replaceAll(OWN_PORT, String(port));
  const env = {
    CUTOVER_VERSION: version,
    CUTOVER_RELEASE: release,
    // Servers such as Next.js's bind to it, and shells and containers set it to a name that is not loopback.
    ...(process.env.HOSTNAME !== undefined && { HOSTNAME: LOOPBACK }),
    ...Object.fromEntries(Object.entries(launch.env).map(([name, value]) => [name, withPort(value)])),
    PORT: String(port),
    ...marker,
  };
  const orders: SupervisorOrders = { ...launch, command: launch.command.map(withPort), env, site, id };
  await startDetached({
    executable: "local-supervisor",
    label: `${site.app}/${site.environment}/${release}`,
    marker,
    orders,
  });
  return { id, port };
}

const TETHER_FILE = "tether";
/** Above the descriptors that shell scripts use for their own ends. */
const TETHER_DESCRIPTOR = 15;
const STANDARD_STREAMS = 3;

/**
 * A daemon leaves its process group, and may overwrite its environment with a title, as nginx does. What it tends to keep
 * is an open file that it knows nothing about: the tether. That file is deleted at once, so it can only be inherited.
 * `start` gets what to add to `stdio` after the standard streams.
 */
export function withTether<T>(machineFolder: string, start: (stdio: ("ignore" | number)[]) => T): T {
  const path = join(machineFolder, TETHER_FILE);
  const file = openSync(path, "w", 0o600);
  try {
    rmSync(path);
    return start([...Array<"ignore">(TETHER_DESCRIPTOR - STANDARD_STREAMS).fill("ignore"), file]);
  } finally {
    closeSync(file);
  }
}

function tetheredProcesses(machineFolder: string): ProcessIdentity[] {
  // The system gives the path with its links resolved. The folder's own name is the machine's id.
  const ending = `/${basename(machineFolder)}/${TETHER_FILE}`;
  const holders = processesHolding(TETHER_DESCRIPTOR, (path) => path.replace(/ \(deleted\)$/, "").endsWith(ending));
  return holders.flatMap((pid) => identifyProcess(pid) ?? []);
}

/**
 * Returns a function that lists the machine's processes. It looks in three ways: by process group, which finds a process
 * that dropped its environment; by the marker, which finds one that left the group; and by the tether, which finds a
 * daemon. It remembers a group, so that the other members are still found after the one that led to it has ended.
 */
function trackProcesses(records: MachineRecords): () => number[] {
  let members: ProcessIdentity[] = [];
  return () => {
    const { supervisor, app } = records.read("processes") ?? {};
    const known = [supervisor, app, ...tetheredProcesses(records.folder), ...members];
    members = groupsOf(known.filter((identity) => identity != null));
    const marked = markedProcesses(MACHINE_MARKER, (id) => id === records.name);
    return [...new Set([...members.map(({ pid }) => pid), ...marked])];
  };
}

/** Whether only a machine's files are left, as after a reboot. False for one whose removal was cut off and must be finished. */
export function isDead(records: MachineRecords): boolean {
  const processes = records.read("processes");
  if (!processes || records.read("condemned") || isAlive(processes.supervisor)) return false;
  return trackProcesses(records)().length === 0;
}

/** Leaves out dead machines: their records would make every deploy from a new store refuse, although nothing runs. */
export function findMachines(site: Site): TaggedMachine[] {
  return machineFolders(site).flatMap((records) => {
    const machine = records.read("machine");
    if (!machine || isDead(records)) return [];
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
  await poll("host", EXIT_REPORT_MS, () => records.read("stopped") !== null || !isAlive(processes.supervisor), signal);
  return { state: "stopped", reason: records.read("stopped")?.reason ?? "is no longer running" };
}

/** Open connections by machine, and from an earlier cutover's forwarder the requests by release. */
type ForwarderCounts = Partial<Record<`${typeof MACHINE_PREFIX}${string}`, number>> & {
  requests?: Record<string, Counts>;
};

/** Empty if the forwarder does not answer. */
export async function askForwarder(site: Site): Promise<ForwarderCounts> {
  const forwarder = addressRecords(site).read("forwarder");
  if (!forwarder || !isAlive(forwarder.process)) return {};
  const socket = connect({ host: LOOPBACK, port: forwarder.countPort, signal: AbortSignal.timeout(COUNT_MS) });
  return (await json(socket).catch(() => ({}))) as ForwarderCounts;
}

/** How many forwarded connections a machine has. A forwarder that does not answer has none worth waiting for. */
export async function openConnections(site: Site, machine: string): Promise<number> {
  return (await askForwarder(site))[machine as `local-${string}`] ?? 0;
}

async function endProcesses(records: MachineRecords, signal?: AbortSignal): Promise<void> {
  const processes = trackProcesses(records);
  // The supervisor goes last: it holds the app's output open, and keeps the group's number from being reused.
  const supervisor = records.read("processes")?.supervisor?.pid;
  const others = (): number[] => processes().filter((pid) => pid !== supervisor);
  const { signal: stopSignal = "SIGTERM", timeoutMs = GRACE_MS } = records.read("machine")?.stop ?? {};
  for (const pid of others()) sendSignal(pid, stopSignal);
  await poll("host", timeoutMs, () => others().length === 0, signal);

  const killAll = (): boolean => {
    const rest = others();
    const targets = rest.length > 0 ? rest : processes();
    for (const pid of targets) sendSignal(pid, "SIGKILL");
    return targets.length === 0;
  };
  if (await poll("host", KILL_MS, killAll, signal)) return;
  const message = `The machine ${records.name} has processes that will not end: ${processes().join(", ")}.`;
  throw new CutoverError("machine-not-ended", message, { hint: "End them, and run `cutover prune`." });
}

/** Whatever still has the machine's port is reported and not killed. It may be the app's daemon, or another program. */
async function requireFreePort(records: MachineRecords, port: number, signal?: AbortSignal): Promise<void> {
  const supervisor = records.read("processes")?.supervisor;
  // Nothing of a machine outlives a reboot.
  if (!supervisor || processState(supervisor) === "unknown") return;
  if (await poll("host", PORT_MS, async () => (await listenError(port)) !== "EADDRINUSE", signal)) return;
  // The advice is in the message, because a hint does not pass through Pulumi.
  throw new CutoverError(
    "machine-not-ended",
    `Something still listens on port ${port} of the machine ${records.name}, perhaps a daemon that its command started. ` +
      `Find it with \`lsof -i :${port}\` and end it, or, if it is not the machine's, delete ${records.folder}.`,
    { hint: "Then run the command again." },
  );
}

/** Lets forwarded connections end, asks the machine's processes to stop, and kills those that do not. */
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
  await poll("host", CONNECTIONS_MS, async () => (await openConnections(site, machine.id)) === 0, signal);
  await endProcesses(records, signal);
  if (tags) await requireFreePort(records, tags.port, signal);
  records.remove("machine");
  removeFolder(records.folder);
}
