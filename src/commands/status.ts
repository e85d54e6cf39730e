import { CutoverError, toCutoverError } from "../contracts/errors.js";
import type { LockReport, StatusResult } from "../contracts/results.js";
import { driftError } from "../rollout/decision/drift.js";
import type { Holder } from "../rollout/decision/view.js";
import type { Conclusion } from "../rollout/conclusion.js";
import { greenOf, isGoingBack, label, ownsAnything, releaseOf, withRole } from "../rollout/model/queries.js";
import type { State } from "../rollout/model/state.js";
import { observeHolder } from "../rollout/observe.js";
import { findDeath } from "../rollout/probe.js";
import { reportOpenRun } from "../rollout/reports.js";
import { isFatal } from "../rollout/session.js";
import { WAY_BACK_BLOCKED } from "../rollout/steps/setback.js";
import { conclusionOf, type Invocation } from "./command.js";

export type LockFields = Pick<StatusResult, "lock" | "interrupted" | "running">;

function freezeReport(state: State | null): LockReport | null {
  return state?.freeze
    ? { kind: "freeze", reason: state.freeze.reason, since: state.freeze.since, ...state.freeze.by }
    : null;
}

export async function lockFields(call: Invocation): Promise<LockFields> {
  const held = await call.world.lock.glance(call.signal);
  // Read after the lease, so that a run which has just finished is not taken for an interrupted one.
  const state = await call.read();
  const open = state && reportOpenRun(state);
  const isRunning = held?.isBeating === true && !/^(prune|lock|pulumi)\b/.test(held.owner.command);
  const lock = held ? { kind: "run" as const, ...held.owner } : freezeReport(state);
  return { lock, interrupted: isRunning ? null : open, running: isRunning ? open : null };
}

/** What is wrong with where the address is, if anything. The run that is open, if any, may be moving it. */
export function addressTrouble(state: State, holder: Holder): CutoverError | null {
  const live = withRole(state, "live");
  const drift = driftError(state, holder);
  if (drift || holder.kind === "unknown" || holder.kind === "stranger" || !live) return drift;
  if (holder.kind === "nobody") {
    const hint = `Run \`cutover deploy ${live.version ?? "<version>"}\` to give it a machine, or assign it by hand.`;
    return new CutoverError("unassigned", `The address is unassigned. It should be on ${label(live)}.`, {
      outcome: "attention",
      hint,
    });
  }
  if (holder.id === live.id || (state.run?.outcome === null && holder.id === state.run.green)) return null;
  const message = `A late move has put the address on ${label(releaseOf(state, holder.id))}. It should be on ${label(live)}.`;
  return new CutoverError("address-misplaced", message, {
    outcome: "attention",
    hint: "Run `cutover resume` to bring it back.",
  });
}

async function findTrouble(call: Invocation, isRunning: boolean): Promise<CutoverError | null> {
  const state = await call.readExisting();
  if (!state || !ownsAnything(state) || state.run?.command === "destroy") return null;
  const reader = call.reader(state);
  const holder = await observeHolder(reader);
  if (holder.kind === "unknown") throw holder.error;
  const live = withRole(state, "live");
  const green = greenOf(state);
  if (!isRunning && isGoingBack(state) && green && holder.kind === "release" && holder.id === green.id) {
    const message = `${label(green)} has the address, although its run has failed or was stopped: going back is unfinished.`;
    return new CutoverError(WAY_BACK_BLOCKED, message, {
      outcome: "attention",
      hint: "Finish it with `cutover resume`.",
    });
  }
  const death = live && holder.kind === "release" && holder.id === live.id ? await findDeath(reader, live) : null;
  const trouble = addressTrouble(state, holder);
  if (trouble && (isRunning || (await call.hasRunAdvanced(state)))) return null;
  call.hasDrifted = trouble !== null;
  if (trouble || !live || !death) return trouble;
  const hint = "Replace it with `cutover deploy <version>`, or go back with `cutover rollback`.";
  return new CutoverError("machine-died", `${label(live)} has the address, but its ${death}.`, {
    outcome: "attention",
    hint,
  });
}

export async function status(call: Invocation): Promise<Conclusion & LockFields> {
  const { emit } = call.world;
  const fields = await lockFields(call);
  const trouble = await findTrouble(call, fields.running !== null).catch((thrown: unknown) => {
    call.signal.throwIfAborted();
    const error = toCutoverError(thrown);
    if (isFatal(error) || error.code === "settings-changed" || error.outcome === "attention") return error;
    emit({
      type: "warning",
      message: `This is the journal's word alone, because the cloud could not be asked: ${error.message}`,
    });
    return null;
  });
  const live = call.state && withRole(call.state, "live");
  if (live && !live.proven && !live.adopted)
    emit({ type: "warning", message: `${label(live)} is live, but was never proven.` });
  return { ...(trouble ? conclusionOf(trouble) : { outcome: "ok" }), ...fields };
}
