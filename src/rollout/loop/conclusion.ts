// Puts together a command's result, for a run that has ended or one that an error leaves open with traffic in play.
import { CutoverError } from "../../contracts/errors.js";
import { isDoneWithin } from "../../system/deadline.js";
import { withExplanation } from "../health/explain.js";
import { probeProven } from "../health/probe-address.js";
import { discardSealed } from "../machines/sealed.js";
import {
  describeSplit,
  findRelease,
  holderOf,
  isGoingBack,
  isTrafficInPlay,
  label,
  undecidedRun,
  wasAborted,
  withRole,
} from "../model/queries.js";
import { aftermathOf, reportRun } from "../model/reports.js";
import { isVolumeAtFault } from "../model/volume.js";
import { withLimits } from "../world.js";
import type { Driver } from "./driver.js";
import { BRIEF_LIMITS, BRIEF_MS } from "./limits.js";
import { isTakeover } from "./session.js";
import type { Conclusion } from "./step.js";
import { runInHand, type View } from "./view.js";

const GO_BACK =
  "Mend the cause, and finish going back with `cutover resume`. `cutover abort`, `cutover rollback` and `cutover canary --rollback` each do that too. To deploy a fix instead, first accept where the address is with `cutover adopt`.";

const RESTORE = "If the volume is damaged or gone, replace it with `cutover snapshot restore <id>`.";

export async function finishRun(driver: Driver, view: View, bare: Conclusion): Promise<Conclusion> {
  const { world, diagnostics, session, timeline } = driver;
  const { lifetime } = session;
  const run = runInHand(view.state, view.goal);
  if (!run) return bare;
  const analysed = run.ramp?.analysis.length ? { ...bare, analysis: run.ramp.analysis } : bare;
  const conclusion = { ...analysed, ...aftermathOf(view.state, run) };
  const finishedAt = world.clock.date().toISOString();
  const steps = [...run.steps, ...timeline.unrecorded];
  const { outcome, error } = conclusion;
  const reason = withExplanation(conclusion, diagnostics.explanationOf(run.id)).error?.message ?? null;
  const report = { ...reportRun(view.state, run), steps, finishedAt, outcome, reason };
  const hasFailed = conclusion.failing ?? (outcome === "attention" && run.failure?.code === "failed-under-traffic");
  const failing = hasFailed ? withRole(view.state, "live")?.id : undefined;
  // The record has only markers for what the checks said, so the text is saved beside the journal.
  if (conclusion.failing) diagnostics.keep(run.id, Promise.resolve(""));
  await driver.record({ type: "finished", report, previous: view.state.lastReport, failing });
  // The command that asked for this run to end reports its own result, so it does not wait for the rest.
  if (view.goal === "settle" || run.stop?.command === "rollback") return conclusion;
  await isDoneWithin(world.clock, BRIEF_MS, discardSealed(world, session.state), lifetime).catch(() => false);
  if (!error) return conclusion;
  diagnostics.recall(run.id);
  await diagnostics.settled(lifetime).catch(() => undefined);
  const whole = { ...error, diagnostics: diagnostics.outputOf(run.id) ?? error.diagnostics };
  return withExplanation({ ...conclusion, error: whole }, diagnostics.explanationOf(run.id));
}

/** For an error that leaves the run open: adds how the address answers now, and how to finish the run. */
export async function withStateOfProduction(driver: Driver, error: CutoverError): Promise<CutoverError> {
  const { world, diagnostics, session, monitor } = driver;
  const { state, lifetime } = session;
  const { run } = state;
  const isBlocked = error.code === "way-back-blocked";
  if (!run || !(isTrafficInPlay(state) || isBlocked) || !undecidedRun(session.stored) || isTakeover(error))
    return error;

  if (isBlocked) await isDoneWithin(world.clock, BRIEF_MS, session.save(monitor.alarm), lifetime).catch(() => false);
  const holder = findRelease(state, holderOf(state));
  const verdict = holder && (await probeProven(withLimits(driver.reader(lifetime), BRIEF_LIMITS), holder));
  const isSplit = Object.keys(state.traffic.seen).length > 1;
  const isFailing = isSplit ? run.failure !== null && !wasAborted(run) : verdict?.kind !== "passed";
  const isBack = run.failure !== null && run.reach === "seen" && holder?.id !== run.green;
  const news = !holder
    ? `${isFailing ? "Production is failing: the" : "The"} address is ${describeSplit(state, state.traffic.seen)}.`
    : isFailing
      ? `Production is failing: the address does not serve ${label(holder)}: ${verdict?.reason ?? ""}.`
      : isBack
        ? `The address is back on ${label(holder)}, which passes its checks.`
        : `${label(holder)} has the address and passes its checks${holder.id === run.green ? ", but is not proven" : ""}.`;

  await diagnostics.settled(lifetime);
  const isUnwinding = isGoingBack(state) || (isFailing && run.command !== "rollback");
  return new CutoverError(error.code, [run.failure?.message, error.message, news].filter(Boolean).join(" "), {
    outcome: isFailing || isBlocked ? "attention" : error.outcome,
    hint:
      isUnwinding && !isBack
        ? `${GO_BACK}${isVolumeAtFault(error) ? ` ${RESTORE}` : ""}`
        : [error.hint, "The run is still open: `cutover resume` finishes it."].filter(Boolean).join(" "),
    transient: error.transient,
    diagnostics: diagnostics.outputOf(run.id),
    cause: error,
  });
}
