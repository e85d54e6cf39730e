// What a rollback asks for, and how that relates to the state. loop/decide/rollback.ts decides what it then does.
import { CutoverError } from "../../contracts/errors.js";
import { shortVersion } from "../../system/versions.js";
import { greenOf, hasReached, hasTraffic, isGoingBack, isNamed, undecidedRun, withRole } from "./queries.js";
import type { PastRelease, Release, Run, State } from "./state.js";
import { fullVersion } from "./versions.js";

/** What the operator asked for. */
export interface RollbackRequest {
  version?: string | undefined;
  from?: string | undefined;
  /** Build anew, even where the release is on standby. */
  currentConfig?: boolean | undefined;
  /** The standby is known not to serve. */
  withoutStandby?: boolean;
}

export interface Target {
  past: PastRelease;
  /** Set if the release is still running, and so need not be rebuilt. */
  standby: Release | null;
}

export function nothingToRollBackTo(message = "There is no earlier proven release to go back to."): CutoverError {
  return new CutoverError("nothing-to-roll-back", message, {
    hint: "Deploy the version that you want with `cutover deploy <version>`.",
  });
}

/**
 * Expands shortened versions. `--from` is expanded only to a commit id: a job may pass a version that never went live,
 * and `--from 1.20.30` must not roll back from a live 1.20.30-rc.
 */
export function expandVersions(state: State | null, { version, from }: RollbackRequest): RollbackRequest {
  if (!state) return { version, from };
  return {
    version: version && fullVersion(state, version),
    from: from && fullVersion(state, from, (whole) => shortVersion(whole) !== whole),
  };
}

export function isSameRollback(run: Run, { version, from }: RollbackRequest): boolean {
  if (run.command !== "rollback" || run.stop !== null) return false;
  return version === undefined ? from === undefined || !isNamed(run.target, from) : isNamed(run.target, version);
}

/**
 * Whether the rollback has anything to act on. With `--from`, that version must be live, have traffic, or be the target
 * of a move that was sent.
 */
export function isInPlay(state: State, request: RollbackRequest): boolean {
  const { from } = request;
  const { run } = state;
  // An earlier try of this same rollback may have been killed during its clean-up, which is then still to do.
  if (from === undefined || (run?.phase === "clean-up" && isSameRollback(run, request))) return true;
  const green = undecidedRun(state) && hasReached(run, "sent") ? greenOf(state) : undefined;
  return [withRole(state, "live"), ...state.releases.filter(({ id }) => hasTraffic(state, id)), green].some((release) =>
    isNamed(release, from),
  );
}

/**
 * Whether the open run was already going back: from a green that failed, as a rollback that had begun to switch, or as
 * a canary's rollback in an environment that is not frozen.
 */
export function isOnWayBack(state: State): boolean {
  const { run, freeze } = state;
  if (run?.command !== "rollback" || run.failure)
    return isGoingBack(state) || (run?.options.automatic === true && !freeze);
  return run.options.automatic
    ? !freeze
    : hasReached(run, "prepared") && run.phase === "forward" && !hasTraffic(state, run.green);
}
