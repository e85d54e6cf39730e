// What a command says of its run: when that has ended, and when it has to be left open with traffic in play.
import { CutoverError } from "../contracts/errors.js";
import type { ErrorReport, Outcome } from "../contracts/results.js";
import { after, isDoneWithin } from "../system/deadline.js";
import { driftError } from "./decision/drift.js";
import { runInHand, type Holder, type View } from "./decision/view.js";
import { findRelease, isGoingBack, label, releaseOf, withRole } from "./model/queries.js";
import type { Run, State } from "./model/state.js";
import { BRIEF_MS } from "./patience.js";
import { firstPass, probeAddress } from "./probe.js";
import { examFor } from "./proof.js";
import { reportRun } from "./reports.js";
import { discardSealed } from "./sealed.js";
import { withSignal } from "./reader.js";
import type { Session } from "./session.js";
import { WAY_BACK_BLOCKED } from "./steps/setback.js";

const GO_BACK =
  "Mend the cause, and finish going back with `cutover resume`. `cutover abort`, `cutover rollback` and `cutover canary --rollback` each do that too. To deploy a fix instead, first accept where the address is with `cutover adopt`.";

export interface Conclusion {
  outcome: Outcome;
  error?: ErrorReport | null;
}

/** Whether the address ended somewhere that makes the run's own outcome untrue. */
function misplacement(state: State, holder: Holder, claimsLive: boolean): CutoverError | null {
  const live = withRole(state, "live");
  const drift = driftError(state, holder, true);
  if (drift || state.holder === (live?.id ?? null) || state.run?.outcome === null) return drift;
  if (state.holder === null && !claimsLive) return null;
  const where =
    state.holder === null ? "unassigned" : `on ${label(releaseOf(state, state.holder))}, which is not the live release`;
  return new CutoverError("address-misplaced", `The address is ${where}.`, {
    outcome: "attention",
    hint: "Run `cutover deploy <version>` to give it a release, or `cutover adopt` to accept its holder.",
  });
}

function conclude({ state, seen }: View, run: Run | null): Conclusion {
  const outcome = run?.outcome ?? "ok";
  const claimsLive = ["deployed", "restored", "unchanged", "rolled-back"].includes(outcome);
  const trouble =
    outcome === "attention" || run?.command === "destroy" ? null : misplacement(state, seen.holder, claimsLive);
  if (trouble) return { outcome: "attention", error: trouble.report() };
  if (!run?.failure) return { outcome };
  const { code, message, hint, diagnostics } = run.failure;
  return { outcome, error: { code, message, hint, diagnostics } };
}

export async function finish(session: Session, view: View): Promise<Conclusion> {
  const { world, diagnostics, lifetime } = session;
  const run = runInHand(view.state, view.goal);
  const conclusion = conclude(view, run);
  if (!run) return conclusion;
  const finishedAt = world.clock.date().toISOString();
  const steps = [...run.steps, ...session.pendingTimings()];
  const { outcome, error } = conclusion;
  const report = { ...reportRun(run), steps, finishedAt, outcome, reason: error?.message ?? null };
  await session.record({ type: "finished", report, previous: view.state.lastReport });
  // A command that is waiting for this run to be out of its way has a result of its own.
  if (view.goal === "settle" || run.stop?.command === "rollback") return conclusion;
  await isDoneWithin(world.clock, after(world.clock, BRIEF_MS), discardSealed(world, session.state), lifetime).catch(
    () => false,
  );
  if (!error) return conclusion;
  diagnostics.recall(run.id);
  await diagnostics.settled(lifetime).catch(() => undefined);
  return { outcome, error: { ...error, diagnostics: diagnostics.outputOf(run.id) ?? error.diagnostics } };
}

/** For a run that is left open: adds what the address answers now, and how to finish. */
export async function withStateOfProduction(session: Session, error: CutoverError): Promise<CutoverError> {
  const { world, state, diagnostics, lifetime, patience } = session;
  const { run } = state;
  const isBlocked = error.code === WAY_BACK_BLOCKED;
  const isTakenOver = error.code === "lease-lost" && !error.transient;
  if (
    !run ||
    !(run.sent || isBlocked || run.command === "rollback") ||
    session.standing.run?.outcome !== null ||
    isTakenOver
  )
    return error;

  patience.endHurry();
  patience.isBrief = true;
  if (isBlocked)
    await isDoneWithin(world.clock, after(world.clock, BRIEF_MS), session.catchUp(), lifetime).catch(() => false);
  const reader = withSignal(session, lifetime);
  const holder = findRelease(state, state.holder);
  const exam = holder && (await examFor(reader, holder));
  const verdict = holder && exam && (await firstPass(reader, () => probeAddress(reader, holder.version, exam)));
  const isFailing = verdict?.kind !== "passed";
  const isBack = run.failure !== null && run.moved && holder?.id !== run.green;
  const news = !holder
    ? "Production is failing: the address is unassigned."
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
