import type { HookName, HookReason } from "../../contracts/config.js";
import type { CutoverError } from "../../contracts/errors.js";
import type { Layer } from "../layout.js";
import type { Entry } from "../model/entries.js";
import type { Release, StackRecord } from "../model/state.js";

export type Action =
  | { kind: "record"; entry: Entry }
  | { kind: "preflight" }
  | { kind: "address" }
  | { kind: "compare"; release: Release; layer: Layer }
  | { kind: "verify-live"; release: Release }
  | { kind: "create"; release: Release; layer: Layer }
  | { kind: "gate"; release: Release; layer: Layer }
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
  | { kind: "check" | "recheck" | "move" | "confirm" | "watch" | "find-way-back"; release: Release }
  | { kind: "seal" | "await-holder" | "look-into" | "look-for-adopted"; release: Release }
  | { kind: "wait"; release: Release; reason: "drain" | "late move"; ms: number }
  /** `release` is null for a shared stack. */
  | { kind: "destroy"; release: Release | null; stack: StackRecord }
  | { kind: "sweep"; when: "before" | "after" }
  | { kind: "look-for-addresses" }
  | { kind: "destroy-address" }
  /** Stops with the run still open. */
  | { kind: "give-up"; error: CutoverError }
  | { kind: "finish" };

/** Decides what a failure of the action means. */
export type Phase = "forward" | "back" | "repair" | "clean-up";

export type Step = Action & { phase: Phase };

/** Null where this part of the life cycle has nothing left to do. */
export type Next = Action | null;

export function during(phase: Phase, action: Next): Step | null {
  return action && { phase, ...action };
}

export function record(entry: Entry): Action {
  return { kind: "record", entry };
}

/** The first thing that is left to do for any of the items. */
export function firstOf<Item>(items: readonly Item[], next: (item: Item) => Next): Next {
  for (const item of items) {
    const action = next(item);
    if (action) return action;
  }
  return null;
}
