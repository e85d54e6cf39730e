// Destroying what is condemned. It follows from the state alone, so any later command can finish it.
import { allStacks, label, pinOn, withRole } from "../model/queries.js";
import { isTrusted } from "../model/roles.js";
import type { Release, Run, StackRecord, State } from "../model/state.js";
import { journalText } from "./failure.js";
import { hook } from "./hooks.js";
import { firstOf, record, type Next } from "./step.js";
import { isInTheDark, type View } from "./view.js";
import { drainLeftMs, pinLeftMs } from "./waits.js";

export function cleanUp(view: View, run: Run | null): Next {
  const { state, seen, goal } = view;
  // A rollback that is waiting for the lock cleans up after itself, once traffic is safe.
  if (goal === "settle" || (run?.stop?.command === "rollback" && goal === "run")) return null;
  if (run?.failure && (run.green === null || run.outcome === "attention")) return null;
  const expires = goal === "prune" || run?.command === "deploy";
  const due = (expires ? dueReleases(state, seen.wallTime, goal === "prune") : [])[0];
  const standby = withRole(state, "standby");
  const isUnseen = expires && standby?.adopted && !seen.facts.has(`seen running ${standby.id}`);
  return (
    (due ? record({ type: "condemned", release: due.id }) : null) ??
    (isUnseen ? { kind: "look-for-adopted", release: standby } : null) ??
    firstOf(condemned(view), (release) => retire(view, release)) ??
    (run?.options.allowDelete && !run.failure ? removeUnlisted(view) : null) ??
    sweep(view, "after") ??
    lookForAddresses(view)
  );
}

/** Before building, so that deploys which keep being interrupted cannot pile up machines. Known troubles wait for the end. */
export function makeRoom(view: View, run: Run): Next {
  // A rollback waits only for what its own earlier tries have left.
  const isRollback = run.command === "rollback";
  const untried = condemned(view).filter(
    ({ note, version, proven }) => note === null && (!isRollback || (version === run.version && !proven)),
  );
  const next = firstOf(untried, (release) => retire(view, release));
  if (next?.kind === "wait" && untried.length === 1) return null;
  return next ?? (isRollback ? null : sweep(view, "before"));
}

/** The standby once it has expired, and kept failures if asked. Blue goes only when what replaced it can be trusted. */
export function dueReleases(state: State, wallTime: number, includeKept: boolean): Release[] {
  const live = withRole(state, "live");
  return state.releases.filter((release) => {
    if (release.id === state.holder || (state.run?.outcome === null && state.run.green === release.id)) return false;
    const isSpare = live !== undefined && isTrusted(live);
    if (release.role === "kept") return includeKept && (isSpare || !release.proven);
    return release.role === "standby" && isSpare && Date.parse(release.expiresAt ?? "") <= wallTime;
  });
}

function condemned({ state, seen }: View): Release[] {
  return state.releases.filter((release) => release.role === "condemned" && !seen.facts.has(`postponed ${release.id}`));
}

/** Why the release's machines must stay for now, if they must. */
function protection(view: View, release: Release): string | null {
  const { state, seen } = view;
  if (seen.holder.kind === "unknown")
    return journalText(`The cloud did not say who has the address: ${seen.holder.error.message}`);
  if (state.holder === release.id) return "It has the address.";
  if (isInTheDark(view)) return "It may have the address, until a deploy or a rollback moves that.";
  if (seen.facts.has(`repair failed ${state.moves}`))
    return "The address could not be brought back to the live release.";
  return null;
}

const SPARED = "was adopted, so cutover does not destroy it. Once it is no longer needed, delete it and prune again.";

/** Whether a release stays on purpose, so that a prune which leaves it has not failed. */
export function isSparedNote(note: string | null): boolean {
  return note?.endsWith(SPARED) ?? false;
}

/** Why not, going by what the destroy would really delete. */
function objection({ state }: View, release: Release, doomed: string[]): string | null {
  const adopted = doomed.find((id) => state.adoptedMachines.includes(id));
  if (adopted !== undefined) return `Its machine ${adopted} ${SPARED}`;
  const user = state.releases.find(
    (other) =>
      other !== release &&
      (other.role !== "condemned" || other.id === state.holder) &&
      other.machines.some(({ id }) => doomed.includes(id)),
  );
  return user ? `Destroying it would delete a machine of ${label(user)}.` : null;
}

function retire(view: View, release: Release): Next {
  const postpone = (reason: string): Next =>
    release.note === reason ? null : record({ type: "postponed", release: release.id, reason });
  const reason = protection(view, release);
  if (reason) return postpone(reason);
  const pin = pinOn(view.state, release.id);
  if (pin) return { kind: "wait", release, reason: "late move", ms: pinLeftMs(view, pin) };
  const drainMs = drainLeftMs(view, release);
  if (drainMs > 0) return { kind: "wait", release, reason: "drain", ms: drainMs };
  const stack = release.stacks.at(-1);
  if (!stack) return record({ type: "forgotten", release: release.id });
  const doomed = view.seen.doomed.get(release.id);
  if (!doomed) return { kind: "look-into", release };
  const objected = objection(view, release, doomed);
  return objected ? postpone(objected) : destroyStack(view, release, stack);
}

export function destroyStack(view: View, release: Release, stack: StackRecord): Next {
  // A release with no machine has nothing for the hook to act on.
  return (
    (release.machines.length > 0 ? hook(view, "beforeDestroy", release) : null) ?? { kind: "destroy", release, stack }
  );
}

/** Shared stacks that have left the config, once nothing stands on them. */
function removeUnlisted({ state, seen, config }: View): Next {
  const all = allStacks(state);
  const stack = state.shared.findLast(
    ({ name }) =>
      !config.stacks.some((listed) => listed.name === name && listed.scope === "shared") &&
      !all.some(({ above }) => above.includes(name)) &&
      !seen.facts.has(`postponed ${name}`),
  );
  return stack ? { kind: "destroy", release: null, stack } : null;
}

export function sweep({ seen }: View, when: "before" | "after"): Next {
  return seen.facts.has(`swept ${when}`) ? null : { kind: "sweep", when };
}

export function lookForAddresses({ state, seen }: View): Next {
  return state.addressAttempt && !seen.facts.has("address attempt looked into") ? { kind: "look-for-addresses" } : null;
}
