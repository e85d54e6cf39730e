// Carries an interrupted run on, and stops a run, whether it was interrupted or another process is working on it.
import { CutoverError, messageOf } from "../contracts/errors.js";
import type { StopRequest } from "../contracts/lock.js";
import type { LockOwner } from "../contracts/results.js";
import { assertServing, type Conclusion, type Owner } from "../rollout/index.js";
import { pauseOf, runOf, withRole } from "../rollout/model/queries.js";
import { describeRun, reportOpenRun } from "../rollout/model/reports.js";
import type { State } from "../rollout/model/state.js";
import type { CommandContext } from "./command.js";

function announce(owner: Owner, verb: string): void {
  const run = runOf(owner.state);
  const doing = reportOpenRun(owner.state)?.phase ?? "";
  owner.world.emit({
    type: "info",
    message: `${verb} \`${describeRun(run)}\`, which ${pauseOf(run) ? "is" : "was interrupted while"} ${doing}.`,
  });
}

/** Takes the open run to its end, or to its next pause. A run that is paused goes on only with a `promotion`. */
export async function carryOn(owner: Owner, promotion?: { full: boolean }): Promise<Conclusion> {
  const run = runOf(owner.state);
  const { outcome, stop, phase } = run;
  announce(owner, pauseOf(run) && !promotion ? "Checking" : "Resuming");
  const changesRun = promotion && (pauseOf(run) ?? (promotion.full && !run.options.full && phase === "forward"));
  if (changesRun) await owner.record({ type: "promoted", ...promotion });
  const conclusion = await owner.drive("run");
  // Another process gave the run its outcome, perhaps long ago. Success is reported only once this one has seen it too.
  const wasDecidedEarlier = outcome === conclusion.outcome && ["deployed", "restored", "unchanged"].includes(outcome);
  // A run that a rollback has stopped leaves the last look at production to that rollback, which may have died.
  const wasLookLeftToRollback =
    stop?.command === "rollback" && ["rejected", "rolled-back"].includes(conclusion.outcome);
  if (wasDecidedEarlier || (wasLookLeftToRollback && withRole(owner.state, "live"))) await assertServing(owner);
  return conclusion;
}

/**
 * Unwinds the interrupted run, unless it already has its outcome. With the goal "settle", its clean-up is left for
 * later.
 */
export async function stopRun(
  owner: Owner,
  request: Omit<StopRequest, "by">,
  goal: "run" | "settle",
): Promise<Conclusion> {
  const { phase, stop } = runOf(owner.state);
  announce(owner, phase === "clean-up" ? "Finishing" : "Unwinding");
  await owner.record({
    type: "stop-requested",
    request: { ...request, by: owner.world.actor },
    wasAbandoned: stop === null,
  });
  return owner.drive(goal);
}

/**
 * Like `stopRun`, for a command that brings a release of its own. If going back is refused for good, the run is ended
 * where it stands, so that the new release can still go out.
 */
export async function clearAway(owner: Owner, request: Omit<StopRequest, "by">): Promise<void> {
  try {
    await stopRun(owner, request, "settle");
  } catch (error) {
    if (!(error instanceof CutoverError) || error.code !== "way-back-blocked" || error.transient) throw error;
    await owner.strandRun(`Going back failed too. ${messageOf(error.cause)}`);
    await owner.drive("settle");
  }
}

/** The commands whose process may be about to start or resume a run, although none is open yet. */
const RUNS_SOON = /^(deploy|restart|promote|resume)\b/;

/**
 * Asks the process that has the lease to stop its run. It only ever stops the first command that it meets, and never a
 * later one. That command may unwind an interrupted run and then start its own, so each of its runs is asked to stop.
 */
export class Stopper {
  /** The id of the last run that was asked to stop. */
  runId: string | null = null;
  /** The state at each moment when a run was asked to stop. */
  readonly stopped: State[] = [];
  private asked: LockOwner | null = null;

  constructor(
    private readonly context: CommandContext,
    private readonly request: Omit<StopRequest, "by">,
    /** Says whether to stop the open run. It throws to refuse the whole command. */
    private readonly shouldStop: (state: State) => boolean,
  ) {}

  /**
   * The callback for `CommandContext.locked`. It returns true to keep waiting for the lease while the owner stops its
   * run.
   */
  readonly whileHeld = async (owner: LockOwner): Promise<boolean> => {
    const { world } = this.context;
    const state = await this.context.read();
    const run = state?.run;
    const isSameOwner = (["host", "pid", "since"] as const).every((key) => this.asked?.[key] === owner[key]);
    if (!state || !run) return this.runId !== null || RUNS_SOON.test(owner.command);
    if (run.id === this.runId) return true;
    if ((this.runId !== null && !isSameOwner) || run.command === "destroy" || !this.shouldStop(state)) return false;
    this.stopped.push(state);
    await world.mailbox.requestStop(run.id, { ...this.request, by: world.actor });
    world.emit({ type: "info", message: `Asked \`${describeRun(run)}\` to stop. Waiting for it.` });
    [this.runId, this.asked] = [run.id, owner];
    return true;
  };
}
