// `cutover rollback`: deals with any open run, chooses a target, and starts the run that goes back to it.
import type { RollbackOptions } from "../contracts/environment.js";
import type { StopRequest } from "../contracts/lock.js";
import type { RollbackResult } from "../contracts/results.js";
import {
  assertServing,
  describeTarget,
  findTarget,
  Forecast,
  isInPlay,
  nothingToRollBackTo,
  openingFor,
  outageOf,
  remainingRequest,
  troubleUnderTraffic,
  withLimits,
  workerTrouble,
  type Conclusion,
  type Opening,
  type Owner,
  type RollbackRequest,
  type Target,
} from "../rollout/index.js";
import { runOf, undecidedRun, withRole } from "../rollout/model/queries.js";
import { idleWorkers } from "../rollout/model/service.js";
import type { RunOptions, State } from "../rollout/model/state.js";
import { fullVersion } from "../rollout/model/versions.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertVersion, shortVersion } from "../system/versions.js";
import { conclusionOf, type CommandContext } from "./command.js";
import { carryOn, clearAway, describeRun, startRun, Stopper, stopRun } from "./runs.js";

type Answer = Conclusion & Partial<Pick<RollbackResult, "rollback">>;

export async function rollback(
  context: CommandContext,
  given: string | undefined,
  options: RollbackOptions,
): Promise<Answer> {
  const { currentConfig, keepFailed = false } = options;
  for (const name of [given, options.from]) if (name !== undefined) assertVersion(name);
  if (currentConfig) assertSecretsSet(context.world.config, "build");
  const before = await context.readExisting();
  const { version, from } = expandVersions(before, { version: given, from: options.from });
  const request = { version, from, currentConfig };
  const stop = { command: "rollback", forced: version !== undefined, keepFailed } as const;
  if (!before && from === undefined) throw nothingToRollBackTo();
  if (before && options.dryRun) return { outcome: "ok", rollback: await dryRun(context, before, request, stop) };
  if (!before || !isInPlay(before, request)) return notInPlay(context, request);

  const stopper = new Stopper(context, stop, (state) => openingFor(state, request).kind === "stop");
  const underLease = async (owner: Owner): Promise<Conclusion> => {
    const opening = openingFor(owner.state, request, stopper.stopped);
    if (opening.kind === "not-in-play") return notInPlay(context, request);
    if (opening.kind === "resume" || opening.kind === "restart")
      return finishOpenRollback(owner, opening, { keepFailed, currentConfig });
    const stopped = opening.kind === "stop" ? [...stopper.stopped, owner.state] : stopper.stopped;
    if (opening.kind === "stop")
      await (opening.bringsRelease ? clearAway(owner, stop) : stopRun(owner, stop, "settle"));
    const remaining = remainingRequest(owner.state, request, stopped);
    const target = remaining && (await findTarget(withLimits(owner, { isBrief: true }), remaining));
    if (target) return startRollback(owner, target, { keepFailed, currentConfig });
    return endHere(owner, remaining ? "unchanged" : "restored");
  };
  const command = describeRun({ command: "rollback", version: version ?? null });
  const conclusion = await context.locked(command, underLease, { whileHeld: stopper.whileHeld, urgent: true });
  return conclusion.outcome === "restored" ? withRealRequests(context, conclusion) : conclusion;
}

export function startRollback(
  owner: Owner,
  { past, standby }: Target,
  options: Partial<RunOptions>,
): Promise<Conclusion> {
  return startRun(owner, {
    command: "rollback",
    version: past.version,
    green: standby?.id ?? null,
    target: past,
    options,
  });
}

/** Finishes an open rollback to the same release, with the flags that were given this time. */
async function finishOpenRollback(
  owner: Owner,
  opening: Opening & { kind: "resume" | "restart" },
  options: Partial<RunOptions>,
): Promise<Conclusion> {
  if (options.keepFailed && !runOf(owner.state).options.keepFailed) await owner.record({ type: "keep-requested" });
  if (opening.kind === "resume") return carryOn(owner);
  const ended = opening.isUnderWay
    ? await carryOn(owner)
    : await stopRun(owner, { command: "rollback", forced: false }, "settle");
  return ended.error?.code === "drift" ? ended : startRollback(owner, opening.target, options);
}

/** Makes the same decisions as `rollback`, but only forecasts the stopping of the open run. */
async function dryRun(
  context: CommandContext,
  state: State,
  request: RollbackRequest,
  stop: Omit<StopRequest, "by">,
): Promise<RollbackResult["rollback"]> {
  const { world, signal } = context;
  const onLive = (method: "abort" | "none"): RollbackResult["rollback"] => ({
    version: withRole(state, "live")?.version ?? null,
    method,
  });
  const reader = context.reader(state, { isBrief: true });
  const opening = openingFor(state, request);
  if (opening.kind === "not-in-play") return onLive("none");
  if (opening.kind === "restart") return describeTarget(reader, opening.target, request);
  if (opening.kind === "resume" && opening.run.phase !== "clean-up" && opening.run.target) {
    const standby = withRole(state, "standby");
    const target = { past: opening.run.target, standby: standby?.id === opening.run.green ? standby : null };
    return describeTarget(reader, target, request);
  }
  const forecast = new Forecast(reader, state.traffic.seen, "");
  if (opening.kind === "stop") {
    const wasAbandoned = !(await world.lock.glance(signal))?.isBeating;
    forecast.record({ type: "stop-requested", request: { ...stop, by: world.actor }, wasAbandoned });
    await forecast.drive("settle");
  }
  const remaining = remainingRequest(forecast.state, request, opening.kind === "stop" ? [state] : []);
  if (!remaining) return onLive(undecidedRun(state) ? "abort" : "none");
  const target = await findTarget({ ...reader, state: forecast.state }, remaining);
  return target ? describeTarget(reader, target, request) : onLive("none");
}

/** Ends a rollback that needs no run of its own, and does the clean-up that a stopped run has left. */
async function endHere(owner: Owner, outcome: "restored" | "unchanged"): Promise<Conclusion> {
  await assertServing(withLimits(owner, { isBrief: true }));
  if (outcome === "restored" && owner.state.liveBy !== "rollback") await owner.record({ type: "restored" });
  const tidied = await owner.drive("tidy");
  return tidied.error ? tidied : { outcome };
}

/**
 * Ends a rollback whose `--from` release has no traffic. Production is still checked, because that release may have
 * harmed it without going live, for example by its migration.
 */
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

/**
 * Expands shortened versions. `--from` is expanded only to a commit id: a job may pass a version that never went live,
 * and `--from 1.20.30` must not roll back from a live 1.20.30-rc.
 */
function expandVersions(state: State | null, { version, from }: RollbackRequest): RollbackRequest {
  if (!state) return { version, from };
  return {
    version: version && fullVersion(state, version),
    from: from && fullVersion(state, from, (whole) => shortVersion(whole) !== whole),
  };
}

/**
 * A rollback is never given up for its error rate. But once it has finished, the result says if real requests still
 * fail.
 */
async function withRealRequests(context: CommandContext, restored: Conclusion): Promise<Conclusion> {
  const { state } = context;
  const live = state && withRole(state, "live");
  const hint = "The rollback is finished. See why with `cutover logs`, and deploy a fix.";
  const trouble = live && (await troubleUnderTraffic(context.reader(state), live, hint));
  return trouble ? { ...restored, outcome: "attention", error: trouble.report() } : restored;
}
