// The address stack: making it, removing it, and finding what a cut-off attempt allocated.
import type { Leftover } from "../../contracts/results.js";
import { addressStackName, plainHash } from "../layout.js";
import { certain, findRelease } from "../model/queries.js";
import type { Reader } from "../reader.js";
import { examineAdoptee } from "./adoptee.js";
import { destroyOperation, upOperation, type StepContext } from "./context.js";
import { addressIn } from "./outputs.js";
import { noteStrays, removeStray, stray } from "./sweep.js";

/** For how long an allocation that was cut off is looked for, in case it lands late. */
const ATTEMPT_MEMORY_MS = 60 * 60_000;

const UNPROVEN =
  "A run that was cut off may have allocated it. Nothing proves that, so release it by hand if it is unused.";

export function addressCallHash({ world, state }: Reader): string {
  return plainHash(world.router.addressProgram({ environmentId: state.environmentId, target: null }));
}

export async function bringUpAddress(context: StepContext): Promise<void> {
  const { session, world, state, signal } = context;
  const { router, engine, config } = world;
  const { environmentId } = state;
  const stack = addressStackName(config, state);
  const isNew = state.address === null;
  await session.step("address", isNew ? "Set up the address" : "Update the address", async () => {
    const idle = isNew ? ((await router.idleAddresses?.(environmentId, signal)) ?? []) : [];
    await session.record({ type: "address-intended", stack, known: idle.map(({ host }) => host) });
    const target = findRelease(state, state.holder)?.machines[0] ?? null;
    const fresh = isNew && !state.addressAttempt?.stack;
    const address = addressIn(
      await engine.up(stack, router.addressProgram({ environmentId, target }), { ...upOperation(context), fresh }),
    );
    // An existing address may come with a server that was built by hand. It is live until a release replaces it.
    const [machineId] = isNew ? Object.keys((await router.read?.(address, signal)) ?? {}) : [];
    const holder = machineId ? await examineAdoptee(context, address, machineId) : null;
    await session.record({ type: "address-ready", record: { address, stack, call: addressCallHash(context) }, holder });
    return holder ? `${address.host}, now on machine ${holder.machine.id}` : address.host;
  });
}

export async function destroyAddress(context: StepContext): Promise<void> {
  const { session, world, state } = context;
  const stack = state.address ? state.address.stack : (state.addressAttempt?.stack ?? null);
  await session.step("destroy-address", "Remove the address", async () => {
    await session.record({ type: "address-removing" });
    if (stack) await world.engine.destroy(stack, { ...destroyOperation(context), unprotect: true });
    await session.record({ type: "address-removed" });
    return stack ? null : "it was adopted, so it stays";
  });
}

export async function lookForAddresses(context: StepContext): Promise<void> {
  const { session, world, state, signal } = context;
  const { router, clock } = world;
  const attempt = certain(state.addressAttempt, "address attempt");
  session.facts.add("address attempt looked into");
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
}
