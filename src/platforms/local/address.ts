// The local platform's address is a fixed port on loopback. Behind it runs a listener: either cutover's own forwarder, or
// HAProxy with the process that keeps it running.
import { CutoverError, messageOf } from "../../contracts/errors.js";
import type { Address, MoveAnswer, Router } from "../../contracts/platform.js";
import { endMarkedProcesses, sendSignal } from "../../system/processes.js";
import { poll } from "../common.js";
import { STARTED, startDetached } from "./detached.js";
import { isAlive, listenError, LOOPBACK } from "./host.js";
import { isDead } from "./machines.js";
import { addressRecords, machineFolders, makeFolder, removeFolder, removeSocket, siteHash } from "./records.js";
import { sitesOn, type Site } from "./records.js";

/** A listener's process writes the record of the same name. */
export type Listener = "forwarder" | "balancer";

const MARKER = "CUTOVER_FORWARDER";
const ANSWER_MS = 1000;
const END_MS = 10_000;

export function isRunning(site: Site, listener: Listener): boolean {
  return isAlive(addressRecords(site).read(listener)?.process);
}

/** HAProxy goes on serving if its keeper dies. */
export function isListening(site: Site, listener: Listener): boolean {
  return isRunning(site, listener) || (listener === "balancer" && isAlive(addressRecords(site).read("haproxy")));
}

function portError({ port }: Site, code: string): CutoverError {
  const other = "choose another `port` in local({ … })";
  if (code !== "EADDRINUSE") {
    return new CutoverError("port-unusable", `Cannot listen on ${LOOPBACK}:${port} (${code}).`, {
      hint: `Ports below 1024 need privileges: ${other}.`,
    });
  }
  const owner = sitesOn(port).find((site) => isListening(site, "forwarder") || isListening(site, "balancer"));
  const who = owner ? `the cutover environment "${owner.environment}" of the app "${owner.app}"` : "another program";
  return new CutoverError("port-taken", `Port ${port} on ${LOOPBACK} is taken by ${who}.`, {
    hint: `${owner ? "Run `cutover destroy` there" : "Stop that program"}, or ${other}.`,
  });
}

/** Waits a moment for the listener's record. A listener that a killed command started may have the port and no record yet. */
function appears(site: Site, listener: Listener, signal?: AbortSignal): Promise<boolean> {
  return poll("host", addressRecords(site).read("address") ? ANSWER_MS : 0, () => isRunning(site, listener), signal);
}

export async function requirePort(site: Site, listener: Listener, signal: AbortSignal): Promise<void> {
  const code = isListening(site, listener) ? null : await listenError(site.port);
  if (code !== null && !(await appears(site, listener, signal))) throw portError(site, code);
}

export async function ensureListener(site: Site, listener: Listener, signal?: AbortSignal): Promise<void> {
  if (isRunning(site, listener)) return;
  const label = `${site.app}/${site.environment}:${site.port}`;
  const marker = { [MARKER]: siteHash(site) };
  const answer = await startDetached({ executable: `local-${listener}`, label, marker, orders: site, signal });
  if (answer !== STARTED && !(await appears(site, listener, signal))) throw portError(site, answer);
}

/** Marks the address as this environment's. */
export function claimAddress(site: Site, environmentId: string): void {
  const records = addressRecords(site);
  makeFolder(records.folder);
  if (records.read("address")?.environmentId !== environmentId) records.write("address", { environmentId });
}

/** A listener may be running already, if a create was cut off or the store was lost. It is then kept, with its targets. */
export async function createAddress(
  site: Site,
  environmentId: string,
  listener: Listener = "forwarder",
): Promise<void> {
  claimAddress(site, environmentId);
  if (!isListening(site, listener))
    for (const name of ["target", "split", "pools"] as const) addressRecords(site).remove(name);
  await ensureListener(site, listener);
}

/** Leaves alone an address that another store has taken over since. */
export async function removeAddress(site: Site, environmentId: string): Promise<void> {
  const records = addressRecords(site);
  if ((records.read("address")?.environmentId ?? environmentId) !== environmentId) return;
  const known = [records.read("forwarder")?.process, records.read("balancer")?.process, records.read("haproxy")];
  for (const { pid } of known.filter(isAlive)) sendSignal(pid, "SIGKILL");
  await endMarkedProcesses(MARKER, (value) => value === siteHash(site));
  if (!(await poll("host", END_MS, () => !known.some(isAlive)))) {
    throw new CutoverError("forwarder-not-ended", `What listens on port ${site.port} will not end.`);
  }
  for (const machine of machineFolders(site)) {
    if (!machine.read("machine") || isDead(machine)) removeFolder(machine.folder);
  }
  removeSocket(site);
  removeFolder(records.folder);
}

/** Reads are synchronous, but their failures must arrive as rejections. */
export function later<T>(read: () => T | Promise<T>): Promise<T> {
  return Promise.resolve().then(read);
}

/** The answer for a move that failed and cannot take effect later. */
export function refusal(error: unknown, signal: AbortSignal): MoveAnswer {
  signal.throwIfAborted();
  const hint = error instanceof CutoverError ? error.hint : null;
  return { outcome: "refused", reason: [messageOf(error), hint].filter(Boolean).join(" "), retryAfterMs: null };
}

/** The part of a router that is the same for both listeners. */
export function addressKeeping(
  site: Site,
  listener: Listener,
  isIdle: () => boolean | Promise<boolean>,
): Pick<Router, "readLagMs" | "lateMoveMs" | "addressProgram" | "findAddress" | "idleAddresses" | "removeAddress"> {
  const address: Address = { host: LOOPBACK, port: site.port };
  return {
    readLagMs: 0,
    // A move that was killed may have been starting the listener, which then still comes up.
    lateMoveMs: 2000,
    addressProgram: ({ environmentId }) => ({
      program: "local/address",
      args: { site, environmentId, ...(listener === "balancer" && { listener }) },
    }),
    findAddress: () => later(() => (isListening(site, listener) ? address : null)),
    async idleAddresses(environmentId) {
      const tags = addressRecords(site).read("address");
      return tags && (await isIdle()) ? [{ ...address, ours: tags.environmentId === environmentId }] : [];
    },
    removeAddress: (_address, environmentId) => removeAddress(site, environmentId),
  };
}
