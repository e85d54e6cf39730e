// `cutover status`: reports the lock, the open run, and anything that is wrong with production.
import type { LockReport, StatusResult } from "../contracts/results.js";
import { diagnose, type Conclusion } from "../rollout/index.js";
import { pauseOf } from "../rollout/model/queries.js";
import { reportOpenRun } from "../rollout/model/reports.js";
import type { State } from "../rollout/model/state.js";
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
  const isRunning = held?.isBeating === true && !/^(prepare|prune|lock|pulumi|state)\b/.test(held.owner.command);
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

export async function status(context: CommandContext): Promise<Conclusion & LockFields> {
  const fields = await lockFields(context);
  const trouble = await diagnose(context, fields.running !== null);
  return { ...(trouble ? conclusionOf(trouble) : { outcome: "ok" }), ...fields };
}
