// Choosing what a rollback goes back to.
import { CutoverError, invalid } from "../contracts/errors.js";
import { findRelease, isNamed, label, nameOf, withRole } from "../rollout/model/queries.js";
import type { PastRelease, Release, State } from "../rollout/model/state.js";

export interface Target {
  past: PastRelease;
  /** Set where the release is still running. */
  standby: Release | null;
}

export function nothingToRollBackTo(message = "There is no earlier proven release to go back to."): CutoverError {
  return new CutoverError("nothing-to-roll-back", message, {
    hint: "Deploy the version that you want with `cutover deploy <version>`.",
  });
}

export function irreversible(
  barrier: Pick<Release, "id" | "version">,
  target: Pick<Release, "id" | "version"> | undefined,
): CutoverError {
  const message = `${label(barrier)} was deployed with --irreversible, so going back past it needs the version named.`;
  return invalid(
    "irreversible",
    message,
    `If the earlier version can cope with what it changed, run \`cutover rollback ${nameOf(target)}\`.`,
  );
}

/** Null if there is nothing to do, because the same rollback has been done. Throws if there is nothing to go back to. */
export function chooseTarget(state: State, version: string | undefined): Target | null {
  const live = withRole(state, "live");
  if (live && (version === undefined ? state.liveBy === "rollback" : isNamed(live, version))) return null;
  const targets = state.past
    .filter(({ id }) => id !== live?.id)
    .map((past) => ({
      past,
      standby: withRole(state, "standby")?.id === past.id ? (findRelease(state, past.id) ?? null) : null,
    }));

  if (version !== undefined) {
    const named = targets.filter(({ past }) => isNamed(past, version));
    const target = named.find(({ standby }) => standby) ?? named.at(-1);
    if (!target) throw nothingToRollBackTo(`${version} is not among the releases that were live here lately.`);
    return target;
  }
  // Rebuilding the live version from today's config would only make the same release again.
  const target = targets.findLast(
    ({ past, standby }) => !past.avoid && (standby ?? (past.version !== null && past.version !== live?.version)),
  );
  if (!target) throw nothingToRollBackTo();
  const since = state.past.slice(state.past.indexOf(target.past) + 1);
  const barrier = since.find((past) => past.irreversible);
  if (barrier) throw irreversible(barrier, target.past);
  return target;
}
