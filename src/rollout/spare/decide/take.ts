// Decides whether a run that needs new machines takes the spare.
import { firstOf, withPurpose, type Next } from "../../loop/step.js";
import type { View } from "../../loop/view.js";
import { bringUp } from "../../machines/decide/build.js";
import { FEW_RELEASES, makeRoom } from "../../machines/decide/retire.js";
import { originIn } from "../../machines/inputs.js";
import { layersBefore } from "../../model/layout.js";
import { spareIn, whyNoSpare, whySpent } from "../../model/spare.js";
import { MACHINE, type Run } from "../../model/state.js";
import { discardStep, MISFIT, OBJECTION } from "../examine.js";
import { takeStep } from "../take.js";
import { NEEDS_ROOM } from "./failure.js";

export function discardIfSpent({ state, config, wallTime }: View): Next {
  const spare = spareIn(state);
  const reason = spare && whySpent(spare, config, wallTime);
  return spare && reason ? discardStep({ release: spare, reason }) : null;
}

/** Null once there is no spare to take, and the run has to build. */
export function takeSpare(view: View, run: Run): Next {
  const { state, seen, config } = view;
  const spare = spareIn(state);
  if (!spare) return null;
  const reason = whyNoSpare(config) ? "no longer goes with the config" : seen.get(OBJECTION, spare.id);
  // A spare that does not fit an earlier release may still fit the next deploy.
  if (reason === MISFIT && run.command === "rollback" && !seen.has(NEEDS_ROOM)) return null;
  if (reason) return discardStep({ release: spare, reason });
  const { version } = run;
  return (
    discardIfSpent(view) ??
    (state.releases.length > FEW_RELEASES ? withPurpose("clean-up", makeRoom(view, run)) : null) ??
    // The machine's inputs may come from the outputs of shared stacks.
    firstOf(layersBefore(config, MACHINE), (layer) => bringUp(view, run, { ...spare, version }, layer)) ??
    takeStep({ release: spare, version, ...originIn(state, run) })
  );
}
