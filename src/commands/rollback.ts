import type { RollbackOptions } from "../contracts/environment.js";
import { codeOf } from "../contracts/errors.js";
import type { RollbackResult } from "../contracts/results.js";
import type { Conclusion } from "../rollout/conclusion.js";
import { drive } from "../rollout/loop.js";
import {
  certain,
  findRelease,
  greenOf,
  hasPassedNoReturn,
  isNamed,
  label,
  nameOf,
  pinOn,
  withRole,
} from "../rollout/model/queries.js";
import type { Run, RunOptions, State } from "../rollout/model/state.js";
import { ownInputsOf } from "../rollout/own-inputs.js";
import type { Reader } from "../rollout/reader.js";
import type { Session } from "../rollout/session.js";
import { probeStandby } from "../rollout/steps/check.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertVersion } from "../system/versions.js";
import type { Invocation } from "./command.js";
import {
  chooseTarget,
  irreversible,
  isSameAsLive,
  nothingToRollBackTo,
  type Target,
  type Wish,
} from "./rollback-target.js";
import { assertServing, carryOn, clearAway, describeRun, probeProven, startRun, stopRun } from "./runs.js";
import { Stopper } from "./stopping.js";

type Answer = Conclusion & Partial<Pick<RollbackResult, "rollback">>;

function isSameRollback(run: Run, { version, from }: Wish): boolean {
  if (run.command !== "rollback" || run.stop !== null) return false;
  return version === undefined ? from === undefined || !isNamed(run.target, from) : isNamed(run.target, version);
}

/** `--from` acts on a version that is live, or has the address, or may have it by a move that was not seen. */
function isInPlay(state: State, wish: Wish): boolean {
  const { from } = wish;
  const { run } = state;
  // What a killed try of this command has left to clean up.
  if (from === undefined || (run && run.outcome !== null && isSameRollback(run, wish))) return true;
  const green = run?.outcome === null && run.sent ? greenOf(state) : undefined;
  return [withRole(state, "live"), findRelease(state, state.holder), green].some((release) => isNamed(release, from));
}

function assertReversible(state: State, run: Run, { version }: Wish): void {
  if (version !== undefined || !hasPassedNoReturn(state, run)) return;
  throw irreversible(certain(greenOf(state), "green release"), withRole(state, "live"));
}

export function startRollback(
  session: Session,
  { past, standby }: Target,
  options: Partial<RunOptions>,
): Promise<Conclusion> {
  return startRun(session, {
    command: "rollback",
    version: past.version,
    green: standby?.id ?? null,
    target: past,
    options,
  });
}

/** Finishes an unfinished rollback to the same release, with the flags that it is now given. */
async function takeUp(session: Session, run: Run, options: Partial<RunOptions>): Promise<Conclusion> {
  if (options.keepFailed && !run.options.keepFailed) await session.record({ type: "keep-requested" });
  const past = run.target;
  if (!options.currentConfig || run.options.currentConfig || !past?.version) return carryOn(session);
  // Traffic that is on its way back stays so while the release is rebuilt.
  const isUnderWay = run.moved || pinOn(session.state, run.green) !== undefined;
  const ended = isUnderWay
    ? await carryOn(session)
    : await stopRun(session, { command: "rollback", forced: false }, "settle");
  return ended.error?.code === "drift" ? ended : startRollback(session, { past, standby: null }, options);
}

/** Whether stopping a run has already done what the rollback was asked for. */
function isRestoredByStop(state: State, hadMoved: boolean, wish: Wish): boolean {
  const { version, from } = wish;
  const live = withRole(state, "live");
  if (!live || version !== undefined) return version !== undefined && isNamed(live, version);
  if (from !== undefined) return !isNamed(live, from);
  if (hadMoved) return true;
  // The run had not touched traffic, so the rollback is about the live release, if there is one before it.
  try {
    return chooseTarget(state, wish) === null;
  } catch (error) {
    return codeOf(error) === "nothing-to-roll-back";
  }
}

/** A pipeline's on-failure step must not take a deploy that has undone itself for a reason to leave a healthy release. */
async function hasFailedDeployUndoneItself(
  reader: Reader,
  failedVersion: string | null | undefined,
  wish: Wish,
): Promise<boolean> {
  const live = withRole(reader.state, "live");
  if (!live || !failedVersion || (wish.version ?? wish.from) !== undefined) return false;
  if ((await probeProven(reader, live)).kind !== "passed") return false;
  const message = `The last deploy, of ${failedVersion}, failed and left ${label(live)} live, which passes its checks. To go further back, run \`cutover rollback <version>\` or \`cutover rollback --from ${nameOf(live)}\`.`;
  reader.world.emit({ type: "warning", message });
  return true;
}

/** Null if there is nothing to do. A standby that is the live release over again is worth having only while it serves. */
async function findTarget(
  reader: Reader,
  wish: Wish,
  failedVersion = reader.state.lastRun?.failedVersion,
): Promise<Target | null> {
  const { state } = reader;
  if (!isInPlay(state, wish) || (await hasFailedDeployUndoneItself(reader, failedVersion, wish))) return null;
  const target = chooseTarget(state, wish);
  if (!target?.standby || wish.version !== undefined || !isSameAsLive(state, target.past, wish)) return target;
  return (await probeStandby(reader, target.standby, false)).canServe
    ? target
    : chooseTarget(state, { ...wish, withoutStandby: true });
}

