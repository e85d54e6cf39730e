import type { RollbackOptions } from "../contracts/environment.js";
import type { RollbackResult } from "../contracts/results.js";
import { troubleUnderTraffic } from "../rollout/analysis/recent.js";
import type { Conclusion } from "../rollout/decision/step.js";
import { drive } from "../rollout/loop.js";
import {
  assertReversible,
  chooseTarget,
  isInPlay,
  isRestoredByStop,
  isSameAsLive,
  isSameRollback,
  nothingToRollBackTo,
  type Target,
  type RollbackRequest,
} from "../rollout/decision/rollback.js";
import { ownInputsOf } from "../rollout/inputs.js";
import { workerTrouble } from "../rollout/inspection.js";
import { greenOf, hasReached, isNamed, label, nameOf, openSendTo, withRole } from "../rollout/model/queries.js";
import { idleWorkers } from "../rollout/model/service.js";
import type { Run, RunOptions, State } from "../rollout/model/state.js";
import { probeStandby } from "../rollout/probe.js";
import type { Session } from "../rollout/session.js";
import { fullVersion } from "../rollout/short-versions.js";
import { outageOf } from "../rollout/steps/production.js";
import type { Reader } from "../rollout/world.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertVersion, shortVersion } from "../system/versions.js";
import { conclusionOf, type CommandContext } from "./command.js";
import { assertServing, carryOn, clearAway, describeRun, startRun, Stopper, stopRun } from "./runs.js";

type Answer = Conclusion & Partial<Pick<RollbackResult, "rollback">>;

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
  const isUnderWay = run.reach === "seen" || openSendTo(session.state, run.green) !== undefined;
  const ended = isUnderWay
    ? await carryOn(session)
    : await stopRun(session, { command: "rollback", forced: false }, "settle");
  return ended.error?.code === "drift" ? ended : startRollback(session, { past, standby: null }, options);
}

/** A pipeline's on-failure step must not take a deploy that has undone itself for a reason to leave a healthy release. */
async function hasFailedDeployUndoneItself(
  reader: Reader,
  failedVersion: string | null | undefined,
  request: RollbackRequest,
): Promise<boolean> {
  const live = withRole(reader.state, "live");
  if (!live || !failedVersion || (request.version ?? request.from) !== undefined) return false;
  if ((await outageOf(reader, live)) ?? (await workerTrouble(reader, live))) return false;
  const message = `The last deploy, of ${failedVersion}, failed and left ${label(live)} live, which passes its checks. To go further back, run \`cutover rollback <version>\` or \`cutover rollback --from ${nameOf(live)}\`.`;
  reader.world.emit({ type: "warning", message });
  return true;
}

/** Null if there is nothing to do. A standby that is the live release over again is worth having only while it serves. */
async function findTarget(
  reader: Reader,
  request: RollbackRequest,
  failedVersion = reader.state.lastRun?.failedVersion,
): Promise<Target | null> {
  const { state } = reader;
  if (!isInPlay(state, request) || (await hasFailedDeployUndoneItself(reader, failedVersion, request))) return null;
  const target = chooseTarget(state, request);
  if (!target?.standby || request.version !== undefined || !isSameAsLive(state, target.past, request)) return target;
  return (await probeStandby(reader, target.standby, false)).canServe
    ? target
    : chooseTarget(state, { ...request, withoutStandby: true });
}

async function dryRun(context: CommandContext, state: State, request: RollbackRequest): Promise<Answer> {
  const { run } = state;
  const reader = context.reader(state, { isBrief: true });
  const onLive = (method: "abort" | "none"): Answer => ({
    outcome: "ok",
    rollback: { version: withRole(state, "live")?.version ?? null, method },
  });
  let failedVersion = state.lastRun?.failedVersion;
  if (run && run.command !== "destroy" && run.command !== "rollback" && isInPlay(state, request)) {
    assertReversible(state, run, request);
    if (run.outcome === null && isRestoredByStop(state, hasReached(run, "sent"), request)) return onLive("abort");
    const hasFailed =
      run.failure !== null || (run.outcome === null && !(await context.world.lock.glance(context.signal))?.isBeating);
    failedVersion = hasFailed && run.outcome !== "attention" ? run.version : null;
  }
  const unfinished = run?.outcome === null && isSameRollback(run, request) ? run.target : null;
  const onStandby = !request.currentConfig && greenOf(state)?.role === "standby" ? (greenOf(state) ?? null) : null;
  const target = unfinished
    ? { past: unfinished, standby: onStandby }
    : await findTarget(reader, request, failedVersion);
  if (!target) return onLive("none");
  const { past, standby } = target;
  const verdict = standby && (await probeStandby(reader, standby, false));
  if (verdict?.canServe) return { outcome: "ok", rollback: { version: past.version, method: "standby" } };
  if (verdict)
    context.world.emit({ type: "warning", message: `The standby ${label(past)} cannot serve: ${verdict.reason}.` });
  const own = request.currentConfig || past.version === null ? null : await ownInputsOf(reader, past);
  return { outcome: "ok", rollback: { version: past.version, method: "rebuild", inputs: own ? "own" : "current" } };
}

