// Where the router says that the traffic is, and whether the journal explains that.
import { attention, type CutoverError } from "../../contracts/errors.js";
import type { Router } from "../../contracts/platform.js";
import { describeSplit, hasTraffic, label, openSendTo, pauseOf, undecidedRun, withRole } from "./queries.js";
import { allOn, holderIn, isSameSplit, isUnassigned, isWithin, type Split } from "./split.js";
import type { Release, State } from "./state.js";

/** Where the router says that the traffic is. */
export type Routing =
  /** `machines` is empty where the router cannot be read, and the journal stands in for it. */
  | { kind: "known"; split: Split; machines: string[] }
  /** The address is on a machine that no release has. */
  | { kind: "foreign"; machineId: string; machines: string[] }
  | { kind: "unknown"; error: CutoverError };

export function isAllOn(routing: Routing | null, release: string | null | undefined): boolean {
  return routing?.kind === "known" && Boolean(release) && holderIn(routing.split) === release;
}

/**
 * Null unless a person has moved the traffic. Any mix of what was last seen and what may still land is explained. The
 * lease's owner knows of every move back that it has sent, and has an open send for those that an earlier owner may have.
 */
export function driftError(state: State, routing: Routing, isOwner = false): CutoverError | null {
  if (routing.kind === "unknown") return null;
  const { seen, sends } = state.traffic;
  if (routing.kind === "known") {
    const run = undecidedRun(state);
    const unrecorded = (isOwner || pauseOf(run) ? undefined : run?.wayBack) ?? {};
    if (isWithin(routing.split, seen, unrecorded, ...sends.map(({ split }) => split))) return null;
    // Somebody has put the address back where it belongs. In the middle of a switch, that overrules the run.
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

/** What is wrong with where the address is, if anything. The run that is open, if any, may be moving it. */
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

/** A move back that is sent while one to green may still land can be overtaken by it, so it counts apart. */
export type Sending = "alone" | "beside an open send";

export function sendingIn(state: State): Sending {
  return openSendTo(state, state.run?.green) ? "beside an open send" : "alone";
}

/** Where the balancer weighs by machine, a release reads as 100% however few of its machines are in it. These are the others. */
export function machinesOutsideBalancer({ can }: Pick<Router, "can">, routing: Routing, release: Release): string[] {
  if (can.weights !== "machines" || routing.kind !== "known" || !isAllOn(routing, release.id)) return [];
  return release.machines.map(({ id }) => id).filter((id) => !routing.machines.includes(id));
}
