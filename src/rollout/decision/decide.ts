// The whole life cycle, as a pure function from what is known to the next step. Each part returns null once it has
// nothing left to do, so resuming needs no code of its own.
import { greenOf, withRole } from "../model/queries.js";
import type { Release, Run } from "../model/state.js";
import { build, chooseGreen, prepare, sealChecks } from "./build.js";
import { cleanUp } from "./clean-up.js";
import { reconcile, repair } from "./reconcile.js";
import { during, type Next, type Step } from "./step.js";
import { tearDown } from "./tear-down.js";
import { check, confirm, prove, stage, switchTo, watch } from "./traffic.js";
import { unwind } from "./unwind.js";
import { runInHand, type View } from "./view.js";

export function decide(view: View): Step {
  const run = runInHand(view.state, view.goal);
  const undecided = run?.outcome === null ? run : null;
  const step =
    run?.command === "destroy"
      ? during("clean-up", tearDown(view, run))
      : (during("repair", reconcile(view, undecided) ?? repair(view, run)) ??
        (undecided && carryOut(view, undecided)) ??
        during("clean-up", cleanUp(view, run)));
  return step ?? { kind: "finish", phase: "clean-up" };
}

function carryOut(view: View, run: Run): Step | null {
  if (run.failure) return during("back", unwind(view, run, withRole(view.state, "live")));
  const green = greenOf(view.state);
  return during("forward", prepare(view, run) ?? (green ? advance(view, run, green) : chooseGreen(view, run)));
}

function advance(view: View, run: Run, green: Release): Next {
  return (
    build(view, run, green) ??
    sealChecks(view, run, green) ??
    check(view, green) ??
    stage(view, run) ??
    switchTo(view, green, "forward") ??
    confirm(view, green) ??
    watch(view, green) ??
    prove(view, run, green)
  );
}
