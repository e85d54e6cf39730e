// What a command says when it has to stop with traffic in play and its run still open.
import { CutoverError } from "../contracts/errors.js";
import { after, isDoneWithin } from "../system/deadline.js";
import { findRelease, isGoingBack, label } from "./model/queries.js";
import { BRIEF_MS } from "./patience.js";
import { firstPass, probeAddress } from "./probe.js";
import { examFor } from "./proof.js";
import { withSignal, type Session } from "./session.js";
import { WAY_BACK_BLOCKED } from "./steps/setback.js";

const GO_BACK =
  "Mend the cause, and finish going back with `cutover resume`. `cutover abort`, `cutover rollback` and `cutover canary --rollback` each do that too.";

/** Adds what the address answers now, and how to finish. */
export async function withStateOfProduction(session: Session, error: CutoverError): Promise<CutoverError> {
  const { world, state, diagnostics, lifetime, patience } = session;
  const { run } = state;
  const isBlocked = error.code === WAY_BACK_BLOCKED;
  const isTakenOver = error.code === "lease-lost" && !error.transient;
  if (!run || !(run.sent || isBlocked) || session.standing.run?.outcome !== null || isTakenOver) return error;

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
