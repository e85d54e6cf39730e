// Starting a run, carrying an interrupted one on, and stopping one, be it interrupted or in another process.
import { attention, CutoverError, messageOf } from "../contracts/errors.js";
import type { StopRequest } from "../contracts/lock.js";
import type { LockOwner } from "../contracts/results.js";
import { driftError, strand } from "../rollout/decision/outcome.js";
import { NOT_SERVING } from "../rollout/decision/production.js";
import { WAYS_ON } from "../rollout/decision/ramp.js";
import { WAY_BACK_BLOCKED } from "../rollout/decision/respond.js";
import type { Conclusion } from "../rollout/decision/step.js";
import { planMachine } from "../rollout/inputs.js";
import { drive } from "../rollout/loop.js";
import type { Entry } from "../rollout/model/entries.js";
import { hasPassedNoReturn, label, pauseOf, runOf, withRole } from "../rollout/model/queries.js";
import { holderIn } from "../rollout/model/split.js";
import type { Release, Run, RunIntent, RunOptions, State } from "../rollout/model/state.js";
import { probeProven } from "../rollout/probe.js";
import { reportOpenRun } from "../rollout/reports.js";
import { observeRouting } from "../rollout/routing.js";
import type { Session } from "../rollout/session.js";
import type { Reader, World } from "../rollout/world.js";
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
  const canBeUndone =
    run.command !== "destroy" && run.outcome === null && !run.failure && !hasPassedNoReturn(state, run);
  return `Finish it with \`cutover resume\`${canBeUndone ? ", or undo it with `cutover abort`" : ""}.`;
}

export function startOfRun(world: World, state: State, intent: Intent, random: string): Entry {
  const { command, version, green = null, target = null, options } = intent;
  const id = `run${state.runCount + 1}-${random}`;
  const run = { id, command, version, green, target, options: { ...STANDARD_OPTIONS, ...options }, by: world.actor };
  return { type: "started", run, settings: settingsOf(world) };
}

export async function startRun(session: Session, intent: Intent): Promise<Conclusion> {
  const { world, state } = session;
  await session.record(startOfRun(world, state, intent, world.clock.randomId(6)));
  return drive(session, "run");
}

function announce(session: Session, verb: string): void {
  const run = runOf(session.state);
  const phase = reportOpenRun(session.state)?.phase ?? "";
  session.world.emit({
    type: "info",
    message: `${verb} \`${describeRun(run)}\`, which ${pauseOf(run) ? "is" : "was interrupted while"} ${phase}.`,
  });
}

/** Takes the open run to its end, or to its next pause. Only a `promotion` takes it past the one that it is at. */
export async function carryOn(session: Session, promotion?: { full: boolean }): Promise<Conclusion> {
  const run = runOf(session.state);
  const { outcome, stop } = run;
  announce(session, pauseOf(run) && !promotion ? "Checking" : "Resuming");
  const isNews =
    promotion && (pauseOf(run) ?? (promotion.full && !run.options.full && outcome === null && !run.failure));
  if (isNews) await session.record({ type: "promoted", ...promotion });
  const conclusion = await drive(session, "run");
  // It was proven by another process, perhaps long ago, and success is reported only when it is seen.
  const isOldNews = outcome === conclusion.outcome && ["deployed", "restored", "unchanged"].includes(outcome);
  // The run leaves the look at production to the rollback that stopped it, which may be gone.
  const isUnseen = stop?.command === "rollback" && ["rejected", "rolled-back"].includes(conclusion.outcome);
  if (isOldNews || (isUnseen && withRole(session.state, "live"))) await assertServing(session);
  return conclusion;
}

/** Unwinds the interrupted run, unless it was already decided. With the goal "settle", its clean-up is left for later. */
export async function stopRun(
  session: Session,
  request: Omit<StopRequest, "by">,
  goal: "run" | "settle",
): Promise<Conclusion> {
  const { outcome, stop } = runOf(session.state);
  announce(session, outcome === null ? "Unwinding" : "Finishing");
  await session.record({
    type: "stop-requested",
    request: { ...request, by: session.world.actor },
    wasAbandoned: stop === null,
  });
  return drive(session, goal);
}

/** Like `stopRun`, for a command that brings a release of its own. A way back that is refused for good is no reason to wait. */
export async function clearAway(session: Session, request: Omit<StopRequest, "by">): Promise<void> {
  try {
    await stopRun(session, request, "settle");
  } catch (error) {
    if (!(error instanceof CutoverError) || error.code !== WAY_BACK_BLOCKED || error.transient) throw error;
    const { state, world } = session;
    await session.record(strand({ state, config: world.config }, `Going back failed too. ${messageOf(error.cause)}`));
    await drive(session, "settle");
  }
}

/** Throws unless the address is on the live release and answers as it. Where the cloud will not say, the answer has to do. */
export async function assertServing(reader: Reader): Promise<void> {
  const { world, state } = reader;
  const live = withRole(state, "live");
  const routing = await observeRouting(reader);
  const drift = driftError(state, routing);
  if (drift) throw drift;
  if (routing.kind === "unknown")
    world.emit({ type: "warning", message: `Could not ask who has the address: ${routing.error.message}` });
  const holder = holderIn(routing.kind === "known" ? routing.split : state.traffic.seen);
  const verdict = live && holder === live.id ? await probeProven(reader, live) : null;
  if (verdict?.kind === "passed") return;
  const message = `The address does not serve ${live ? label(live) : "any release"}: ${verdict?.reason ?? "it is not assigned to it"}.`;
  throw attention(
    NOT_SERVING,
    message,
    "Replace it with `cutover deploy <version>`, or go further back with `cutover rollback <version>`.",
  );
}

/** Whether today's config gives the release the machine inputs that it was built with. Throws if it gives none. */
export async function hasSameInputs(reader: Reader, release: Release): Promise<boolean> {
  return (
    release.fingerprint === null || (await planMachine(reader, release)).builtFrom.fingerprint === release.fingerprint
  );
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
  private owner: LockOwner | null = null;

  constructor(
    private readonly context: CommandContext,
    private readonly request: Omit<StopRequest, "by">,
    /** Whether to stop this run. Throws to refuse outright. */
    private readonly wants: (run: Run) => boolean,
  ) {}

  /** For `CommandContext.locked`: keeps it waiting while the owner is winding down. */
  readonly whileHeld = async (owner: LockOwner): Promise<boolean> => {
    const { world } = this.context;
    const run = (await this.context.read())?.run;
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
