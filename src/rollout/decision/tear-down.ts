// `cutover destroy`: every stack in the reverse of its order, from the journal alone, and the address last.
import type { Failure, Release, Run, StackRecord, State } from "../model/state.js";
import { destroyStack, lookForAddresses, sweep } from "./clean-up.js";
import { driftError } from "./drift.js";
import { failureFrom } from "./failure.js";
import { record, type Next } from "./step.js";
import type { View } from "./view.js";

interface Standing {
  release: Release | null;
  stack: StackRecord;
}

export function tearDown(view: View, run: Run): Next {
  const { state } = view;
  if (run.outcome !== null) return null;
  if (run.failure) return record({ type: "torn-down", failure: { ...run.failure, outcome: "error" } });
  // This journal is stale, or a person has been at the address: it serves from a machine that the journal never knew.
  const { holder } = view.seen;
  const drift =
    holder.kind === "stranger" && !state.adoptedMachines.includes(holder.machineId) ? driftError(state, holder) : null;
  if (drift) return record({ type: "torn-down", failure: failureFrom(drift) });
  if (holder.kind === "unknown" && holder.error.transient) return { kind: "give-up", error: holder.error };
  const empty = state.releases.find((release) => release.stacks.length === 0);
  return (
    (empty ? record({ type: "forgotten", release: empty.id }) : null) ??
    destroyTopmost(view) ??
    sweep(view, "after") ??
    destroyAddress(view) ??
    lookForAddresses(view) ??
    record({ type: "torn-down", failure: shortfall(state) })
  );
}

function restsOn(upper: Standing, lower: Standing): boolean {
  const areRelated = upper.release === null || lower.release === null || upper.release === lower.release;
  return areRelated && upper.stack.above.includes(lower.stack.name);
}

function destroyTopmost(view: View): Next {
  const { state, seen } = view;
  const standing: Standing[] = [
    ...state.shared.map((stack) => ({ release: null, stack })),
    ...state.releases.flatMap((release) => release.stacks.map((stack) => ({ release, stack }))),
  ];
  const isStuck = ({ release, stack }: Standing): boolean => seen.facts.has(`postponed ${release?.id ?? stack.name}`);
  const free = standing.filter((lower) => !standing.some((upper) => restsOn(upper, lower)));
  // Reordering the config between releases can make two stacks rest on each other. Then the newest goes first.
  const next = (free.length > 0 || standing.some(isStuck) ? free : standing).findLast((one) => !isStuck(one));
  if (!next) return null;
  return next.release ? destroyStack(view, next.release, next.stack) : { kind: "destroy", ...next };
}

function isBare(state: State): boolean {
  return state.releases.length + state.shared.length === 0 && !state.strays.some(({ kind }) => kind === "machine");
}

function destroyAddress({ state, seen }: View): Next {
  const isDone = seen.facts.has("postponed address") || !(state.address ?? state.addressAttempt?.stack);
  return isBare(state) && !isDone ? { kind: "destroy-address" } : null;
}

function shortfall(state: State): Failure | null {
  if (isBare(state) && state.address === null && !state.removingAddress) return null;
  const message = "Not everything could be destroyed. What is left, and why, is listed under leftovers.";
  return { outcome: "error", code: "destroy-incomplete", message, hint: "Run `cutover destroy` again." };
}
