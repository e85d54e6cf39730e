// A forwarder on a fixed loopback port as the router. The forwarder, local-forwarder.main.ts, reads its target for each new
// connection, so a move is one atomic write.
import { CutoverError, messageOf } from "../../contracts/errors.js";
import type { Address, Router } from "../../contracts/platform.js";
import { endMarkedProcesses, sendSignal } from "../../system/processes.js";
import { sha256 } from "../../system/sha256.js";
import { heldBy, ONE_MACHINE_AT_A_TIME, poll } from "../common.js";
import { isAlive, listenError, LOOPBACK, STARTED, startDetached } from "./host.js";
import { isDead } from "./machines.js";
import { addressRecords, machineFolders, machineRecords, makeFolder, removeFolder } from "./records.js";
import { siteFolder, sitesOn, type Site } from "./records.js";

const FORWARDER_MARKER = "CUTOVER_FORWARDER";
const ANSWER_MS = 1000;
const END_MS = 10_000;

function isForwarding(site: Site): boolean {
  return isAlive(addressRecords(site).read("forwarder")?.process);
}

/** The machine that new connections go to. One that was removed has lost the address, as on a cloud. */
export function targetOf(site: Site): { id: string; port: number } | null {
  const id = addressRecords(site).read("target")?.machine;
  const machine = id === undefined ? null : machineRecords(site, id).read("machine");
  return id !== undefined && machine ? { id, port: machine.port } : null;
}

function holderOf(site: Site): string | null {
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
  return poll("host", addressRecords(site).read("address") ? ANSWER_MS : 0, () => isForwarding(site), signal);
}

async function requirePort(site: Site, signal: AbortSignal): Promise<void> {
  const code = isForwarding(site) ? null : await listenError(site.port);
  if (code !== null && !(await forwarderAppears(site, signal))) throw portError(site, code);
}

function markerOf(site: Site): string {
  return sha256(siteFolder(site)).slice(0, 16);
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
async function moveAddress(site: Site, environmentId: string, to: string, signal: AbortSignal): Promise<void> {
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
  if (!(await poll("host", END_MS, () => !isAlive(forwarder)))) {
    throw new CutoverError("forwarder-not-ended", `The forwarder on port ${site.port} will not end.`);
  }
  for (const machine of machineFolders(site)) {
    if (!machine.read("machine") || isDead(machine)) removeFolder(machine.folder);
  }
  removeFolder(records.folder);
}

/** Reads are synchronous, but their failures must arrive as rejections. */
function later<T>(read: () => T): Promise<T> {
  return Promise.resolve().then(read);
}

export function forwarderRouter(site: Site): Router {
  const address: Address = { host: LOOPBACK, port: site.port };
  return {
    can: ONE_MACHINE_AT_A_TIME,
    readLagMs: 0,
    // A move that was killed may have been starting a forwarder, which then still comes up.
    lateMoveMs: 2000,

    preflight: (_address, signal) => requirePort(site, signal).then(() => []),
    addressProgram: ({ environmentId }) => ({ program: "local/address", args: { site, environmentId } }),

    async route({ environmentId, targets }, signal) {
      signal.throwIfAborted();
      try {
        await moveAddress(site, environmentId, targets[0].machines[0].id, signal);
        return { outcome: "done" };
      } catch (error) {
        signal.throwIfAborted();
        const hint = error instanceof CutoverError ? error.hint : null;
        return { outcome: "refused", reason: [messageOf(error), hint].filter(Boolean).join(" "), retryAfterMs: null };
      }
    },
    read: () => later(() => heldBy(holderOf(site))),

    findAddress: () => later(() => (isForwarding(site) ? address : null)),
    idleAddresses: (environmentId) =>
      later(() => {
        const tags = addressRecords(site).read("address");
        return tags && holderOf(site) === null ? [{ ...address, ours: tags.environmentId === environmentId }] : [];
      }),
    removeAddress: (_address, environmentId) => removeAddress(site, environmentId),
  };
}
