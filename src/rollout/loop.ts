// The loop: observe the world, let the pure decision choose a step, perform it, and repeat until nothing is left.
import { CutoverError, toCutoverError } from "../contracts/errors.js";
import type { ErrorReport, Outcome } from "../contracts/results.js";
import { decide } from "./decision/decide.js";
import { driftError } from "./decision/drift.js";
import type { Step } from "./decision/step.js";
import { runInHand, type Goal, type Holder, type View } from "./decision/view.js";
import { label, releaseOf, withRole } from "./model/queries.js";
import type { Run, State } from "./model/state.js";
import { observeHolder } from "./observe.js";
import { reportRun } from "./reports.js";
import { isFatal, type Session } from "./session.js";
import { addressCallHash } from "./steps/address.js";
import { stepContext } from "./steps/context.js";
import { perform } from "./steps/perform.js";
import { handleFailure } from "./steps/setback.js";
import { newStopRequest, withStopWatch } from "./stop-watch.js";

/** Far more than any run takes. It turns a fault in the decision into an error instead of an endless loop. */
const STEP_LIMIT = 5000;

export interface Conclusion {
  outcome: Outcome;
  error?: ErrorReport | null;
}

async function look(session: Session, goal: Goal, addressCall: string, knownHolder: Holder | null): Promise<View> {
  const { world, state, leasedAt, facts, moments } = session;
  const { clock, config, platform } = world;
  const now = clock.now();
  const isTearingDown = runInHand(state, goal)?.command === "destroy";
  const holder = knownHolder ?? (isTearingDown ? { kind: "nobody" } : await observeHolder(session));
  const seen = {
    now,
    wallTime: clock.date().getTime(),
    leasedAt,
    holder,
    facts,
    moments,
    addressCall,
    random: clock.randomId(6),
  };
  return { state, goal, config, platform, seen };
}

async function take(session: Session, step: Exclude<Step, { kind: "finish" | "give-up" }>): Promise<void> {
  if (step.kind === "record") return session.record(step.entry);
  try {
    await withStopWatch(session, step, (signal) => perform(stepContext(session, signal), step));
  } catch (thrown) {
    session.signal.throwIfAborted();
    const error = toCutoverError(thrown);
    if (isFatal(error)) throw error;
    await handleFailure(session, step, error);
  }
}

/** Whether the address ended somewhere that makes the run's own outcome untrue. */
function misplacement(state: State, holder: Holder, claimsLive: boolean): CutoverError | null {
  const live = withRole(state, "live");
  const drift = driftError(state, holder);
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

async function finish(session: Session, view: View): Promise<Conclusion> {
  const run = runInHand(view.state, view.goal);
  const conclusion = conclude(view, run);
  if (run) {
    const finishedAt = session.world.clock.date().toISOString();
    const steps = [...run.steps, ...session.pendingTimings()];
    const report = {
      ...reportRun(run),
      steps,
      finishedAt,
      outcome: conclusion.outcome,
      reason: conclusion.error?.message ?? null,
    };
    await session.record({ type: "finished", report, previous: view.state.lastReport });
  }
  return conclusion;
}

export async function drive(session: Session, goal: Goal): Promise<Conclusion> {
  // What was cleaned up for an earlier run of this session says nothing about this one.
  for (const fact of session.facts)
    if (/^(swept|postponed|preflight|same|differs|confirmed) /.test(fact)) session.facts.delete(fact);
  const addressCall = addressCallHash(session);
  let holder: Holder | null = null;
  for (let count = 0; count < STEP_LIMIT; count++) {
    session.signal.throwIfAborted();
    const view = await look(session, goal, addressCall, holder);
    // Read after the holder, so that next to no time passes between this and a record that commits the run.
    const request = runInHand(session.state, goal) ? await newStopRequest(session) : null;
    const step: Step = request
      ? { kind: "record", phase: "forward", entry: { type: "stop-requested", request } }
      : decide(view);
    if (step.kind === "finish") return finish(session, view);
    if (step.kind === "give-up") throw step.error;
    await take(session, step);
    // A record takes no time and moves nothing, so the cloud need not be asked again. Any other step is followed by a look.
    holder = step.kind === "record" ? view.seen.holder : null;
  }
  throw new CutoverError("no-progress", `The run was stopped after ${STEP_LIMIT} steps.`, {
    hint: "Run `cutover resume`.",
  });
}
