// How a run gets its outcome.
import { awaitHolderStep, PARTLY_CHECKED, TOLD_APART } from "../../health/confirm.js";
import { proofFor, proofOf } from "../../health/proof.js";
import { certain, greenOf, wasAborted, withRole } from "../../model/queries.js";
import type { Failure, Release, Run } from "../../model/state.js";
import { record, type Next } from "../step.js";
import type { View } from "../view.js";

export function stage({ config }: View): Next {
  return record({ type: "staged", proof: proofOf(config) });
}

export function prove({ state, seen, config, router, routing, wallTime }: View, green: Release): Next {
  // The replies that passed may have come from blue, and only the router can rule that out.
  if (routing.kind === "unknown" && !seen.has(TOLD_APART, green.id))
    return awaitHolderStep({ release: green, deadlineMs: config.switchDeadlineMs });
  const keepsBlue = config.keepBlueMs > 0 || withRole(state, "live")?.adopted === true;
  const standbyUntil = keepsBlue ? new Date(wallTime + config.keepBlueMs).toISOString() : null;
  const mayStillServe = !router.read && !seen.has(TOLD_APART, green.id);
  const keptBecause = mayStillServe ? "Kept, because nothing shows that the address has left it." : undefined;
  const proof = proofFor(config, state, green);
  return record({ type: "proven", outcome: "deployed", proof, standbyUntil, keptBecause });
}

/** The release that a rollback leaves is destroyed, unless there is a reason to keep it. */
export function restore({ state, seen, config }: View, run: Run, green: Release): Next {
  const keptBecause = run.options.keepFailed
    ? "Kept by --keep-failed."
    : seen.has(PARTLY_CHECKED, green.id)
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

/** Ends a destroy, however far it got. */
export function endTearDown(failure: Failure | null): Next {
  return record({ type: "torn-down", outcome: failure?.outcome ?? "destroyed", failure });
}