async function dryRun(call: Invocation, state: State, wish: Wish): Promise<Answer> {
  const { run } = state;
  const reader = call.reader(state, { isBrief: true });
  const onLive = (method: "abort" | "none"): Answer => ({
    outcome: "ok",
    rollback: { version: withRole(state, "live")?.version ?? null, method },
  });
  let failedVersion = state.lastRun?.failedVersion;
  if (run && run.command !== "destroy" && run.command !== "rollback" && isInPlay(state, wish)) {
    assertReversible(state, run, wish);
    if (run.outcome === null && isRestoredByStop(state, run.sent, wish)) return onLive("abort");
    const hasFailed =
      run.failure !== null || (run.outcome === null && !(await call.world.lock.glance(call.signal))?.isBeating);
    failedVersion = hasFailed && run.outcome !== "attention" ? run.version : null;
  }
  const unfinished = run?.outcome === null && isSameRollback(run, wish) ? run.target : null;
  const onStandby = !wish.currentConfig && greenOf(state)?.role === "standby" ? (greenOf(state) ?? null) : null;
  const target = unfinished ? { past: unfinished, standby: onStandby } : await findTarget(reader, wish, failedVersion);
  if (!target) return onLive("none");
  const { past, standby } = target;
  const verdict = standby && (await probeStandby(reader, standby, false));
  if (verdict?.canServe) return { outcome: "ok", rollback: { version: past.version, method: "standby" } };
  if (verdict)
    call.world.emit({ type: "warning", message: `The standby ${label(past)} cannot serve: ${verdict.reason}.` });
  const own = wish.currentConfig || past.version === null ? null : await ownInputsOf(reader, past);
  return { outcome: "ok", rollback: { version: past.version, method: "rebuild", inputs: own ? "own" : "current" } };
}

/** Ends a rollback that needs no run of its own, and does the clean-up that a stopped run has left. */
async function endHere(session: Session, outcome: "restored" | "unchanged"): Promise<Conclusion> {
  await assertServing(session);
  if (outcome === "restored" && session.state.liveBy !== "rollback") await session.record({ type: "restored" });
  const tidied = await drive(session, "tidy");
  return tidied.error ? tidied : { outcome };
}

function notInPlay({ world }: Invocation, { from }: Wish): Conclusion {
  world.emit({
    type: "info",
    message: `${from ?? ""} is not live and has no traffic, so there is nothing to roll back from.`,
  });
  return { outcome: "unchanged" };
}

export async function rollback(
  call: Invocation,
  version: string | undefined,
  options: RollbackOptions,
): Promise<Answer> {
  const { from, currentConfig, keepFailed = false } = options;
  const wish = { version, from, currentConfig };
  for (const name of [version, from]) if (name !== undefined) assertVersion(name);
  if (currentConfig) assertSecretsSet(call.world.config, "build");
  const before = await call.readExisting();
  if (!before && from === undefined) throw nothingToRollBackTo();
  if (before && options.dryRun) return dryRun(call, before, wish);
  if (!before || !isInPlay(before, wish)) return notInPlay(call, wish);

  const request = { command: "rollback", forced: version !== undefined, keepFailed } as const;
  /** What was live when the run was met. If it still is, the run was undone. */
  let blue: string | undefined;
  /** One command can have two runs stopped: one that it was unwinding, and its own. */
  let hadMoved = false;
  const mayStop = (state: State, run: Run): boolean => {
    if (isSameRollback(run, wish) || !isInPlay(state, wish)) return false;
    assertReversible(state, run, wish);
    // A version that cannot be gone back to is refused before a healthy run is stopped for it.
    if (version !== undefined) chooseTarget(state, wish);
    const live = withRole(state, "live")?.id;
    const undoesRollback = run.command === "rollback" && (version ?? from) === undefined;
    if ((run.outcome === null || run.failure) && live !== run.green && !undoesRollback) blue ??= live;
    hadMoved ||= run.sent && run.outcome === null;
    return true;
  };
  const stopper = new Stopper(call, request, (run) => call.state !== null && mayStop(call.state, run));

  const underLease = async (session: Session): Promise<Conclusion> => {
    const { run } = session.state;
    if (run && isSameRollback(run, wish)) return takeUp(session, run, { keepFailed, currentConfig });
    if (run ? !mayStop(session.state, run) : blue === undefined && !isInPlay(session.state, wish))
      return notInPlay(call, wish);
    if (run && version !== undefined && !isNamed(withRole(session.state, "live"), version))
      await clearAway(session, request);
    else if (run) await stopRun(session, request, "settle");
    const { state } = session;
    session.patience.isBrief = true;
    const wasUndone = blue !== undefined && blue === withRole(state, "live")?.id;
    if (wasUndone && isRestoredByStop(state, hadMoved || (state.lastRun?.moved ?? false), wish))
      return endHere(session, "restored");
    // Stopping the run has taken the version that `--from` names out of play, but another is still asked for by name.
    const target = await findTarget(session, wasUndone && version !== undefined ? { version, currentConfig } : wish);
    return target ? startRollback(session, target, { keepFailed, currentConfig }) : endHere(session, "unchanged");
  };
  const command = describeRun({ command: "rollback", version: version ?? null });
  return call.locked(command, underLease, { whileHeld: stopper.whileHeld, urgent: true });
}
