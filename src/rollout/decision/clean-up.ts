// Destroying what is condemned, and with `cutover destroy` everything. It follows from the state alone, so any later command
// can finish it.
import type { TaggedMachine } from "../../contracts/platform.js";
import type { Leftover } from "../../contracts/results.js";
import { journalText } from "../diagnostics.js";
import type { Entry } from "../model/entries.js";
import {
  allStacks,
  findRelease,
  hasTraffic,
  isTrusted,
  label,
  poolName,
  releaseWithMachine,
  withRole,
} from "../model/queries.js";
import { isBalancer } from "../model/shares.js";
import { MACHINE, type Failure, type Release, type Run, type StackRecord, type State } from "../model/state.js";
import { lookInside, lookInsideNewLive, reasonToKeep, THEN_PRUNE } from "./data.js";
import { outlastHolds } from "./hold.js";
import { driftError, endTearDown, failureFrom } from "./outcome.js";
import { alignWorkers, certify, checkNewStandby, shutDown } from "./service.js";
import { firstOf, hook, record, type Next } from "./step.js";
import { awaitLateMove, drain, isTrafficUnknown } from "./traffic.js";
import type { View } from "./view.js";

export function cleanUp(view: View, run: Run | null): Next {
  const { state, seen, goal, wallTime } = view;
  // A rollback that is waiting for the lock cleans up after itself, once traffic is safe.
  if (goal === "settle" || (run?.stop?.command === "rollback" && goal === "run")) return null;
  if (goal === "workers") return alignWorkers(view);
  const serving = certify(view, withRole(state, "live")) ?? alignWorkers(view) ?? outlastHolds(view);
  if (serving || (run?.failure && (run.green === null || run.outcome === "attention"))) return serving;
  const expires = goal === "prune" || run?.command === "deploy";
  const due = (expires ? dueReleases(state, wallTime, goal === "prune") : [])[0];
  const standby = withRole(state, "standby");
  const isUnseen = expires && standby?.adopted && !seen.run.located.has(standby.id);
  return (
    (due ? record({ type: "condemned", release: due.id }) : null) ??
    (isUnseen ? { kind: "look-for-adopted", release: standby } : null) ??
    checkNewStandby(view, run) ??
    firstOf(condemned(view), (release) => retire(view, release)) ??
    lookInsideNewLive(view, run) ??
    (run?.options.allowDelete && !run.failure ? removeUnlisted(view) : null) ??
    sweep(view, "after") ??
    lookForAddresses(view)
  );
}

/** With more, a deploy waits for a condemned one to drain before it builds another. */
const FEW_RELEASES = 4;

/** Before building, so that deploys which keep being interrupted cannot pile up machines. What has failed to go before waits for the end. */
export function makeRoom(view: View, run: Run): Next {
  // A rollback waits only for what its own earlier tries have left.
  const isRollback = run.command === "rollback";
  const untried = condemned(view).filter(
    ({ note, version, proven }) => note === null && (!isRollback || (version === run.version && !proven)),
  );
  const next = firstOf(untried, (release) => retire(view, release));
  const isWait = next?.kind === "drain" || next?.kind === "await-late-move";
  if (isWait && untried.length === 1 && view.state.releases.length <= FEW_RELEASES) return null;
  return next ?? (isRollback ? null : sweep(view, "before"));
}

/** The standby once it has expired, and kept failures if asked. Blue goes only when what replaced it can be trusted. */
export function dueReleases(state: State, wallTime: number, includeKept: boolean): Release[] {
  const live = withRole(state, "live");
  return state.releases.filter((release) => {
    if (hasTraffic(state, release.id) || (state.run?.outcome === null && state.run.green === release.id)) return false;
    const isSpare = live !== undefined && isTrusted(live);
    if (release.role === "kept") return includeKept && (isSpare || !release.proven);
    return release.role === "standby" && isSpare && Date.parse(release.expiresAt ?? "") <= wallTime;
  });
}

function condemned({ state, seen }: View): Release[] {
  return state.releases.filter((release) => release.role === "condemned" && !seen.run.postponed.has(release.id));
}

/** Why the release's machines must stay for now, if they must. */
function protection(view: View, release: Release): string | null {
  const { state, seen, routing } = view;
  if (routing.kind === "unknown")
    return journalText(`The cloud did not say who has the address: ${routing.error.message}`);
  if (hasTraffic(state, release.id)) return "It has the address.";
  if (isTrafficUnknown(view)) return "It may have the address, until a deploy or a rollback moves that.";
  if (seen.epoch.repairFailed) return "The address could not be brought back to the live release.";
  return null;
}

const SPARED = "was adopted, so cutover does not destroy it. Once it is no longer needed, delete it and prune again.";

/** Whether a release stays on purpose, so that a prune which leaves it has not failed. */
export function isSparedNote(note: string | null): boolean {
  return [SPARED, THEN_PRUNE].some((end) => note?.endsWith(end));
}

/** Why the release must stay, given the machines that destroying it would really delete. */
function objection({ state }: View, release: Release, machines: string[]): string | null {
  const names = machines.length > 0 ? [...machines, poolName(state, release)] : [];
  const adopted = names.find((id) => state.adoptedMachines.includes(id));
  if (adopted !== undefined) return `Its machine ${adopted} ${SPARED}`;
  const user = state.releases.find(
    (other) =>
      other !== release &&
      (other.role !== "condemned" || hasTraffic(state, other.id)) &&
      other.machines.some(({ id }) => machines.includes(id)),
  );
  return user ? `Destroying it would delete a machine of ${label(user)}.` : null;
}

