// Starting a run, carrying an interrupted one on, and stopping one, be it interrupted or in another process.
import { CutoverError, messageOf } from "../contracts/errors.js";
import type { StopRequest } from "../contracts/lock.js";
import type { LockOwner } from "../contracts/results.js";
import { assertServing, strand, type Conclusion, type Owner, type World } from "../rollout/index.js";
import type { Entry } from "../rollout/model/entries.js";
import { hasPassedNoReturn, pauseOf, runOf, withRole } from "../rollout/model/queries.js";
import { reportOpenRun, WAYS_ON } from "../rollout/model/reports.js";
import type { Run, RunIntent, RunOptions, State } from "../rollout/model/state.js";
import { settingsOf, type CommandContext } from "./command.js";

const STANDARD_OPTIONS: RunOptions = {
  promote: true,
  replace: false,
  keepFailed: false,
  irreversible: false,
  allowDelete: false,
  automatic: false,
};

type Intent = Pick<RunIntent, "command" | "version"> &
  Partial<Pick<RunIntent, "green" | "target">> & { options?: Partial<RunOptions> };

export function describeRun({ command, version }: Pick<Run, "command" | "version">): string {
  return version === null ? command : `${command} ${version}`;
}

/** What can be done about a run that was interrupted, or is paused. */
export function waysToEnd(state: State, run: Run): string {
  if (pauseOf(run)) return WAYS_ON;
  const canBeUndone = run.command !== "destroy" && run.phase === "forward" && !hasPassedNoReturn(state, run);
  return `Finish it with \`cutover resume\`${canBeUndone ? ", or undo it with `cutover abort`" : ""}.`;
}

export function startOfRun(world: World, state: State, intent: Intent, random: string): Entry {
  const { command, version, green = null, target = null, options } = intent;
  const id = `run${state.runCount + 1}-${random}`;
  const run = { id, command, version, green, target, options: { ...STANDARD_OPTIONS, ...options }, by: world.actor };
  return { type: "started", run, settings: settingsOf(world) };
}

export async function startRun(owner: Owner, intent: Intent): Promise<Conclusion> {
  const { world, state } = owner;
  await owner.record(startOfRun(world, state, intent, world.clock.randomId(6)));
  return owner.drive("run");
}

function announce(owner: Owner, verb: string): void {
  const run = runOf(owner.state);
  const doing = reportOpenRun(owner.state)?.phase ?? "";
  owner.world.emit({
    type: "info",
    message: `${verb} \`${describeRun(run)}\`, which ${pauseOf(run) ? "is" : "was interrupted while"} ${doing}.`,
  });
}

/** Takes the open run to its end, or to its next pause. Only a `promotion` takes it past the one that it is at. */
export async function carryOn(owner: Owner, promotion?: { full: boolean }): Promise<Conclusion> {
  const run = runOf(owner.state);
  const { outcome, stop, phase } = run;
  announce(owner, pauseOf(run) && !promotion ? "Checking" : "Resuming");
  const isNews = promotion && (pauseOf(run) ?? (promotion.full && !run.options.full && phase === "forward"));
  if (isNews) await owner.record({ type: "promoted", ...promotion });
  const conclusion = await owner.drive("run");
  // It was proven by another process, perhaps long ago, and success is reported only when it is seen.
  const isOldNews = outcome === conclusion.outcome && ["deployed", "restored", "unchanged"].includes(outcome);
  // The run leaves the look at production to the rollback that stopped it, which may be gone.
  const isUnseen = stop?.command === "rollback" && ["rejected", "rolled-back"].includes(conclusion.outcome);
  if (isOldNews || (isUnseen && withRole(owner.state, "live"))) await assertServing(owner);
  return conclusion;
}

/** Unwinds the interrupted run, unless it was already decided. With the goal "settle", its clean-up is left for later. */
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

/** Like `stopRun`, for a command that brings a release of its own. A way back that is refused for good is no reason to wait. */
export async function clearAway(owner: Owner, request: Omit<StopRequest, "by">): Promise<void> {
  try {
    await stopRun(owner, request, "settle");
  } catch (error) {
    if (!(error instanceof CutoverError) || error.code !== "way-back-blocked" || error.transient) throw error;
    const { state, world } = owner;
    await owner.record(strand({ state, config: world.config }, `Going back failed too. ${messageOf(error.cause)}`));
    await owner.drive("settle");
  }
}

/** Owners that are about to start a run, or to resume one. */
const RUNS_SOON = /^(deploy|promote|resume)\b/;

/**
 * Asks the process that has the lease to stop its run. It keeps to the first command that it meets, and never stops another.
 * That command may first unwind an interrupted run and then start its own, so each run that it has open is asked to stop.
 */
export class Stopper {
  /** The id of the last run that was asked to stop. */
  bound: string | null = null;
  /** The state at each time that a run was asked to stop. */
  readonly stopped: State[] = [];
  private asked: LockOwner | null = null;

  constructor(
    private readonly context: CommandContext,
    private readonly request: Omit<StopRequest, "by">,
    /** Whether to stop the open run. Throws to refuse outright. */
    private readonly wants: (state: State) => boolean,
  ) {}

  /** For `CommandContext.locked`: keeps it waiting while the owner is winding down. */
  readonly whileHeld = async (owner: LockOwner): Promise<boolean> => {
    const { world } = this.context;
    const state = await this.context.read();
    const run = state?.run;
    const isSameOwner = (["host", "pid", "since"] as const).every((key) => this.asked?.[key] === owner[key]);
    if (!state || !run) return this.bound !== null || RUNS_SOON.test(owner.command);
    if (run.id === this.bound) return true;
    if ((this.bound !== null && !isSameOwner) || run.command === "destroy" || !this.wants(state)) return false;
    this.stopped.push(state);
    await world.mailbox.requestStop(run.id, { ...this.request, by: world.actor });
    world.emit({ type: "info", message: `Asked \`${describeRun(run)}\` to stop. Waiting for it.` });
    [this.bound, this.asked] = [run.id, owner];
    return true;
  };
}
