// What a command says of its run: when that has ended, and when it has to be left open with traffic in play.
import { CutoverError } from "../contracts/errors.js";
import { isDoneWithin } from "../system/deadline.js";
import { WAY_BACK_BLOCKED } from "./decision/respond.js";
import type { Conclusion } from "./decision/step.js";
import { runInHand, type View } from "./decision/view.js";
import {
  describeSplit,
  findRelease,
  holderOf,
  isGoingBack,
  isTrafficInPlay,
  label,
  wasAborted,
  withRole,
} from "./model/queries.js";
import { BRIEF_MS } from "./patience.js";
import { probeProven } from "./probe.js";
import { aftermathOf, reportRun } from "./reports.js";
import { discardSealed } from "./sealed.js";
import type { Session } from "./session.js";
import { withSignal } from "./world.js";

const GO_BACK =
  "Mend the cause, and finish going back with `cutover resume`. `cutover abort`, `cutover rollback` and `cutover canary --rollback` each do that too. To deploy a fix instead, first accept where the address is with `cutover adopt`.";

export async function finishRun(session: Session, view: View, bare: Conclusion): Promise<Conclusion> {
  const { world, diagnostics, lifetime } = session;
  const run = runInHand(view.state, view.goal);
  if (!run) return bare;
  const analysed = run.ramp?.analysis.length ? { ...bare, analysis: run.ramp.analysis } : bare;
  const conclusion = { ...analysed, ...aftermathOf(view.state, run) };
  const finishedAt = world.clock.date().toISOString();
  const steps = [...run.steps, ...session.timings];
  const { outcome, error } = conclusion;
  const report = { ...reportRun(view.state, run), steps, finishedAt, outcome, reason: error?.message ?? null };
  const hasFailed = conclusion.failing ?? (outcome === "attention" && run.failure?.code === "failed-under-traffic");
  const failing = hasFailed ? withRole(view.state, "live")?.id : undefined;
  // The record has only markers for what the checks said.
  if (conclusion.failing) diagnostics.keep(run.id, Promise.resolve(""));
  await session.record({ type: "finished", report, previous: view.state.lastReport, failing });
  // A command that is waiting for this run to be out of its way has a result of its own.
  if (view.goal === "settle" || run.stop?.command === "rollback") return conclusion;
  await isDoneWithin(world.clock, BRIEF_MS, discardSealed(world, session.state), lifetime).catch(() => false);
  if (!error) return conclusion;
  diagnostics.recall(run.id);
  await diagnostics.settled(lifetime).catch(() => undefined);
  return { ...conclusion, error: { ...error, diagnostics: diagnostics.outputOf(run.id) ?? error.diagnostics } };
}

/** For a run that is left open: adds what the address answers now, and how to finish. */
export async function withStateOfProduction(session: Session, error: CutoverError): Promise<CutoverError> {
  const { world, state, diagnostics, lifetime, patience } = session;
  const { run } = state;
  const isBlocked = error.code === WAY_BACK_BLOCKED;
  const isTakenOver = error.code === "lease-lost" && !error.transient;
  if (!run || !(isTrafficInPlay(state) || isBlocked) || session.standing.run?.outcome !== null || isTakenOver)
    return error;

  patience.endHurry();
  patience.isBrief = true;
  if (isBlocked) await isDoneWithin(world.clock, BRIEF_MS, session.catchUp(), lifetime).catch(() => false);
  const holder = findRelease(state, holderOf(state));
  const verdict = holder && (await probeProven(withSignal(session, lifetime), holder));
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
        ? GO_BACK
        : [error.hint, "The run is still open: `cutover resume` finishes it."].filter(Boolean).join(" "),
    transient: error.transient,
    diagnostics: diagnostics.outputOf(run.id),
    cause: error,
  });
}
