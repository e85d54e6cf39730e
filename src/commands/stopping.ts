// Reaching a run that another process, perhaps on another host, has the lease for.
import type { StopRequest } from "../contracts/lock.js";
import type { LockOwner } from "../contracts/results.js";
import type { Run } from "../rollout/model/state.js";
import type { Invocation } from "./command.js";
import { describeRun } from "./runs.js";

/** Owners that are about to start a run, or to resume one. */
const RUNS_SOON = /^(deploy|promote|resume)\b/;

/**
 * Binds to the first command that it meets, and never stops another. That command may first unwind an interrupted run and
 * then start its own, so each run that it has open is asked to stop.
 */
export class Stopper {
  /** The id of the last run that was asked to stop. */
  bound: string | null = null;
  private owner: LockOwner | null = null;

  constructor(
    private readonly call: Invocation,
    private readonly request: Omit<StopRequest, "by">,
    /** Whether to stop this run. Throws to refuse outright. */
    private readonly wants: (run: Run) => boolean,
  ) {}

  /** For `Invocation.locked`: keeps it waiting while the owner is winding down. */
  readonly whileHeld = async (owner: LockOwner): Promise<boolean> => {
    const { world } = this.call;
    const run = (await this.call.read())?.run;
    const isSameOwner = (["host", "pid", "since"] as const).every((key) => this.owner?.[key] === owner[key]);
    if (!run) return this.bound !== null || RUNS_SOON.test(owner.command);
    if (run.id === this.bound) return true;
    if ((this.bound !== null && !isSameOwner) || run.command === "destroy" || !this.wants(run)) return false;
    await world.mailbox.requestStop(run.id, { ...this.request, by: world.actor });
    world.emit({ type: "info", message: `Asked \`${describeRun(run)}\` to stop. Waiting for it.` });
    [this.bound, this.owner] = [run.id, owner];
    return true;
  };
}
