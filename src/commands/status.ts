// `cutover status`: reports the lock, the open run, and anything that is wrong with production.
import { attention, toCutoverError, type CutoverError } from "../contracts/errors.js";
import type { LockReport, StatusResult } from "../contracts/results.js";
import {
  findDeath,
  isStoreFault,
  outageOf,
  requireRouting,
  warnOfOpenDoors,
  type Conclusion,
} from "../rollout/index.js";
import { greenOf, isGoingBack, label, ownsAnything, pauseOf, withRole } from "../rollout/model/queries.js";
import { reportOpenRun } from "../rollout/model/reports.js";
import { addressTrouble, machinesOutsideBalancer, type Routing } from "../rollout/model/routing.js";
import { idleWorkers } from "../rollout/model/service.js";
import type { Release, State } from "../rollout/model/state.js";
import { conclusionOf, type CommandContext } from "./command.js";

export type LockFields = Pick<StatusResult, "lock" | "interrupted" | "running" | "paused">;

function freezeReport(state: State | null): LockReport | null {
  return state?.freeze
    ? { kind: "freeze", reason: state.freeze.reason, since: state.freeze.since, ...state.freeze.by }
    : null;
}

export async function lockFields(context: CommandContext): Promise<LockFields> {
  const held = await context.world.lock.glance(context.signal);
  // The state is read after the lease, so that a run which has just finished is not mistaken for an interrupted one.
  const state = await context.read();
  const open = state && reportOpenRun(state);
  const isRunning = held?.isBeating === true && !/^(prune|lock|pulumi|state)\b/.test(held.owner.command);
  const lock = held ? { kind: "run" as const, ...held.owner } : freezeReport(state);
  const idle = isRunning ? null : open;
  const isPaused = pauseOf(state?.run ?? null) !== undefined;
  return {
    lock,
    interrupted: isPaused ? null : idle,
    running: isRunning ? open : null,
    paused: isPaused ? idle : null,
  };
}

function warnOfIdleMachines({ world }: CommandContext, routing: Routing, live: Release | undefined): void {
  const idle = live ? machinesOutsideBalancer(world.router, routing, live) : [];
  if (idle.length > 0)
    world.emit({
      type: "warning",
      message: `These machines of the live release are not in the balancer: ${idle.join(", ")}.`,
    });
}

/** `status` runs checks only if the last run left the live release failing, to see whether it has recovered. */
async function lastingTrouble(context: CommandContext, state: State): Promise<CutoverError | null> {
  const live = withRole(state, "live");
  const isSuspect = live !== undefined && state.failing === live.id && !state.run;
  const trouble = (isSuspect ? await outageOf(context.reader(state), live) : null) ?? idleWorkers(state);
  return trouble && (await context.hasRunAdvanced(state)) ? null : trouble;
}

async function findTrouble(context: CommandContext, isRunning: boolean): Promise<CutoverError | null> {
  const state = await context.readExisting();
  if (!state || !ownsAnything(state) || state.run?.command === "destroy") return null;
  const reader = context.reader(state);
  const routing = await requireRouting(reader);
  const live = withRole(state, "live");
  const green = greenOf(state);
  const split = routing.kind === "known" ? routing.split : {};
  const whatItHas = ({ id }: Release): string =>
    split[id] === 100 ? "the address" : `${split[id] ?? 0}% of the traffic`;
  if (!isRunning && isGoingBack(state) && green && split[green.id]) {
    const message = `${label(green)} has ${whatItHas(green)}, although its run has failed or was stopped: going back is unfinished.`;
    return attention("way-back-blocked", message, "Finish it with `cutover resume`.");
  }
  const serving = [pauseOf(state.run) && green, live].filter((one): one is Release => Boolean(one && split[one.id]));
  const deaths = await Promise.all(serving.map((release) => findDeath(reader, release)));
  const trouble = addressTrouble(state, routing);
  if (trouble && (isRunning || (await context.hasRunAdvanced(state)))) return null;
  context.hasDrifted = trouble !== null;
  const index = deaths.findIndex((death) => death !== null);
  const stricken = serving[index];
  if (!trouble && !stricken) warnOfIdleMachines(context, routing, live);
  if (trouble) return trouble;
  if (!stricken) return isRunning ? null : lastingTrouble(context, state);
  const hint = "Replace it with `cutover deploy <version>`, or go back with `cutover rollback`.";
  return attention(
    "machine-died",
    `${label(stricken)} has ${whatItHas(stricken)}, but its ${deaths[index] ?? ""}.`,
    hint,
  );
}

export async function status(context: CommandContext): Promise<Conclusion & LockFields> {
  const { emit } = context.world;
  const fields = await lockFields(context);
  const trouble = await findTrouble(context, fields.running !== null).catch((thrown: unknown) => {
    context.signal.throwIfAborted();
    const error = toCutoverError(thrown);
    // A refused token is an error and no mere warning: it will stay refused, and would stop the next rollback too.
    if (
      isStoreFault(error) ||
      ["settings-changed", "cloud-denied"].includes(error.code) ||
      error.outcome === "attention"
    )
      return error;
    const message = `This is the journal's word alone, because the cloud could not be asked: ${error.message}`;
    emit({ type: "warning", message });
    return null;
  });
  const live = context.state && withRole(context.state, "live");
  if (live && !live.proven && !live.adopted)
    emit({ type: "warning", message: `${label(live)} is live, but was never proven.` });
  if (context.state) warnOfOpenDoors(context.world, context.state);
  return { ...(trouble ? conclusionOf(trouble) : { outcome: "ok" }), ...fields };
}
