// Decides whether a rollback acts, and which release it goes back to. life-cycle.ts has the run that follows.
import { CutoverError, hasCode, invalid } from "../../../contracts/errors.js";
import {
  certain,
  greenOf,
  hasPassedNoReturn,
  hasReached,
  isNamed,
  label,
  nameOf,
  openSendTo,
  runOf,
  undecidedRun,
  withRole,
} from "../../model/queries.js";
import {
  isInPlay,
  isSameRollback,
  nothingToRollBackTo,
  type RollbackRequest,
  type Target,
} from "../../model/rollback.js";
import type { PastRelease, Release, Run, State } from "../../model/state.js";

function irreversible(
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

/** Whether rebuilding the past release would only make the live release again. */
export function isSameAsLive(
  state: State,
  { version, blueprint }: PastRelease,
  { currentConfig }: RollbackRequest,
): boolean {
  const live = withRole(state, "live");
  return (
    version === live?.version &&
    (currentConfig === true || !blueprint || !live.blueprint || blueprint === live.blueprint)
  );
}

/**
 * The release to go back to. Null if the same rollback has already been done. Throws if there is nothing to go back to.
 */
export function chooseTarget(state: State, request: RollbackRequest): Target | null {
  const { version, from, currentConfig, withoutStandby } = request;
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
    (one) => !one.past.avoid && (one.standby ?? (one.past.version !== null && !isSameAsLive(state, one.past, request))),
  );
  if (!target) throw nothingToRollBackTo();
  const since = state.past.slice(state.past.indexOf(target.past) + 1);
  const barrier = since.find((past) => past.irreversible) ?? since.find((past) => past.barrier)?.barrier;
  if (barrier) throw irreversible(barrier, target.past);
  return target;
}

function assertReversible(state: State, run: Run, { version }: RollbackRequest): void {
  if (version !== undefined || !hasPassedNoReturn(state, run)) return;
  throw irreversible(certain(greenOf(state), "green release"), withRole(state, "live"));
}

/** Whether stopping a run has already done what the rollback was asked for. */
function isRestoredByStop(state: State, hadMoved: boolean, request: RollbackRequest): boolean {
  const { version, from } = request;
  const live = withRole(state, "live");
  if (!live || version !== undefined) return version !== undefined && isNamed(live, version);
  if (from !== undefined) return !isNamed(live, from);
  if (hadMoved) return true;
  // The run had sent no move, so the rollback is meant to leave the live release, if there is an earlier one to go to.
  try {
    return chooseTarget(state, request) === null;
  } catch (error) {
    return hasCode(error, "nothing-to-roll-back");
  }
}

/** What a rollback does about the run that it finds open. */
export type Opening =
  /** The open run is this same rollback, which was interrupted. */
  | { kind: "resume"; run: Run }
  /**
   * The open run is this rollback, but `--current-config` is new. If its move `isUnderWay`, that is finished before the
   * rebuild.
   */
  | { kind: "restart"; target: Target; isUnderWay: boolean }
  /**
   * The open run must be stopped. With `bringsRelease`, the rollback goes to a release other than the live one, so it
   * does not depend on that run's way back.
   */
  | { kind: "stop"; bringsRelease: boolean }
  | { kind: "no-run" }
  /** The version that `--from` names is not live, and has no traffic. */
  | { kind: "not-in-play" };

/**
 * Throws if the rollback must be refused without stopping anything. `stopped` has the state as it was each time that
 * this command asked a run to stop.
 */
export function openingFor(state: State, request: RollbackRequest, stopped: State[] = []): Opening {
  const { run } = state;
  const { version, currentConfig } = request;
  if (!run) return { kind: isInPlay(state, request) || blueBefore(stopped, request) ? "no-run" : "not-in-play" };
  if (isSameRollback(run, request)) {
    if (!currentConfig || run.options.currentConfig || !run.target?.version) return { kind: "resume", run };
    const isUnderWay = run.reach === "seen" || openSendTo(state, run.green) !== undefined;
    return { kind: "restart", target: { past: run.target, standby: null }, isUnderWay };
  }
  if (!isInPlay(state, request)) return { kind: "not-in-play" };
  assertReversible(state, run, request);
  // A version that cannot be gone back to is refused before a healthy run is stopped for it.
  if (version !== undefined) chooseTarget(state, request);
  return { kind: "stop", bringsRelease: version !== undefined && !isNamed(withRole(state, "live"), version) };
}

/** The id of the live release that the first of the stopped runs was about to replace. */
function blueBefore(stopped: State[], { version, from }: RollbackRequest): string | undefined {
  return stopped.flatMap((state) => {
    const [run, live] = [runOf(state), withRole(state, "live")];
    const undoesRollback = run.command === "rollback" && (version ?? from) === undefined;
    const hasSucceeded = run.phase === "clean-up" && !run.failure;
    return live && live.id !== run.green && !hasSucceeded && !undoesRollback ? live.id : [];
  })[0];
}

/** What is left to ask for once no run is open. Null if stopping those in `stopped` has already done it. */
export function remainingRequest(state: State, request: RollbackRequest, stopped: State[]): RollbackRequest | null {
  const blue = blueBefore(stopped, request);
  if (blue === undefined || blue !== withRole(state, "live")?.id) return request;
  const hadMoved = [...stopped.map(undecidedRun), state.lastRun].some((run) => hasReached(run, "sent"));
  if (isRestoredByStop(state, hadMoved, request)) return null;
  // Stopping the run has taken the version that `--from` names out of play, but another is still asked for by name.
  return request.version === undefined ? request : { ...request, from: undefined };
}

export function refusal(reason: string): CutoverError {
  return new CutoverError("no-automatic-rollback", reason);
}

/**
 * The target of `canary --rollback`, which goes only to a standby, and only once for each deploy. Otherwise this
 * throws.
 */
export function chooseStandby(state: State, failing: Release): Target & { standby: Release } {
  if (state.run) throw refusal("A run is unfinished.");
  if (withRole(state, "live")?.id !== failing.id) throw refusal("Another release has become live meanwhile.");
  const target = state.canaryActed ? null : chooseTarget(state, {});
  if (!target) throw refusal("A rollback has already been tried since the last deploy.");
  if (!target.standby) throw refusal("There is no standby: set keepBlue to have one.");
  return { past: target.past, standby: target.standby };
}