/** Ends a rollback that needs no run of its own, and does the clean-up that a stopped run has left. */
async function endHere(session: Session, outcome: "restored" | "unchanged"): Promise<Conclusion> {
  await assertServing(session);
  if (outcome === "restored" && session.state.liveBy !== "rollback") await session.record({ type: "restored" });
  const tidied = await drive(session, "tidy");
  return tidied.error ? tidied : { outcome };
}

/** The release that `--from` names may have harmed production without going live, as by its migration. */
async function notInPlay(context: CommandContext, { from }: RollbackRequest): Promise<Conclusion> {
  const { world, state } = context;
  const message = `${from ?? ""} is not live and has no traffic, so there is nothing to roll back from.`;
  world.emit({ type: "info", message });
  const live = state && !state.run ? withRole(state, "live") : undefined;
  if (!state || !live) return { outcome: "unchanged" };
  const reader = context.reader(state, { isBrief: true });
  const outage = await outageOf(reader, live);
  const trouble = outage ?? idleWorkers(state) ?? (await workerTrouble(reader, live));
  if (!trouble || (await context.hasRunAdvanced(state))) return { outcome: "unchanged" };
  return { ...conclusionOf(trouble), ...(outage && { failing: true }) };
}

/** A job may give `--from` a version that never went live. 1.2.3-rc must not be left for 1.2.3, so only a commit's id is lengthened. */
function inFull(state: State | null, { version, from }: RollbackRequest): RollbackRequest {
  if (!state) return { version, from };
  return {
    version: version && fullVersion(state, version),
    from: from && fullVersion(state, from, (whole) => shortVersion(whole) !== whole),
  };
}

/** A rollback is never given up for its error rate. Once it has finished, it says if visitors still fail. */
async function withRealRequests(context: CommandContext, restored: Conclusion): Promise<Conclusion> {
  const { state } = context;
  const live = state && withRole(state, "live");
  const hint = "The rollback is finished. See why with `cutover logs`, and deploy a fix.";
  const trouble = live && (await troubleUnderTraffic(context.reader(state), live, hint));
  return trouble ? { ...restored, outcome: "attention", error: trouble.report() } : restored;
}

export async function rollback(
  context: CommandContext,
  given: string | undefined,
  options: RollbackOptions,
): Promise<Answer> {
  const { currentConfig, keepFailed = false } = options;
  for (const name of [given, options.from]) if (name !== undefined) assertVersion(name);
  if (currentConfig) assertSecretsSet(context.world.config, "build");
  const before = await context.readExisting();
  const { version, from } = inFull(before, { version: given, from: options.from });
  const request = { version, from, currentConfig };
  if (!before && from === undefined) throw nothingToRollBackTo();
  if (before && options.dryRun) return dryRun(context, before, request);
  if (!before || !isInPlay(before, request)) return notInPlay(context, request);

  const stop = { command: "rollback", forced: version !== undefined, keepFailed } as const;
  /** What was live when the run was met. If it still is, the run was undone. */
  let blue: string | undefined;
  /** One command can have two runs stopped: one that it was unwinding, and its own. */
  let hadMoved = false;
  const mayStop = (state: State, run: Run): boolean => {
    if (isSameRollback(run, request) || !isInPlay(state, request)) return false;
    assertReversible(state, run, request);
    // A version that cannot be gone back to is refused before a healthy run is stopped for it.
    if (version !== undefined) chooseTarget(state, request);
    const live = withRole(state, "live")?.id;
    const undoesRollback = run.command === "rollback" && (version ?? from) === undefined;
    if ((run.outcome === null || run.failure) && live !== run.green && !undoesRollback) blue ??= live;
    hadMoved ||= hasReached(run, "sent") && run.outcome === null;
    return true;
  };
  const stopper = new Stopper(context, stop, (run) => context.state !== null && mayStop(context.state, run));

  const underLease = async (session: Session): Promise<Conclusion> => {
    const { run } = session.state;
    if (run && isSameRollback(run, request)) return takeUp(session, run, { keepFailed, currentConfig });
    if (run ? !mayStop(session.state, run) : blue === undefined && !isInPlay(session.state, request))
      return notInPlay(context, request);
    if (run && version !== undefined && !isNamed(withRole(session.state, "live"), version))
      await clearAway(session, stop);
    else if (run) await stopRun(session, stop, "settle");
    const { state } = session;
    session.patience.isBrief = true;
    const wasUndone = blue !== undefined && blue === withRole(state, "live")?.id;
    if (wasUndone && isRestoredByStop(state, hadMoved || hasReached(state.lastRun, "sent"), request))
      return endHere(session, "restored");
    // Stopping the run has taken the version that `--from` names out of play, but another is still asked for by name.
    const target = await findTarget(session, wasUndone && version !== undefined ? { version, currentConfig } : request);
    return target ? startRollback(session, target, { keepFailed, currentConfig }) : endHere(session, "unchanged");
  };
  const command = describeRun({ command: "rollback", version: version ?? null });
  const conclusion = await context.locked(command, underLease, { whileHeld: stopper.whileHeld, urgent: true });
  return conclusion.outcome === "restored" ? withRealRequests(context, conclusion) : conclusion;
}
