// What the decision can ask for.
import type { StepAnalysis } from "../../contracts/analysis.js";
import type { HookName, HookReason, RolloutStep } from "../../contracts/config.js";
import type { CutoverError } from "../../contracts/errors.js";
import type { Aftermath, ErrorReport, Outcome } from "../../contracts/results.js";
import type { Layer } from "../layout.js";
import type { Entry } from "../model/entries.js";
import { hasReached, wasAborted } from "../model/queries.js";
import type { ServiceRelease } from "../model/service.js";
import type { Split } from "../model/split.js";
import type { Release, Run, StackRecord } from "../model/state.js";
import type { Sending, View } from "./view.js";

export interface Conclusion extends Aftermath {
  outcome: Outcome;
  error?: ErrorReport | null;
  analysis?: StepAnalysis[];
  failing?: true;
}

export interface HoldPlan {
  /** The one that has the address. */
  release: Release;
  /** How long the move is expected to take. */
  moveMs: number;
  /** For how long requests may still run before it. */
  boundMs: number;
  /** Both fit in `maxHold`. */
  fits: boolean;
  /** Traffic is on its way back, so SSH gets little time. */
  isUrgent: boolean;
}

export type Step =
  | { kind: "record"; entry: Entry }
  | { kind: "preflight" | "address" | "look-for-addresses" | "destroy-address" | "locate-foreign-workers" }
  | { kind: "compare" | "create" | "gate"; release: Release; layer: Layer }
  | { kind: "verify-live" | "seal" | "check" | "recheck" | "attach" | "confirm"; release: Release }
  /** With `isAnalysed`, real traffic is judged too. */
  | { kind: "watch"; release: Release; isAnalysed: boolean }
  /** Green has its share for the step. Without one, it is at a pause and is only looked at. */
  | { kind: "judge"; release: Release; step: RolloutStep | null }
  | { kind: "detach"; release: Release; isFinal: boolean }
  | {
      kind: "check-blue" | "await-holder" | "look-into" | "look-for-adopted" | "connect" | "await-lift";
      release: Release;
    }
  | { kind: "install" | "migrate" | "await-migration" | "start" | "shut-down"; release: ServiceRelease }
  /** "guard-data" refuses to replace a release that holds data. "look-inside" only says what it holds. */
  | { kind: "guard-data" | "look-inside"; release: ServiceRelease }
  /** "check-holder": the open run's green, which a later deploy finds with all the traffic. */
  | { kind: "check-holder" | "check-new-standby"; release: Release }
  /** The last step of a command. Without `isProbed`, only the workers are looked at. */
  | { kind: "look-at-production"; release: Release; isProbed: boolean }
  /** `required` are the domains without which visitors would be worse off than until now. */
  | { kind: "certify"; release: ServiceRelease; isOnTrial: boolean; required: string[] }
  /** `isOnTrial`: a worker that cannot start fails the release. */
  | { kind: "workers"; release: ServiceRelease; areRunning: boolean; isOnTrial: boolean }
  | {
      kind: "hook";
      hook: HookName;
      release: Release;
      reason: HookReason;
      key: string;
      mayFail: boolean;
      /** The move goes ahead without it, if it takes longer than the way back can wait. */
      mayBeOvertaken?: boolean;
    }
  /** Without `mustAnswer`, one that cannot be asked counts as serving. Without `mayRebuild`, one that cannot serve fails. */
  | { kind: "check-standby"; release: Release; mustAnswer: boolean; mayRebuild: boolean }
  /** Without `mustPass`, a machine that is not known to be dead will do. */
  | { kind: "find-way-back"; release: Release; mustPass: boolean }
  | { kind: "wind-down"; plan: HoldPlan }
  /** Sends what is wanted, once. `release` is the one that gains by it. */
  | {
      kind: "route";
      release: Release;
      sending: Sending;
      isWayBack: boolean;
      wayBack: Split | undefined;
      hold: HoldPlan | undefined;
    }
  | { kind: "drain"; release: Release; ms: number }
  /** Where the router cannot be read, the address is probed meanwhile as the release that `expects` names. */
  | { kind: "await-late-move"; release: Release; ms: number; expects?: Release }
  /** `release` is null for a shared stack. */
  | { kind: "destroy"; release: Release | null; stack: StackRecord }
  | { kind: "sweep"; when: "before" | "after" }
  /** Stops with the run still open. */
  | { kind: "give-up"; error: CutoverError }
  | { kind: "finish"; conclusion: Conclusion }
  /** The command ends, and the run stays open. */
  | { kind: "pause"; conclusion: Conclusion };

export type StepOf<Kind> = Step & { kind: Kind };

/** Says what a failure of the step means, and whether a request to stop cuts it short. */
export type Phase = "forward" | "back" | "repair" | "clean-up";

export type Decision = Step & { phase: Phase };

/** Null where this part of the life cycle has nothing left to do. */
export type Next = Step | null;

export function during(phase: Phase, step: Next): Decision | null {
  return step && { phase, ...step };
}

export function record(entry: Entry): StepOf<"record"> {
  return { kind: "record", entry };
}

/** The first thing that is left to do for any of the items. */
export function firstOf<Item>(items: readonly Item[], next: (item: Item) => Next): Next {
  for (const item of items) {
    const step = next(item);
    if (step) return step;
  }
  return null;
}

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

/** Runs the hook, if the config has one and it has not finished yet. */
export function hook(view: View, name: HookName, release: Release): StepOf<"hook"> | null {
  const { state, config } = view;
  const scope = scopeOf(view, name, release);
  if (!config.hooks[name] || scope.isFinished) return null;
  const move = name.endsWith("Switch") ? state.switch : null;
  const reason = move?.reason ?? reasonFor(state.run);
  // No failing hook blocks going back.
  const mayFail = name === "onFailure" || (move !== null && (move.purpose !== "forward" || reason === "rollback"));
  return { kind: "hook", hook: name, release, reason, mayFail, key: `${state.environmentId}-${scope.id}-${name}` };
}
