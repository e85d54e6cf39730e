// Reaching a run that another process, perhaps on another host, has the lease for.
import type { StopRequest } from "../contracts/lock.js";
import type { LockOwner } from "../contracts/results.js";
import type { Run } from "../rollout/model/state.js";
import type { Invocation } from "./command.js";
import { describeRun } from "./runs.js";

/** Owners that are about to start a run, or to resume one. */
const RUNS_SOON = /^(deploy|promote|resume)\b/;

/** Binds to the first run that it meets, and never stops another. */
export class Stopper {
  /** The id of the run that was asked to stop. */
  bound: string | null = null;

  constructor(
    private readonly call: Invocation,
    private readonly request: Omit<StopRequest, "by">,
    /** Whether to stop this run. Throws to refuse outright. */
    private readonly wants: (run: Run, owner: LockOwner) => boolean,
  ) {}

  /** For `Invocation.locked`: keeps it waiting while the owner is winding down. */
  readonly whileHeld = async (owner: LockOwner): Promise<boolean> => {
    const { world } = this.call;
    const run = (await this.call.read())?.run;
    if (!run) return this.bound !== null || RUNS_SOON.test(owner.command);
    if (this.bound !== null) return run.id === this.bound;
    // The owner is only getting an interrupted run out of its way. The run to stop is the one that it starts next.
    if (owner.command.startsWith("deploy ") && owner.command !== describeRun(run)) return true;
    if (run.command === "destroy" || !this.wants(run, owner)) return false;
    await world.mailbox.requestStop(run.id, { ...this.request, by: world.actor });
    world.emit({ type: "info", message: `Asked \`${describeRun(run)}\` to stop. Waiting for it.` });
    this.bound = run.id;
    return true;
  };
}
