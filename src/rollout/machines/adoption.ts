// For `cutover adopt`: makes the journal agree with where the address is.
import type { Machine } from "../../contracts/platform.js";
import type { Invocation } from "../loop/invocation.js";
import type { Owner } from "../loop/owner.js";
import { settingsOf } from "../loop/settings.js";
import type { Adoptee } from "../model/entries.js";
import { holderOf, isGoingBack, releaseWithMachine } from "../model/queries.js";
import { driftError, isAllOn } from "../model/routing.js";
import { isUnusedSpare } from "../model/spare.js";
import type { AddressRecord, Run, State } from "../model/state.js";
import { foreignAmong, straysAmong } from "../model/strays.js";
import { requireRouting } from "../traffic/routing.js";
import { holderToAdopt } from "./adopted.js";

async function findAddress({ world, state, signal }: Owner): Promise<AddressRecord | null> {
  if (state.address) return state.address;
  const address = await world.router.findAddress?.(signal);
  return address ? { address, stack: null, call: null } : null;
}

/** Whether the open run may end where it stands. If it has failed to go back from its green, it stops trying. */
export async function giveUpForAdoption(owner: Owner, run: Run): Promise<boolean> {
  const { state } = owner;
  const routing = await requireRouting(owner);
  if (isGoingBack(state) && isAllOn(routing, run.green) && holderOf(state) === run.green) {
    await owner.strandRun("Its holder was adopted instead of going back.");
    return true;
  }
  return run.command !== "destroy" && (run.phase === "clean-up" || driftError(state, routing, true) !== null);
}

/** The spare's machines, if they turn out to serve a version. A run that this store does not know of has taken them then. */
function takenElsewhere(state: State, holder: string | Adoptee | null): Machine[] {
  const release = typeof holder === "object" && holder?.version ? releaseWithMachine(state, holder.machine.id) : null;
  return release && isUnusedSpare(release) ? release.machines : [];
}

/** Records the address's holder as live, and the machines that another store built. False if there are neither. */
export async function adoptHolder(invocation: Invocation, owner: Owner): Promise<boolean> {
  const { world, signal } = invocation;
  const { state } = owner;
  const tagged = (await world.compute.findMachines?.(signal)) ?? [];
  const foreign = foreignAmong(tagged, state);
  const address = await findAddress(owner);
  const holder = await holderToAdopt({ ...invocation.reader({ ...state, address }), signal: owner.signal });
  if (holder === null && foreign.length === 0) return false;
  // These machines were built from another store, or from a copy of this one, so their workers cannot be stopped from
  // here.
  const others = [...foreign, ...straysAmong(tagged, state).leftAlone, ...takenElsewhere(state, holder)]
    .map(({ id }) => id)
    .filter((id) => !state.adoptedMachines.includes(id));
  if (others.length > 0) {
    const machines = [...new Set([...(state.foreignWorkers ?? []), ...others])];
    await owner.record({ type: "foreign-workers", machines });
  }
  await owner.record({
    type: "adopted",
    settings: settingsOf(world),
    address,
    holder,
    strangers: foreign.map((one) => one.environmentId),
  });
  if (foreign.length > 0) {
    const message = `cutover will never destroy ${foreign.map(({ id }) => id).join(", ")}. Remove them by hand once a deploy has replaced them.`;
    world.emit({ type: "warning", message });
  }
  return true;
}
