// Whether a hook is due, and what it is told.
import type { HookName, HookReason } from "../../../contracts/config.js";
import { hasReached, wasAborted } from "../../model/queries.js";
import type { Release, Run } from "../../model/state.js";
import { hookStep, type HookArgs } from "../hook.js";
import type { Next } from "../step.js";
import type { View } from "../view.js";

/** The `reason` that hooks are given. */
export function reasonFor(run: Run | null): HookReason {
  if (run?.command === "destroy") return "deploy";
  if (wasAborted(run)) return run?.stop?.command === "rollback" ? "rollback" : "abort";
  return run?.command === "rollback" || (run?.failure && hasReached(run, "prepared")) ? "rollback" : "deploy";
}

/**
 * A hook runs to its end once for each scope, which is a switch, a run or a release. The scope's id is part of its key.
 */
function scopeOf({ state }: View, name: HookName, release: Release): { id: string; isFinished: boolean } {
  if (name === "beforeSwitch" || name === "afterSwitch") {
    return { id: `switch${state.switch?.id ?? 0}`, isFinished: state.switch?.finishedHooks.includes(name) ?? true };
  }
  if (name === "migrate") return { id: state.run?.id ?? "", isFinished: state.run?.migrated ?? true };
  return { id: release.id, isFinished: release.finishedHooks.includes(name) };
}

/** The arguments for the hook's step. Null if the config has no such hook, or it has already finished. */
export function dueHook(view: View, name: HookName, release: Release): HookArgs | null {
  const { state, config } = view;
  const scope = scopeOf(view, name, release);
  if (!config.hooks[name] || scope.isFinished) return null;
  const move = name.endsWith("Switch") ? state.switch : null;
  const reason = move?.reason ?? reasonFor(state.run);
  // A hook that fails must never block going back.
  const mayFail = name === "onFailure" || (move !== null && (move.purpose !== "forward" || reason === "rollback"));
  return { hook: name, release, reason, mayFail, key: `${state.environmentId}-${scope.id}-${name}` };
}

export function hook(view: View, name: HookName, release: Release): Next {
  const args = dueHook(view, name, release);
  return args && hookStep(args);
}
