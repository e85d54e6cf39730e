// What a read of the router gives, and whether the journal explains it.
import { attention, type CutoverError } from "../../contracts/errors.js";
import type { Router } from "../../contracts/platform.js";
import { describeSplit, hasTraffic, label, openSendTo, pauseOf, undecidedRun, withRole } from "./queries.js";
import { allOn, holderIn, isSameSplit, isUnassigned, isWithin, type Split } from "./split.js";
import type { Release, State } from "./state.js";

/** Where the router says that the traffic is. */
export type Routing =
  /** If the router cannot be read at all, `split` is the one from the journal and `machines` is empty. */
  | { kind: "known"; split: Split; machines: string[] }
  /** The address is on a machine that no release has. */
  | { kind: "foreign"; machineId: string; machines: string[] }
  | { kind: "unknown"; error: CutoverError };

export function isAllOn(routing: Routing | null, release: string | null | undefined): boolean {
  return routing?.kind === "known" && Boolean(release) && holderIn(routing.split) === release;
}

/**
 * The error to report if somebody else has moved the traffic, or null. Any mix of the split last seen and the sends
 * that may still land is not drift. A process without the lease also allows for the run's `wayBack`, which the owner
 * may have sent with no record. The owner need not: it knows its own moves, and has an open send for an earlier
 * owner's.
 */
export function driftError(state: State, routing: Routing, isOwner = false): CutoverError | null {
  if (routing.kind === "unknown") return null;
  const { seen, sends } = state.traffic;
  if (routing.kind === "known") {
    const run = undecidedRun(state);
    const unrecorded = (isOwner || pauseOf(run) ? undefined : run?.wayBack) ?? {};
    if (isWithin(routing.split, seen, unrecorded, ...sends.map(({ split }) => split))) return null;
    // It is not drift if somebody has put the address back on the live release, unless that overrules a switch under
    // way.
    const isMidSwitch = hasTraffic(state, run?.green) && !run?.ramp?.pause;
    if (isSameSplit(routing.split, allOn(withRole(state, "live")?.id)) && !isMidSwitch) return null;
  }
  const found = routing.kind === "known" ? describeSplit(state, routing.split) : `on machine ${routing.machineId}`;
  const message = `The address has drifted: it is ${found}, but cutover left it ${describeSplit(state, seen)}.`;
  const ways =
    routing.kind === "known" && Object.keys(routing.split).length > 1
      ? "Put the weights back, or give one release all the traffic and run `cutover adopt`."
      : "Move the address back, or run `cutover adopt` to accept its holder as live.";
  return attention("drift", message, `${ways} Until then, nothing is deployed or destroyed.`);
}

/**
 * What is wrong with where the address is, if anything. It may be on the open run's green, as well as on the live
 * release.
 */
export function addressTrouble(state: State, routing: Routing): CutoverError | null {
  const live = withRole(state, "live");
  const drift = driftError(state, routing);
  if (drift || routing.kind !== "known" || !live) return drift;
  if (isUnassigned(routing.split)) {
    const hint = `Run \`cutover deploy ${live.version ?? "<version>"}\` to give it a machine, or assign it by hand.`;
    return attention("unassigned", `The address is unassigned. It should be on ${label(live)}.`, hint);
  }
  if (isWithin(routing.split, allOn(live.id), allOn(undecidedRun(state)?.green))) return null;
  const message = `A late move has put the address ${describeSplit(state, routing.split)}. It should be on ${label(live)}.`;
  return attention("address-misplaced", message, "Run `cutover resume` to bring it back.");
}

/**
 * Whether a move was sent while one to green could still land. The move to green may then land last and undo it, so
 * such a move back is remembered apart from one that was sent alone.
 */
export type Sending = "alone" | "beside an open send";

export function sendingIn(state: State): Sending {
  return openSendTo(state, state.run?.green) ? "beside an open send" : "alone";
}

/** Where the balancer weighs by machine, a release reads as 100% however few of its machines are in it. These are the others. */
export function machinesOutsideBalancer({ can }: Pick<Router, "can">, routing: Routing, release: Release): string[] {
  if (can.weights !== "machines" || routing.kind !== "known" || !isAllOn(routing, release.id)) return [];
  return release.machines.map(({ id }) => id).filter((id) => !routing.machines.includes(id));
}