function retire(view: View, release: Release): Next {
  const postpone = (reason: string): Next =>
    release.note === reason ? null : record({ type: "postponed", release: release.id, reason });
  const reason = protection(view, release);
  if (reason) return postpone(reason);
  const waiting = awaitLateMove(view, release) ?? drain(view, release);
  if (waiting) return waiting;
  const stack = release.stacks.at(-1);
  if (!stack) return record({ type: "forgotten", release: release.id });
  const machines = view.seen.run.wouldDelete.get(release.id);
  if (!machines) return { kind: "look-into", release };
  const objected = objection(view, release, machines);
  if (objected) return postpone(objected);
  const looking = lookInside(view, release);
  if (looking) return looking;
  const keptBecause = reasonToKeep(view, release);
  if (keptBecause === null) return destroyStack(view, release, stack);
  if (release.note === keptBecause) return null;
  return detach(view, release) ?? shutDown(view, release) ?? postpone(keptBecause);
}

/** Before any of its stacks goes, since a request that is still open may need them all. */
function detach({ state, seen, router }: View, release: Release): Next {
  const isAttached = isBalancer(router) && state.address && release.machines.length > 0;
  if (!isAttached || seen.run.detached.has(release.id)) return null;
  return { kind: "detach", release, isFinal: state.run?.command === "destroy" };
}

function destroyStack(view: View, release: Release, stack: StackRecord): Next {
  // A release with no machine has nothing for the hook to act on.
  return (
    detach(view, release) ??
    (release.machines.length > 0 ? hook(view, "beforeDestroy", release) : null) ??
    (stack.name === MACHINE ? shutDown(view, release) : null) ?? { kind: "destroy", release, stack }
  );
}

/** Shared stacks that have left the config, once nothing stands on them. */
function removeUnlisted({ state, seen, config }: View): Next {
  const all = allStacks(state);
  const stack = state.shared.findLast(
    ({ name }) =>
      !config.stacks.some((listed) => listed.name === name && listed.scope === "shared") &&
      !all.some(({ above }) => above.includes(name)) &&
      !seen.run.postponed.has(name),
  );
  return stack ? { kind: "destroy", release: null, stack } : null;
}

function sweep({ seen }: View, when: "before" | "after"): Next {
  return seen.run.swept[when] ? null : { kind: "sweep", when };
}

function lookForAddresses({ state, seen }: View): Next {
  return state.addressAttempt && !seen.run.addressesSearched ? { kind: "look-for-addresses" } : null;
}

export function stray(kind: Leftover["kind"], id: string, reason: string): Leftover {
  return { kind, id, version: null, stacks: [], reason: journalText(reason) };
}

/** Null if the journal has these already. */
export function straysEntry(state: State, kind: Leftover["kind"], strays: Leftover[]): Entry | null {
  const known = state.strays.filter((one) => one.kind === kind);
  return JSON.stringify(known) === JSON.stringify(strays) ? null : { type: "strays-found", kind, strays };
}

/** The environment's machines that no release accounts for: those to remove, and those that are not ours to. */
export function straysAmong(
  machines: TaggedMachine[],
  state: State,
): { strays: TaggedMachine[]; leftAlone: Leftover[] } {
  const unaccounted = machines.filter(({ id, environmentId, release }) => {
    // A release whose create was cut off answers for its own machines, when it is destroyed.
    const isPending = findRelease(state, release)?.stacks.some(
      ({ name, status }) => name === MACHINE && status === "creating",
    );
    return environmentId === state.environmentId && !isPending && !releaseWithMachine(state, id);
  });
  const objectionTo = ({ id, release }: TaggedMachine): string | null => {
    const wasIntended =
      state.forgotten.includes(release) ||
      findRelease(state, release) !== undefined ||
      state.strays.some((one) => one.id === id);
    if (!wasIntended)
      return `It is tagged for ${release}, which this journal never intended: the store may be a copy or a restored backup. It is left alone, for you to delete if nothing uses it.`;
    const isSpared = state.adoptedMachines.includes(id) && state.run?.command !== "destroy";
    return isSpared ? "It was adopted, so it is left alone, for you to delete if nothing uses it." : null;
  };
  return {
    strays: unaccounted.filter((machine) => objectionTo(machine) === null),
    leftAlone: unaccounted.flatMap((machine) => {
      const reason = objectionTo(machine);
      return reason === null ? [] : [stray("machine", machine.id, reason)];
    }),
  };
}

interface Standing {
  release: Release | null;
  stack: StackRecord;
}

/** Every stack in the reverse of its order, and the address last. */
export function tearDown(view: View, run: Run): Next {
  const { state, routing } = view;
  if (run.outcome !== null) return null;
  if (run.failure) return endTearDown({ ...run.failure, outcome: "error" });
  // This journal is stale, or a person has been at the address: it serves from a machine that the journal never knew.
  const drift =
    routing.kind === "stranger" && !state.adoptedMachines.includes(routing.machineId)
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
    endTearDown(shortfall(state))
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
  const isStuck = ({ release, stack }: Standing): boolean => seen.run.postponed.has(release?.id ?? stack.name);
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
  const isDone = seen.run.postponed.has("address") || !(state.address ?? state.addressAttempt?.stack);
  return isBare(state) && !isDone ? { kind: "destroy-address" } : null;
}

function shortfall(state: State): Failure | null {
  if (isBare(state) && state.address === null && !state.removingAddress) return null;
  const message = "Not everything could be destroyed. What is left, and why, is listed under leftovers.";
  return { outcome: "error", code: "destroy-incomplete", message, hint: "Run `cutover destroy` again." };
}
