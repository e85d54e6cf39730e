// The address stack: making it, removing it, and finding what an attempt that was cut off has allocated.
import type { ProgramCall } from "../../contracts/engine.js";
import type { Leftover } from "../../contracts/results.js";
import { persistently } from "../../system/deadline.js";
import { leaveStack } from "../loop/decide/failure.js";
import { fact, remember } from "../loop/seen.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { probeAdoptee } from "../machines/adopted.js";
import { addressIn } from "../machines/outputs.js";
import { recordStrays, removeStray, warnOfNoSearch } from "../machines/strays.js";
import { addressStackName, plainHash } from "../model/layout.js";
import { certain, findRelease, holderOf } from "../model/queries.js";
import type { State } from "../model/state.js";
import { stray } from "../model/strays.js";
import { destroyOperation, upOperation, type Reader } from "../world.js";

/** This run has looked for addresses that a cut-off attempt may have allocated. */
export const ADDRESSES_SEARCHED = fact("new-run");

/** For how long an allocation that was cut off is looked for, in case it lands late. */
const ATTEMPT_MEMORY_MS = 60 * 60_000;
/** For how long the cloud may still be busy with an address whose machine has just gone. */
const BUSY_WAIT_MS = 3 * 60_000;

const MAY_BE_OURS =
  "A run that was cut off may have allocated it. Nothing proves that, so release it by hand if it is unused.";

/**
 * The call of the address program. It names the holder's machines, because a router that switches by `up` would
 * otherwise take the address from them.
 */
export function addressCall({ world, state }: Reader): ProgramCall {
  const holder = findRelease(state, holderOf(state));
  const pool = holder && { release: holder.id, machines: holder.machines };
  return world.router.addressProgram({ environmentId: state.environmentId, target: pool?.machines[0] ?? null, pool });
}

export function addressCallHash({ world, state }: Pick<Reader, "world" | "state">): string {
  return plainHash(world.router.addressProgram({ environmentId: state.environmentId, target: null }));
}

function titleFor({ address }: State): string {
  return address ? "Update the address" : "Set up the address";
}

export const addressStep = defineStep<object, null>({
  name: "address",
  perform: bringUpAddress,
  respond: () => [],
  describe: (_, { state }) => titleFor(state),
  predict: (_, view) => ({
    found: null,
    records: [
      { type: "address-ready", record: { address: { host: "" }, stack: "", call: view.addressCall }, holder: null },
    ],
  }),
});

function bringUpAddress(context: StepContext): Promise<null> {
  const { world, state, signal } = context;
  const { router, engine, config } = world;
  const { environmentId } = state;
  const stack = addressStackName(config, state);
  const isNew = state.address === null;
  return context.show("address", titleFor(state), async () => {
    const idle = isNew ? ((await router.idleAddresses?.(environmentId, signal)) ?? []) : [];
    await context.record({ type: "address-intended", stack, known: idle.map(({ host }) => host) });
    const fresh = isNew && !state.addressAttempt?.stack;
    const address = addressIn(await engine.up(stack, addressCall(context), { ...upOperation(context), fresh }));
    // An existing address may come with a server that was built by hand. It is live until a release replaces it.
    const [machineId, ...others] = isNew ? Object.keys((await router.read?.(address, signal)) ?? {}) : [];
    const holder = machineId ? await probeAdoptee(context, address, machineId, others) : null;
    await context.record({ type: "address-ready", record: { address, stack, call: addressCallHash(context) }, holder });
    return [null, holder ? `${address.host}, now on machine ${holder.machine.id}` : address.host];
  });
}

export const destroyAddressStep = defineStep<object, null>({
  name: "destroy-address",
  perform: removeAddress,
  respond: () => [],
  ifFailed: ({ error, purpose }, _, known) => (purpose === "clean-up" ? leaveStack(known, "address", [], error) : null),
  describe: () => null,
  predict: () => ({ found: null, records: [{ type: "address-removed" }] }),
});

function removeAddress(context: StepContext): Promise<null> {
  const { world, state, signal } = context;
  const { clock, engine, router } = world;
  const stack = state.address ? state.address.stack : (state.addressAttempt?.stack ?? null);
  return context.show("destroy-address", "Remove the address", async (progress) => {
    await context.record({ type: "address-removing" });
    if (stack) {
      const destroy = (): Promise<void> => engine.destroy(stack, { ...destroyOperation(context), unprotect: true });
      await persistently(clock, BUSY_WAIT_MS, signal, destroy, ({ message }) => {
        const wasBusy = router.wasBusy?.(message) ?? false;
        if (wasBusy) progress("the cloud is still busy with it");
        return wasBusy;
      });
    }
    await context.record({ type: "address-removed" });
    return [null, stack ? null : "it was adopted, so it stays"];
  });
}

export const lookForAddressesStep = defineStep<object, null>({
  name: "look-for-addresses",
  perform: removeStrayAddresses,
  respond: () => [remember(ADDRESSES_SEARCHED)],
  ifFailed: ({ error }) => [remember(ADDRESSES_SEARCHED), warnOfNoSearch(error)],
  describe: () => null,
  predict: () => ({ found: null }),
});

async function removeStrayAddresses(context: StepContext): Promise<null> {
  const { world, state, signal } = context;
  const { router, clock } = world;
  const attempt = certain(state.addressAttempt, "address attempt");
  const isRecent = clock.date().getTime() - Date.parse(attempt.at) < ATTEMPT_MEMORY_MS;
  const strays: Leftover[] = [];
  for (const address of (await router.idleAddresses?.(state.environmentId, signal)) ?? []) {
    const { host, ours } = address;
    const isSuspect = !attempt.known.includes(host) && (isRecent || state.strays.some(({ id }) => id === host));
    if (host === state.address?.address.host || !(ours || isSuspect)) continue;
    const remove = async (): Promise<void> => router.removeAddress?.(address, state.environmentId, signal);
    const reason = ours ? await removeStray(context, "address", host, remove) : MAY_BE_OURS;
    if (reason !== null) strays.push(stray("address", host, reason));
  }
  await recordStrays(context, "address", strays);
  // With no address, the attempt is the only record of its stack, so it stays open until that stack is destroyed.
  const isAccounted = state.address !== null || attempt.stack === null;
  if (strays.length === 0 && isAccounted && (!isRecent || state.address === null))
    await context.record({ type: "address-attempt-settled" });
  return null;
}
