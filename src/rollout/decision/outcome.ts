// How a run ends, and what its command then reports.
import { attention, type CutoverError } from "../../contracts/errors.js";
import { mask } from "../../system/secrets.js";
import { journalText, withoutQuotes } from "../diagnostics.js";
import type { Entry } from "../model/entries.js";
import { certain, describeSplit, greenOf, hasTraffic, pauseOf, wasAborted, withRole } from "../model/queries.js";
import { allOn, isSameSplit, isUnassigned, isWithin } from "../model/split.js";
import type { Failure, Release, Run, State } from "../model/state.js";
import { proofFor, proofOf } from "../proof.js";
import { conclude } from "./production.js";
import { record, type Next, type StepOf } from "./step.js";
import { runInHand, type Routing, type View } from "./view.js";

export function stage({ config }: View): Next {
  return record({ type: "staged", proof: proofOf(config) });
}

export function prove({ state, seen, config, router, routing, wallTime }: View, green: Release): Next {
  // Blue may have passed for green, and only the router can say that it has not.
  if (routing.kind === "unknown" && !seen.epoch.toldApart.has(green.id))
    return { kind: "await-holder", release: green };
  const keepsBlue = config.keepBlueMs > 0 || withRole(state, "live")?.adopted === true;
  const standbyUntil = keepsBlue ? new Date(wallTime + config.keepBlueMs).toISOString() : null;
  const mayStillServe = !router.read && !seen.epoch.toldApart.has(green.id);
  const keptBecause = mayStillServe ? "Kept, because nothing shows that the address has left it." : undefined;
  const proof = proofFor(config, state, green);
  return record({ type: "proven", outcome: "deployed", proof, standbyUntil, keptBecause });
}

/** The release that a rollback leaves is destroyed, unless there is a reason to keep it. */
export function restore({ state, seen, config }: View, run: Run, green: Release): Next {
  const keptBecause = run.options.keepFailed
    ? "Kept by --keep-failed."
    : seen.run.partlyChecked.has(green.id)
      ? "Kept, because a check of the release that replaced it could not be run."
      : undefined;
  const proof = proofFor(config, state, green);
  return record({ type: "proven", outcome: "restored", proof, standbyUntil: null, keptBecause });
}

/** Ends a failed run whose green has no traffic. */
export function discard({ state }: View, run: Run): Next {
  const isAskedFor = (run.options.keepFailed && !wasAborted(run)) || run.stop?.keepFailed === true;
  const isBack = withRole(state, "live") !== undefined && (run.reach === "seen" || wasAborted(run));
  return record({
    type: "discarded",
    outcome: isBack ? "rolled-back" : certain(run.failure, "failure").outcome,
    keeps: isAskedFor && Boolean(greenOf(state)?.stacks.length),
  });
}

/** Ends a failed run with no way back. `obstacle` says why there is none. */
export function strand(
  { state, config }: Pick<View, "state" | "config">,
  obstacle: string,
  hint?: string | null,
): Entry {
  const cause = state.run?.failure;
  const failure: Failure = {
    outcome: "attention",
    code: cause?.code ?? "no-way-back",
    message: journalText([cause?.message, obstacle, "Nothing was destroyed."].filter(Boolean).join(" ")),
    hint: hint ?? "Deploy a version that works with `cutover deploy <version>`, or go back with `cutover rollback`.",
  };
  const green = greenOf(state);
  return { type: "stranded", failure, drifted: false, proof: green ? proofFor(config, state, green) : proofOf(config) };
}

/** Ends a destroy, however far it got. */
export function endTearDown(failure: Failure | null): Next {
  return record({ type: "torn-down", outcome: failure?.outcome ?? "destroyed", failure });
}

export function failureFrom(error: CutoverError): Failure {
  const { outcome, code, hint } = error;
  return { outcome, code, message: withoutQuotes(error), hint: hint && mask(hint) };
}

/** The run's own outcome, unless the traffic has ended somewhere that makes it untrue. */
export function finish(view: View): StepOf<"finish"> {
  const { state, goal, routing } = view;
  const run = runInHand(state, goal);
  const outcome = run?.outcome ?? "ok";
  const claimsLive = ["deployed", "restored", "unchanged", "rolled-back"].includes(outcome);
  const trouble =
    outcome === "attention" || run?.command === "destroy"
      ? null
      : (driftError(state, routing, true) ?? misplacement(state, claimsLive));
  if (trouble) return { kind: "finish", conclusion: { outcome: "attention", error: trouble.report() } };
  return { kind: "finish", conclusion: conclude(view) };
}

function misplacement(state: State, claimsLive: boolean): CutoverError | null {
  const { seen } = state.traffic;
  if (isSameSplit(seen, allOn(withRole(state, "live")?.id)) || state.run?.outcome === null) return null;
  if (isUnassigned(seen) && !claimsLive) return null;
  const message = `The address is ${describeSplit(state, seen)}${isUnassigned(seen) ? "" : ", which is not the live release"}.`;
  return attention(
    "address-misplaced",
    message,
    "Run `cutover deploy <version>` to give it a release, or `cutover adopt` to accept its holder.",
  );
}

/**
 * Null unless a person has moved the traffic. Any mix of what was last seen and what may still land is explained. The
 * lease's owner knows of every move back that it has sent, and has an open send for those that an earlier owner may have.
 */
export function driftError(state: State, routing: Routing, isOwner = false): CutoverError | null {
  if (routing.kind === "unknown") return null;
  const { seen, sends } = state.traffic;
  if (routing.kind === "known") {
    const run = state.run?.outcome === null ? state.run : null;
    const unrecorded = (isOwner || pauseOf(run) ? undefined : run?.wayBack) ?? {};
    if (isWithin(routing.split, seen, unrecorded, ...sends.map(({ split }) => split))) return null;
    // Somebody has put the address back where it belongs. In the middle of a switch, that overrules the run.
    const isMidSwitch = hasTraffic(state, run?.green) && !run?.ramp?.pause;
    if (isSameSplit(routing.split, allOn(withRole(state, "live")?.id)) && !isMidSwitch) return null;
  }
  const found = routing.kind === "known" ? describeSplit(state, routing.split) : `on machine ${routing.machineId}`;
  const message = `The address has drifted: it is ${found}, but cutover left it ${describeSplit(state, seen)}.`;
  const ways =
    routing.kind === "known" && Object.keys(routing.split).length > 1
      ? "Put the weights back, or give one release all the traffic and run `cutover adopt`."
      : "Move the address back, or run `cutover adopt` to accept its holder as live.";
  return attention("drift", message, `${ways} Until then, nothing is deployed or destroyed.`);
}
