// Choosing what a rollback goes back to.
import { CutoverError, invalid } from "../contracts/errors.js";
import { isNamed, label, nameOf, withRole } from "../rollout/model/queries.js";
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

/** What the operator asked for. */
export interface Wish {
  version?: string | undefined;
  from?: string | undefined;
  /** Build anew, even where the release is on standby. */
  currentConfig?: boolean | undefined;
  /** The standby is known not to serve. */
  withoutStandby?: boolean;
}

/** Whether rebuilding it would only make the live release again. */
export function isSameAsLive(state: State, { version, blueprint }: PastRelease, { currentConfig }: Wish): boolean {
  const live = withRole(state, "live");
  return (
    version === live?.version &&
    (currentConfig === true || !blueprint || !live.blueprint || blueprint === live.blueprint)
  );
}

/** Null if there is nothing to do, because the same rollback has been done. Throws if there is nothing to go back to. */
export function chooseTarget(state: State, wish: Wish): Target | null {
  const { version, from, currentConfig, withoutStandby } = wish;
  const live = withRole(state, "live");
  if (live && (version === undefined ? state.liveBy === "rollback" && from === undefined : isNamed(live, version)))
    return null;
  const standby = withoutStandby ? undefined : withRole(state, "standby");
  const targets = state.past
    .filter((past) => past.id !== live?.id && !(from !== undefined && version === undefined && isNamed(past, from)))
    .map((past) => ({
      past,
      standby: standby?.id === past.id && !(currentConfig && past.version !== null) ? standby : null,
    }));

  if (version !== undefined) {
    const named = targets.filter(({ past }) => isNamed(past, version));
    const target = named.find((one) => one.standby) ?? named.at(-1);
    if (!target) throw nothingToRollBackTo(`${version} is not among the releases that were live here lately.`);
    if (!target.standby && target.past.version === null)
      throw nothingToRollBackTo(`${label(target.past)} is gone, and has no version to rebuild.`);
    return target;
  }
  const target = targets.findLast(
    (one) => !one.past.avoid && (one.standby ?? (one.past.version !== null && !isSameAsLive(state, one.past, wish))),
  );
  if (!target) throw nothingToRollBackTo();
  const since = state.past.slice(state.past.indexOf(target.past) + 1);
  const barrier = since.find((past) => past.irreversible);
  if (barrier) throw irreversible(barrier, target.past);
  return target;
}
