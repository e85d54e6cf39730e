// Starting a run, carrying an interrupted one on, and getting one out of the way.
import { CutoverError } from "../contracts/errors.js";
import type { StopRequest } from "../contracts/lock.js";
import { driftError } from "../rollout/decision/drift.js";
import { planMachine } from "../rollout/inputs.js";
import { drive, type Conclusion } from "../rollout/loop.js";
import { hasPassedNoReturn, label, runOf, withRole } from "../rollout/model/queries.js";
import type { Release, Run, RunIntent, RunOptions, State } from "../rollout/model/state.js";
import { observeHolder } from "../rollout/observe.js";
import { firstPass, probeAddress } from "../rollout/probe.js";
import { provenExam } from "../rollout/proof.js";
import { reportOpenRun } from "../rollout/reports.js";
import type { Reader, Session } from "../rollout/session.js";
import { settingsOf } from "./command.js";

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

/** What can be done about a run that was interrupted. */
export function waysToEnd(state: State, run: Run): string {
  const canBeUndone = run.command !== "destroy" && run.outcome === null && !hasPassedNoReturn(state, run);
  return `Finish it with \`cutover resume\`${canBeUndone ? ", or undo it with `cutover abort`" : ""}.`;
}

export async function startRun(
  session: Session,
  { command, version, green = null, target = null, options }: Intent,
): Promise<Conclusion> {
  const { world, state } = session;
  const id = `run${state.runCount + 1}-${world.clock.randomId(6)}`;
  const run = { id, command, version, green, target, options: { ...STANDARD_OPTIONS, ...options }, by: world.actor };
  await session.record({ type: "started", run, settings: settingsOf(world) });
  return drive(session, "run");
}

function announce(session: Session, verb: string): void {
  const run = runOf(session.state);
  const phase = reportOpenRun(session.state)?.phase ?? "";
  session.world.emit({
    type: "info",
    message: `${verb} \`${describeRun(run)}\`, which was interrupted while ${phase}.`,
  });
}

/** Takes the interrupted run to its end. */
export async function carryOn(session: Session): Promise<Conclusion> {
  const { outcome } = runOf(session.state);
  announce(session, "Resuming");
  const conclusion = await drive(session, "run");
  // It was proven by another process, perhaps long ago, and success is reported only when it is seen.
  if (outcome === conclusion.outcome && ["deployed", "restored", "unchanged"].includes(outcome))
    await assertServing(session);
  return conclusion;
}

/** Unwinds the interrupted run, unless it was already decided. With the goal "settle", its clean-up is left for later. */
export async function stopRun(
  session: Session,
  request: Omit<StopRequest, "by">,
  goal: "run" | "settle",
): Promise<Conclusion> {
  announce(session, runOf(session.state).outcome === null ? "Unwinding" : "Finishing");
  await session.record({ type: "stop-requested", request: { ...request, by: session.world.actor } });
  return drive(session, goal);
}

/** Throws unless the address is on the live release and answers as it. */
export async function assertServing(reader: Reader): Promise<void> {
  const { world, state } = reader;
  const live = withRole(state, "live");
  const holder = await observeHolder(reader);
  const trouble = holder.kind === "unknown" ? holder.error : driftError(state, holder);
  if (trouble) throw trouble;
  const isHolder = live !== undefined && holder.kind === "release" && holder.id === live.id;
  const verdict = isHolder
    ? await firstPass(reader, () => probeAddress(reader, live.version, provenExam(world.config, live.proof)))
    : null;
  if (verdict?.kind === "passed") return;
  const message = `The address does not serve ${live ? label(live) : "any release"}: ${verdict?.reason ?? "it is not assigned to it"}.`;
  throw new CutoverError("not-serving", message, {
    outcome: "attention",
    hint: "Replace it with `cutover deploy <version>`, or go further back with `cutover rollback <version>`.",
  });
}

/** Whether today's config gives the release the machine inputs that it was built with. Throws if it gives none. */
export async function hasSameInputs(reader: Reader, release: Release): Promise<boolean> {
  return release.fingerprint === null || (await planMachine(reader, release)).fingerprint === release.fingerprint;
}
