// Bringing the journal into line with the cloud, and undoing a move that landed late.
import { findRelease, withRole } from "../model/queries.js";
import type { Failure, Run } from "../model/state.js";
import { proofOf } from "../proof.js";
import { driftError } from "./drift.js";
import { failureFrom } from "./failure.js";
import { firstOf, record, type Next } from "./step.js";
import { confirm, findWayBack, switchTo } from "./traffic.js";
import { isInTheDark, type View } from "./view.js";
import { pinLeftMs } from "./waits.js";

const WENT_BACK: Failure = {
  outcome: "rolled-back",
  code: "failed-under-traffic",
  message:
    "The address was found back on the earlier release. Either the run saw green fail while the store was down, or a person moved it.",
  hint: "The output of that run says why. Mend the release and deploy again.",
};

export function reconcile(view: View, undecided: Run | null): Next {
  const { state, seen, config } = view;
  const { holder } = seen;
  if (holder.kind === "unknown") return undecided && withoutHolder(undecided, holder);
  const drift = driftError(state, holder, true);
  if (drift && undecided)
    return record({ type: "stranded", failure: failureFrom(drift), drifted: true, proof: proofOf(config) });
  if (drift) return { kind: "finish" };
  const to = holder.kind === "release" ? holder.id : null;
  const { run } = state;
  if (run?.outcome === null && !run.failure && run.mayHaveGoneBack && state.holder === run.green && to === run.wayBack)
    return record({ type: "failed", failure: WENT_BACK });
  if (to !== state.holder) return record({ type: "moved", to });
  return firstOf(state.pins, (pin) =>
    pinLeftMs(view, pin) > 0 ? null : record({ type: "unpinned", release: pin.release }),
  );
}

/** With no answer, no switch is begun. But one that has begun is seen through, and going back needs no answer. */
function withoutHolder(run: Run, { error }: Extract<View["seen"]["holder"], { kind: "unknown" }>): Next {
  if (run.stop?.command === "destroy") return record({ type: "discarded" });
  if (run.failure || run.sent || run.command === "rollback") return null;
  return run.green === null ? record({ type: "failed", failure: failureFrom(error) }) : { kind: "give-up", error };
}

/** A move that was given up for lost has put the address on a release that should not have it. */
export function repair(view: View, run: Run | null): Next {
  const { state, seen } = view;
  const live = withRole(state, "live");
  if (!live || state.run !== run || seen.facts.has(`repair failed ${state.moves}`)) return null;
  const holder = findRelease(state, state.holder);
  const isRightful = !holder || holder === live || (run?.outcome === null && holder.id === run.green);
  const mustResend = isInTheDark(view) && run?.outcome !== null && run?.outcome !== "attention";
  if (isRightful && !mustResend && state.switch?.purpose !== "repair") return null;
  return (
    findWayBack(view, live) ?? switchTo(view, live, "repair") ?? confirm(view, live) ?? record({ type: "repair-ended" })
  );
}
