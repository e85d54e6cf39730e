// The address stack: making it, removing it, finding what a cut-off attempt allocated, and a server that came with it.
import type { ProgramCall } from "../../contracts/engine.js";
import type { Address } from "../../contracts/platform.js";
import type { Leftover } from "../../contracts/results.js";
import { persistently } from "../../system/deadline.js";
import { isVersion } from "../../system/versions.js";
import { stray } from "../decision/clean-up.js";
import type { Observation } from "../decision/view.js";
import { addressStackName, plainHash, releaseId } from "../layout.js";
import { statusesOf } from "../locate.js";
import type { Adoptee } from "../model/entries.js";
import { certain, findRelease, holderOf } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { targetAt } from "../probe.js";
import { needsSealing, plainCheck, proofOf, sealedForm } from "../proof.js";
import { sealOrWarn } from "../sealed.js";
import { DONE, type StepContext } from "../session.js";
import { destroyOperation, upOperation, type Reader } from "../world.js";
import { addressIn } from "./outputs.js";
import { noteStrays, removeStray } from "./sweep.js";

/** For how long an allocation that was cut off is looked for, in case it lands late. */
const ATTEMPT_MEMORY_MS = 60 * 60_000;

/** For how long the cloud may still be busy with an address whose machine has just gone. */
const BUSY_WAIT_MS = 3 * 60_000;

const UNPROVEN =
  "A run that was cut off may have allocated it. Nothing proves that, so release it by hand if it is unused.";

/** With the machine that has the address, for a router that switches by `up`. */
export function addressCall({ world, state }: Reader): ProgramCall {
  const holder = findRelease(state, holderOf(state));
  const pool = holder && { release: holder.id, machines: holder.machines };
  return world.router.addressProgram({ environmentId: state.environmentId, target: pool?.machines[0] ?? null, pool });
}

export function addressCallHash({ world, state }: Reader): string {
  return plainHash(world.router.addressProgram({ environmentId: state.environmentId, target: null }));
}

export function bringUpAddress(context: StepContext): Promise<Observation> {
  const { session, world, state, signal } = context;
  const { router, engine, config } = world;
  const { environmentId } = state;
  const stack = addressStackName(config, state);
  const isNew = state.address === null;
  return session.step("address", isNew ? "Set up the address" : "Update the address", async () => {
    const idle = isNew ? ((await router.idleAddresses?.(environmentId, signal)) ?? []) : [];
    await session.record({ type: "address-intended", stack, known: idle.map(({ host }) => host) });
    const fresh = isNew && !state.addressAttempt?.stack;
    const address = addressIn(await engine.up(stack, addressCall(context), { ...upOperation(context), fresh }));
    // An existing address may come with a server that was built by hand. It is live until a release replaces it.
    const [machineId, ...others] = isNew ? Object.keys((await router.read?.(address, signal)) ?? {}) : [];
    const holder = machineId ? await probeAdoptee(context, address, machineId, others) : null;
    await session.record({ type: "address-ready", record: { address, stack, call: addressCallHash(context) }, holder });
    return [DONE, holder ? `${address.host}, now on machine ${holder.machine.id}` : address.host];
  });
}

export function destroyAddress(context: StepContext): Promise<Observation> {
  const { session, world, state, signal } = context;
  const { clock, engine, router } = world;
  const stack = state.address ? state.address.stack : (state.addressAttempt?.stack ?? null);
  return session.step("destroy-address", "Remove the address", async (progress) => {
    await session.record({ type: "address-removing" });
    if (stack) {
      const destroy = (): Promise<void> => engine.destroy(stack, { ...destroyOperation(context), unprotect: true });
      await persistently(clock, BUSY_WAIT_MS, signal, destroy, ({ message }) => {
        const wasBusy = router.wasBusy?.(message) ?? false;
        if (wasBusy) progress("the cloud is still busy with it");
        return wasBusy;
      });
    }
    await session.record({ type: "address-removed" });
    return [DONE, stack ? null : "it was adopted, so it stays"];
  });
}

export async function lookForAddresses(context: StepContext): Promise<Observation> {
  const { session, world, state, signal } = context;
  const { router, clock } = world;
  const attempt = certain(state.addressAttempt, "address attempt");
  const isRecent = clock.date().getTime() - Date.parse(attempt.at) < ATTEMPT_MEMORY_MS;
  const strays: Leftover[] = [];
  for (const address of (await router.idleAddresses?.(state.environmentId, signal)) ?? []) {
    const { host, ours } = address;
    const isSuspect = !attempt.known.includes(host) && (isRecent || state.strays.some(({ id }) => id === host));
    if (host === state.address?.address.host || !(ours || isSuspect)) continue;
    const remove = async (): Promise<void> => router.removeAddress?.(address, state.environmentId, signal);
    const reason = ours ? await removeStray(context, "address", host, remove) : UNPROVEN;
    if (reason !== null) strays.push(stray("address", host, reason));
  }
  await noteStrays(session, "address", strays);
  // Without an address, the attempt is the only record of its stack.
  const isAccounted = state.address !== null || attempt.stack === null;
  if (strays.length === 0 && isAccounted && (!isRecent || state.address === null))
    await session.record({ type: "address-attempt-settled" });
  return { kind: "addresses-searched" };
}

/** For a server that passes none of the checks: it is at least expected to answer. */
const ANY_ANSWER = plainCheck("GET /", "/", [200, 204, 301, 302, 303, 307, 308, 401, 403, 404]);

/** Notes what a server that cutover did not build answers through the address. Going back to it expects no more. */
export async function probeAdoptee(
  reader: Reader,
  address: Address,
  machineId: string,
  others: string[] = [],
): Promise<Adoptee> {
  const { world, state, signal } = reader;
  const { config, prober, clock } = world;
  const { results } = await prober.round(
    targetAt(config.endpoint, address, { version: null, via: "address" }),
    config.checks,
    signal,
  );
  const named = results.find((result) => result.passed && result.version !== null)?.version ?? null;
  const version = named !== null && isVersion(named) ? named : null;
  const checks = config.checks.filter((_, index) => results[index]?.passed);
  const suite = { checks: checks.length > 0 ? checks : [ANY_ANSWER], endpoint: config.endpoint };
  const adoptee = {
    id: releaseId(state, clock.randomId(6)),
    machine: { id: machineId, host: null },
    ...(others.length > 0 && { others: others.map((id) => ({ id, host: null })) }),
    version,
    proof: proofOf(suite),
  };
  if (needsSealing(adoptee.proof)) await sealOrWarn(reader, adoptee, "checks", sealedForm(suite));
  return adoptee;
}

export async function lookForAdopted(context: StepContext, { id, machines }: Release): Promise<Observation> {
  const statuses = await statusesOf(context, machines);
  return { kind: "located", release: id, isGone: statuses.every((status) => status?.state === "gone") };
}
