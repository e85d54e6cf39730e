// The journal says who should have the address, and the cloud says who does.
import { CutoverError } from "../../contracts/errors.js";
import { findRelease, label, pinOn, releaseOf, withRole } from "../model/queries.js";
import type { State } from "../model/state.js";
import type { Holder } from "./view.js";

/**
 * Whether the holder is the one that the journal last saw, or one that an open intent accounts for. The lease's owner
 * knows of every move back that it has sent, and has a pin for those that an earlier owner may have.
 */
export function isExplained(state: State, holder: Holder, isOwner = false): boolean {
  if (holder.kind !== "release") return holder.kind !== "stranger";
  if (holder.id === state.holder || pinOn(state, holder.id)) return true;
  if (!isOwner && state.run?.outcome === null && holder.id === state.run.wayBack) return true;
  // Somebody has put the address back where it belongs. In the middle of a switch, that overrules the run.
  const isSwitching = state.run?.outcome === null && state.holder === state.run.green && state.holder !== null;
  return holder.id === withRole(state, "live")?.id && !isSwitching;
}

/** Null unless a person has moved the address. */
export function driftError(state: State, holder: Holder, isOwner = false): CutoverError | null {
  if (isExplained(state, holder, isOwner) || holder.kind === "nobody" || holder.kind === "unknown") return null;
  const expected = findRelease(state, state.holder);
  const found = holder.kind === "release" ? label(releaseOf(state, holder.id)) : `machine ${holder.machineId}`;
  const message = `The address has drifted: it is on ${found}, but cutover left it ${expected ? `on ${label(expected)}` : "unassigned"}.`;
  return new CutoverError("drift", message, {
    outcome: "attention",
    hint: "Move the address back, or run `cutover adopt` to accept its holder as live. Until then, nothing is deployed or destroyed.",
  });
}
