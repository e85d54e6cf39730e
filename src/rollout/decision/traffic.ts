// From a green that exists to one that is proven, and the switch that every move of the address goes through.
import { pinOn, withRole } from "../model/queries.js";
import type { Release, Run, State, Switch } from "../model/state.js";
import { proofFor, proofOf } from "../proof.js";
import { hook, reasonFor } from "./hooks.js";
import { record, type Next } from "./step.js";
import { isInTheDark, type Fact, type View } from "./view.js";

export function check({ state, seen }: View, green: Release): Next {
  if (state.holder === green.id) return null;
  // A standby has been through the full checks, so one passing round shows that it is still well.
  return seen.facts.has(`checked ${green.id} ${state.moves}`)
    ? null
    : { kind: green.role === "standby" ? "recheck" : "check", release: green };
}

export function stage({ config }: View, run: Run): Next {
  return run.options.promote ? null : record({ type: "staged", proof: proofOf(config) });
}

export function findWayBack({ state, seen }: View, release: Release): Next {
  const isOpen = state.holder === release.id || seen.facts.has(`can return to ${release.id} ${state.moves}`);
  return isOpen ? null : { kind: "find-way-back", release };
}

export function switchTo(view: View, to: Release, purpose: Switch["purpose"]): Next {
  const { state } = view;
  if (state.switch?.to !== to.id || state.switch.purpose !== purpose) {
    const other = purpose === "back" ? state.run?.green : withRole(state, "live")?.id;
    const from = [state.holder, other].find((id) => id && id !== to.id) ?? null;
    const reason = purpose === "repair" ? "rollback" : reasonFor(state.run);
    return record({ type: "switch-begun", from, to: to.id, purpose, reason });
  }
  const before = hook(view, "beforeSwitch", to);
  const moving = move(view, to, state.switch);
  if (before?.kind !== "hook" || !before.mayFail || !moving) return before ?? moving ?? hook(view, "afterSwitch", to);
  // A hook that has used up the way back's time goes on beside the move, and is waited for after it.
  return view.seen.facts.has(`hook overdue in switch ${state.switch.id}`)
    ? moving
    : { ...before, mayBeOvertaken: true };
}

/** That this process has sent the switch's move. One sent while green is pinned may be overtaken, so it counts apart. */
export function sentFact(state: State, { id }: Switch): Fact {
  return `sent in switch ${id}${pinOn(state, state.run?.green) ? " beside a pin" : ""}`;
}

function move(view: View, to: Release, open: Switch): Next {
  const { state, seen, router } = view;
  const { purpose } = open;
  const isInDoubt =
    purpose === "repair"
      ? isInTheDark(view)
      : purpose === "back" &&
        state.run?.sent === true &&
        (router.routesByUp === true || (seen.holder.kind === "unknown" && state.isHolderInDoubt));
  const mustUndo = isInDoubt && (purpose === "repair" || !seen.facts.has(sentFact(state, open)));
  const isRetargeted = seen.facts.has(`another machine for switch ${open.id}`);
  if (state.holder === to.id && !mustUndo && !isRetargeted) return null;
  // A hook or an earlier try has taken time, and the address goes forward only to a machine that has just passed.
  const isStale = purpose === "forward" && !seen.facts.has(`just passed ${to.id} ${state.moves}`);
  return { kind: isStale ? "recheck" : "move", release: to };
}

export function confirm({ state, seen }: View, release: Release): Next {
  return seen.facts.has(`confirmed ${release.id} ${state.moves}`) ? null : { kind: "confirm", release };
}

export function watch({ state, seen, config }: View, green: Release): Next {
  const isDone =
    green.role === "standby" || config.watchMs === 0 || seen.facts.has(`watched ${green.id} ${state.moves}`);
  return isDone ? null : { kind: "watch", release: green };
}

/** Why the release that a rollback leaves is not destroyed, if it is not. */
function reasonToKeep({ seen }: View, run: Run, green: Release): string | undefined {
  if (run.command !== "rollback") return undefined;
  if (run.options.keepFailed) return "Kept by --keep-failed.";
  return seen.facts.has(`partly checked ${green.id}`)
    ? "Kept, because a check of the release that replaced it could not be run."
    : undefined;
}

export function prove(view: View, run: Run, green: Release): Next {
  const { state, seen, config } = view;
  // Blue may have passed for green, and only the holder can say that it has not.
  if (
    seen.holder.kind === "unknown" &&
    run.command !== "rollback" &&
    !seen.facts.has(`told apart ${green.id} ${state.moves}`)
  )
    return { kind: "await-holder", release: green };
  const keepsBlue = config.keepBlueMs > 0 || withRole(state, "live")?.adopted === true;
  return record({
    type: "proven",
    proof: proofFor(config, state, green),
    standbyUntil: keepsBlue ? new Date(seen.wallTime + config.keepBlueMs).toISOString() : null,
    keptBecause: reasonToKeep(view, run, green),
  });
}
