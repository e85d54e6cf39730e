// A run that failed or was stopped: go back if it had begun to switch, then discard green.
import { ABORTED } from "../model/fold-run.js";
import { greenOf, isOneWay, nameOf, pinOn } from "../model/queries.js";
import type { Release, Run } from "../model/state.js";
import { strand } from "./failure.js";
import { hook } from "./hooks.js";
import { record, type Next } from "./step.js";
import { confirm, findWayBack, switchTo } from "./traffic.js";
import type { View } from "./view.js";
import { pinLeftMs } from "./waits.js";

export function unwind(view: View, run: Run, blue: Release | undefined): Next {
  const green = greenOf(view.state);
  if (!green) return record({ type: "discarded" });
  const hasFailed = run.failure?.code !== ABORTED && green.role !== "standby" && green.stacks.length > 0;
  return (
    (run.handedOver ? goBack(view, run, green, blue) : null) ??
    (hasFailed ? hook(view, "onFailure", green) : null) ??
    record({ type: "discarded" })
  );
}

function goBack(view: View, run: Run, green: Release, blue: Release | undefined): Next {
  const { state, seen } = view;
  const greenHolds = state.holder === green.id;
  if (!blue) return greenHolds ? record(strand(view, "There is no earlier release to go back to.")) : null;
  if (greenHolds && isOneWay(state, run) && !run.stop?.forced) {
    const hint = `To go back all the same, name the version: \`cutover rollback ${nameOf(blue)}\`.`;
    return record(strand(view, "It was deployed with --irreversible, so it keeps the address.", hint));
  }
  // An address that was unassigned before this run, and still is, is left as it was.
  if (state.holder === null && !run.moved && seen.holder.kind !== "unknown") return null;
  const mayHaveMoved = run.moved || (state.switch?.purpose === "back" && state.switch.sends > 0);
  return (
    findWayBack(view, blue) ??
    switchTo(view, blue, "back") ??
    outlastUnseenMove(view, green) ??
    (mayHaveMoved ? confirm(view, blue) : null)
  );
}

/** Where the holder cannot be read, a late move to green would go unnoticed. So it is waited out, and undone once more. */
function outlastUnseenMove(view: View, green: Release): Next {
  const pin = view.router.read ? undefined : pinOn(view.state, green.id);
  return pin ? { kind: "wait", release: green, reason: "late move", ms: pinLeftMs(view, pin) } : null;
}
