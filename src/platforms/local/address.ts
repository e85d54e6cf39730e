// The address is a forwarder on a fixed loopback port. It reads its target for each new connection, so a move is one
// atomic write.
import { createHash } from "node:crypto";
import { connect } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { CutoverError } from "../../contracts/errors.js";
import { endMarkedProcesses, sendSignal, type ProcessIdentity } from "../../system/processes.js";
import { STARTED, startDetached } from "./detached.js";
import { isAlive, isExtinct, machineFolders, machineRecords } from "./machines.js";
import { poll } from "./poll.js";
import { listenError, LOOPBACK } from "./ports.js";
import { makeFolder, Records, removeFolder, siteFolder, sitesOn, type Site } from "./records.js";

const FORWARDER_MARKER = "CUTOVER_FORWARDER";
const ANSWER_MS = 1000;
const END_MS = 10_000;

interface AddressFiles {
  /** Written before the forwarder starts. */
  address: { environmentId: string };
  /** Written by the forwarder once it listens. `countPort` answers with the open connections of each machine. */
  forwarder: { process: ProcessIdentity | null; countPort: number };
  target: { machine: string };
}

export function addressRecords(site: Site): Records<AddressFiles> {
  return new Records(join(siteFolder(site), "address"));
}

export function isForwarding(site: Site): boolean {
  return isAlive(addressRecords(site).read("forwarder")?.process);
}

/** The machine that new connections go to. One that was removed has lost the address, as on a cloud. */
export function targetOf(site: Site): { id: string; port: number } | null {
  const id = addressRecords(site).read("target")?.machine;
  const machine = id === undefined ? null : machineRecords(site, id).read("machine");
  return id !== undefined && machine ? { id, port: machine.port } : null;
}

export function holderOf(site: Site): string | null {
  return isForwarding(site) ? (targetOf(site)?.id ?? null) : null;
}

function portError({ port }: Site, code: string): CutoverError {
  const other = "choose another `port` in local({ … })";
  if (code !== "EADDRINUSE") {
    return new CutoverError("port-unusable", `Cannot listen on ${LOOPBACK}:${port} (${code}).`, {
      hint: `Ports below 1024 need privileges: ${other}.`,
    });
  }
  const owner = sitesOn(port).find(isForwarding);
  const who = owner ? `the cutover environment "${owner.environment}" of the app "${owner.app}"` : "another program";
  return new CutoverError("port-taken", `Port ${port} on ${LOOPBACK} is taken by ${who}.`, {
    hint: `${owner ? "Run `cutover destroy` there" : "Stop that program"}, or ${other}.`,
  });
}

/** A forwarder whose parent was killed may be listening, and about to say so. */
function forwarderAppears(site: Site, signal?: AbortSignal): Promise<boolean> {
  return poll(() => isForwarding(site), addressRecords(site).read("address") ? ANSWER_MS : 0, signal);
}

export async function requirePort(site: Site, signal: AbortSignal): Promise<void> {
  const code = isForwarding(site) ? null : await listenError(site.port);
  if (code !== null && !(await forwarderAppears(site, signal))) throw portError(site, code);
}

function markerOf(site: Site): string {
  return createHash("sha256").update(siteFolder(site)).digest("hex").slice(0, 16);
}

async function ensureForwarder(site: Site, signal?: AbortSignal): Promise<void> {
  if (isForwarding(site)) return;
  const label = `${site.app}/${site.environment}:${site.port}`;
  const marker = { [FORWARDER_MARKER]: markerOf(site) };
  const answer = await startDetached({ executable: "local-forwarder", label, marker, orders: site, signal });
  if (answer !== STARTED && !(await forwarderAppears(site, signal))) throw portError(site, answer);
}

/** Takes over a forwarder that is running, with its target: a create was cut off, or the store was lost. */
export async function createAddress(site: Site, environmentId: string): Promise<void> {
  const records = addressRecords(site);
  makeFolder(records.folder);
  records.write("address", { environmentId });
  if (!isForwarding(site)) records.remove("target");
  await ensureForwarder(site);
}

/** Also starts the forwarder again, if it died. */
export async function moveAddress(site: Site, environmentId: string, to: string, signal: AbortSignal): Promise<void> {
  if (!machineRecords(site, to).read("machine")) throw new CutoverError("machine-gone", `There is no machine ${to}.`);
  const records = addressRecords(site);
  makeFolder(records.folder);
  if (records.read("address")?.environmentId !== environmentId) records.write("address", { environmentId });
  records.write("target", { machine: to });
  await ensureForwarder(site, signal);
}

/** Leaves alone an address that another store has taken over since. */
export async function removeAddress(site: Site, environmentId: string): Promise<void> {
  const records = addressRecords(site);
  if ((records.read("address")?.environmentId ?? environmentId) !== environmentId) return;
  const forwarder = records.read("forwarder")?.process;
  if (isAlive(forwarder)) sendSignal(forwarder.pid, "SIGKILL");
  await endMarkedProcesses(FORWARDER_MARKER, (value) => value === markerOf(site));
  if (!(await poll(() => !isAlive(forwarder), END_MS))) {
    throw new CutoverError("forwarder-not-ended", `The forwarder on port ${site.port} will not end.`);
  }
  for (const machine of machineFolders(site)) {
    if (!machine.read("machine") || isExtinct(machine)) removeFolder(machine.folder);
  }
  removeFolder(records.folder);
}

/** How many forwarded connections a machine has. A forwarder that does not answer has none worth waiting for. */
export async function openConnections(site: Site, machine: string): Promise<number> {
  const forwarder = addressRecords(site).read("forwarder");
  if (!forwarder || !isAlive(forwarder.process)) return 0;
  const socket = connect({ host: LOOPBACK, port: forwarder.countPort, signal: AbortSignal.timeout(ANSWER_MS) });
  const counts = (await json(socket).catch(() => ({}))) as Record<string, number>;
  return counts[machine] ?? 0;
}
