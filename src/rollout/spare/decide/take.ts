// Decides whether a run that needs new machines takes the spare.
import { firstOf, withPurpose, type Next } from "../../loop/step.js";
import type { View } from "../../loop/view.js";
import { bringUp } from "../../machines/decide/build.js";
import { FEW_RELEASES, makeRoom } from "../../machines/decide/retire.js";
import { originIn } from "../../machines/inputs.js";
import { layersBefore } from "../../model/layout.js";
import { spareIn, whyNoSpare, whySpent } from "../../model/spare.js";
import { MACHINE, type Run } from "../../model/state.js";
import { discardStep } from "../examine.js";
import { PASSED_OVER, takeStep } from "../take.js";

export function discardIfSpent({ state, config, wallTime }: View): Next {
  const spare = spareIn(state);
  const reason = spare && whySpent(spare, config, wallTime);
  return spare && reason ? discardStep({ release: spare, reason }) : null;
}

/** Null once there is no spare to take, and the run has to build. */
export function takeSpare(view: View, run: Run): Next {
  const { state, seen, config } = view;
  const spare = spareIn(state);
  if (!spare || seen.has(PASSED_OVER)) return null;
  if (whyNoSpare(config)) return discardStep({ release: spare, reason: "no longer goes with the config" });
  const { version } = run;
  return (
    discardIfSpent(view) ??
    (state.releases.length > FEW_RELEASES ? withPurpose("clean-up", makeRoom(view, run)) : null) ??
    // The machine's inputs may come from the outputs of shared stacks.
    firstOf(layersBefore(config, MACHINE), (layer) => bringUp(view, run, { ...spare, version }, layer)) ??
    takeStep({ release: spare, version, ...originIn(state, run), keepsMisfit: run.command === "rollback" })
  );
}
