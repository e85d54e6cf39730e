// Starting a run, carrying an interrupted one on, and getting one out of the way.
import { CutoverError, messageOf } from "../contracts/errors.js";
import type { StopRequest } from "../contracts/lock.js";
import { driftError } from "../rollout/decision/drift.js";
import { strand } from "../rollout/decision/failure.js";
import { planMachine } from "../rollout/inputs.js";
import type { Conclusion } from "../rollout/conclusion.js";
import { drive } from "../rollout/loop.js";
import { hasPassedNoReturn, label, runOf, withRole } from "../rollout/model/queries.js";
import type { Release, Run, RunIntent, RunOptions, State } from "../rollout/model/state.js";
import { observeHolder } from "../rollout/observe.js";
import { firstPass, probeAddress, type Verdict } from "../rollout/probe.js";
import { examFor } from "../rollout/proof.js";
import { reportOpenRun } from "../rollout/reports.js";
import type { Reader } from "../rollout/reader.js";
import type { Session } from "../rollout/session.js";
import { WAY_BACK_BLOCKED } from "../rollout/steps/setback.js";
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
  const canBeUndone =
    run.command !== "destroy" && run.outcome === null && !run.failure && !hasPassedNoReturn(state, run);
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

/** Through the address, by the checks that it was proven with. */
export async function probeProven(reader: Reader, release: Release): Promise<Verdict> {
  const exam = await examFor(reader, release);
  return firstPass(reader, () => probeAddress(reader, release.version, exam));
}

/** Throws unless the address is on the live release and answers as it. Where the cloud will not say, the answer has to do. */
export async function assertServing(reader: Reader): Promise<void> {
  const { world, state } = reader;
  const live = withRole(state, "live");
  const holder = await observeHolder(reader);
  const drift = driftError(state, holder);
  if (drift) throw drift;
  if (holder.kind === "unknown")
    world.emit({ type: "warning", message: `Could not ask who has the address: ${holder.error.message}` });
  const id = holder.kind === "unknown" ? state.holder : holder.kind === "release" ? holder.id : null;
  const verdict = live && id === live.id ? await probeProven(reader, live) : null;
  if (verdict?.kind === "passed") return;
  const message = `The address does not serve ${live ? label(live) : "any release"}: ${verdict?.reason ?? "it is not assigned to it"}.`;
  throw new CutoverError("not-serving", message, {
    outcome: "attention",
    hint: "Replace it with `cutover deploy <version>`, or go further back with `cutover rollback <version>`.",
  });
}

/** Whether today's config gives the release the machine inputs that it was built with. Throws if it gives none. */
export async function hasSameInputs(reader: Reader, release: Release): Promise<boolean> {
  return (
    release.fingerprint === null || (await planMachine(reader, release)).builtFrom.fingerprint === release.fingerprint
  );
}
