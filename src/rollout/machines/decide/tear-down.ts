// Decides the order in which `cutover destroy` removes everything.
import { failureFrom, POSTPONED } from "../../loop/decide/failure.js";
import { endTearDown } from "../../loop/decide/outcome.js";
import { record, type Next } from "../../loop/step.js";
import type { View } from "../../loop/view.js";
import { driftError } from "../../model/routing.js";
import type { Failure, Release, Run, StackRecord, State } from "../../model/state.js";
import { destroyAddressStep } from "../../traffic/address.js";
import { lookForAddresses } from "../../traffic/decide/switch.js";
import { destroyStack, sweep } from "./retire.js";

interface OwnedStack {
  release: Release | null;
  stack: StackRecord;
}

/** Destroys each stack before those that it depends on, and the address last. */
export function tearDown(view: View, run: Run): Next {
  const { state, routing } = view;
  if (run.phase === "clean-up") return null;
  if (run.failure) return endTearDown({ ...run.failure, outcome: "error" });
  // The address serves from a machine that the journal never knew. Either this journal is stale or a person has moved
  // the address, so nothing is destroyed.
  const drift =
    routing.kind === "foreign" && !state.adoptedMachines.includes(routing.machineId)
      ? driftError(state, routing)
      : null;
  if (drift) return endTearDown(failureFrom(drift));
  if (routing.kind === "unknown" && routing.error.transient) return { kind: "give-up", error: routing.error };
  const empty = state.releases.find((release) => release.stacks.length === 0);
  return (
    (empty ? record({ type: "forgotten", release: empty.id }) : null) ??
    destroyTopmost(view) ??
    sweep(view, "after") ??
    destroyAddress(view) ??
    lookForAddresses(view) ??
    endTearDown(failureIfAnythingIsLeft(state))
  );
}

function dependsOn(upper: OwnedStack, lower: OwnedStack): boolean {
  const areRelated = upper.release === null || lower.release === null || upper.release === lower.release;
  return areRelated && upper.stack.above.includes(lower.stack.name);
}

function destroyTopmost(view: View): Next {
  const { state, seen } = view;
  const remaining: OwnedStack[] = [
    ...state.shared.map((stack) => ({ release: null, stack })),
    ...state.releases.flatMap((release) => release.stacks.map((stack) => ({ release, stack }))),
  ];
  const isStuck = ({ release, stack }: OwnedStack): boolean => seen.has(POSTPONED, release?.id ?? stack.name);
  const free = remaining.filter((lower) => !remaining.some((upper) => dependsOn(upper, lower)));
  // Reordering the config between releases can make two stacks depend on each other. Then the newest goes first.
  const next = (free.length > 0 || remaining.some(isStuck) ? free : remaining).findLast((one) => !isStuck(one));
  return next ? destroyStack(view, next.release, next.stack) : null;
}

function isBare(state: State): boolean {
  return state.releases.length + state.shared.length === 0 && !state.strays.some(({ kind }) => kind === "machine");
}

function destroyAddress({ state, seen }: View): Next {
  const isDone = seen.has(POSTPONED, "address") || !(state.address ?? state.addressAttempt?.stack);
  return isBare(state) && !isDone ? destroyAddressStep({}) : null;
}

function failureIfAnythingIsLeft(state: State): Failure | null {
  if (isBare(state) && state.address === null && !state.removingAddress) return null;
  const message = "Not everything could be destroyed. What is left, and why, is listed under leftovers.";
  return { outcome: "error", code: "destroy-incomplete", message, hint: "Run `cutover destroy` again." };
}
