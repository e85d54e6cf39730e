// Whether a hook is due, and what it is told.
import type { HookName, HookReason } from "../../../contracts/config.js";
import { hasReached, wasAborted } from "../../model/queries.js";
import type { Release, Run } from "../../model/state.js";
import { hookStep, type HookArgs } from "../hook.js";
import type { Next } from "../step.js";
import type { View } from "../view.js";

/** Why things are being done, as hooks are told. */
export function reasonFor(run: Run | null): HookReason {
  if (run?.command === "destroy") return "deploy";
  if (wasAborted(run)) return run?.stop?.command === "rollback" ? "rollback" : "abort";
  return run?.command === "rollback" || (run?.failure && hasReached(run, "prepared")) ? "rollback" : "deploy";
}

/** A hook is finished once for its scope: a switch, a run or a release. The scope also makes its key. */
function scopeOf({ state }: View, name: HookName, release: Release): { id: string; isFinished: boolean } {
  if (name === "beforeSwitch" || name === "afterSwitch") {
    return { id: `switch${state.switch?.id ?? 0}`, isFinished: state.switch?.finishedHooks.includes(name) ?? true };
  }
  if (name === "migrate") return { id: state.run?.id ?? "", isFinished: state.run?.migrated ?? true };
  return { id: release.id, isFinished: release.finishedHooks.includes(name) };
}

/** What to run the hook with. Null unless the config has one, and it has not finished yet. */
export function dueHook(view: View, name: HookName, release: Release): HookArgs | null {
  const { state, config } = view;
  const scope = scopeOf(view, name, release);
  if (!config.hooks[name] || scope.isFinished) return null;
  const move = name.endsWith("Switch") ? state.switch : null;
  const reason = move?.reason ?? reasonFor(state.run);
  // No failing hook blocks going back.
  const mayFail = name === "onFailure" || (move !== null && (move.purpose !== "forward" || reason === "rollback"));
  return { hook: name, release, reason, mayFail, key: `${state.environmentId}-${scope.id}-${name}` };
}

export function hook(view: View, name: HookName, release: Release): Next {
  const args = dueHook(view, name, release);
  return args && hookStep(args);
}
