// What a step is. Each step has one definition, in the folder of its topic. The decision chooses a step and its
// arguments, and the loop performs it.
import type { StepAnalysis } from "../../contracts/analysis.js";
import type { CutoverError } from "../../contracts/errors.js";
import type { Aftermath, ErrorReport, Outcome } from "../../contracts/results.js";
import type { Monitor } from "../health/monitor.js";
import type { Entry } from "../model/entries.js";
import type { Phase, Release } from "../model/state.js";
import type { Sender } from "../traffic/sender.js";
import type { Reader } from "../world.js";
import type { Diagnostics } from "./diagnostics.js";
import type { Note } from "./seen.js";
import type { Timeline } from "./timeline.js";
import type { Known, View } from "./view.js";

/** What the decision tells a step: its release, its deadline, its retries, and whatever else depends on the run. */
export type StepArgs = object & { release?: Release | null };

/** `Found` is the type of the step's observation. It is null for a step that puts all it has to say in the journal. */
export interface StepDefinition<Args extends StepArgs, Found> {
  name: string;
  /** The side effect. It journals its intent first, is safe to repeat, and chooses nothing. */
  perform(context: StepContext, args: Args): Promise<Found>;
  /** What follows from the observation. It is pure: the loop carries the reactions out. */
  respond(found: Found, args: Args, known: Known): Reaction[];
  /**
   * What follows from a failure. If this is missing or returns null, the step's purpose decides: see decide/failure.ts.
   */
  ifFailed?(failure: StepFailure, args: Args, known: Known): Reaction[] | null;
  /** The step's line in `cutover plan`, or null if it is not worth one. */
  describe(args: Args, view: View): string | null;
  /**
   * What a forecast assumes that the step would find and journal. It may look at the real world, but must change
   * nothing.
   */
  predict(args: Args, view: View, reader: Reader): Prediction<Found> | Promise<Prediction<Found>>;
}

export interface Prediction<Found> {
  found: Found;
  records?: Entry[];
  /** How long a wait lasts. */
  takesMs?: number;
}

export interface Step<Args extends StepArgs = StepArgs, Found = unknown> {
  kind: "step";
  definition: StepDefinition<Args, Found>;
  args: Args;
}

export interface StepMaker<Args extends StepArgs> {
  (args: Args): Step;
  /** The action's arguments, if it is a step of this definition. */
  argsOf(action: Action | null): Args | undefined;
}

export function defineStep<Args extends StepArgs, Found>(definition: StepDefinition<Args, Found>): StepMaker<Args> {
  return Object.assign((args: Args): Step => ({ kind: "step", definition, args }), {
    argsOf: (action: Action | null) =>
      action?.kind === "step" && action.definition === definition ? (action.args as Args) : undefined,
  });
}

/** What a step works with. Its signal is also aborted by a request to stop, where the step can be cut short. */
export interface StepContext extends Reader {
  /** Journals an entry, or throws if this process is no longer the one writer. */
  readonly record: (entry: Entry) => Promise<void>;
  /**
   * Renews the lease. Call it just before a change to the cloud: no cloud takes a fencing token, and this is the
   * nearest thing.
   */
  readonly assertOwner: () => Promise<void>;
  readonly show: Timeline["show"];
  /** Aborted only when the command ends, for work that outlasts the step. */
  readonly lifetime: AbortSignal;
  readonly sender: Sender;
  readonly monitor: Pick<Monitor, "watch" | "probesOf">;
  readonly diagnostics: Diagnostics;
  /** The hooks that are still running because the way back did not wait for them, by key. */
  readonly runningHooks: Map<string, Promise<string>>;
}

/**
 * Why an action is taken. The purpose decides what a failure means, and whether a request to stop cuts the action
 * short.
 */
export type Purpose = Phase | "repair" | "spare";

export interface StepFailure {
  error: CutoverError;
  purpose: Purpose;
}

export interface Conclusion extends Aftermath {
  outcome: Outcome;
  error?: ErrorReport | null;
  analysis?: StepAnalysis[];
  failing?: true;
}

export interface Recording {
  kind: "record";
  entry: Entry;
}

/** Ends the command with an error, and leaves the run open. */
interface GivingUp {
  kind: "give-up";
  error: CutoverError;
}

/** What the decision can ask the loop for. */
export type Action =
  | Step
  | Recording
  | GivingUp
  | { kind: "finish"; conclusion: Conclusion }
  /** Ends the command, and leaves the run open on purpose. */
  | { kind: "pause"; conclusion: Conclusion };

export type Decision = Action & { purpose: Purpose };

/** The next action of one part of the life cycle, or null if that part has nothing left to do. */
export type Next = Action | null;

/** What follows at once from a step, before the router is read again. */
export type Reaction =
  Note | Recording | GivingUp | { kind: "fail-run"; error: CutoverError } | { kind: "warn"; message: string };

export function record(entry: Entry): Recording {
  return { kind: "record", entry };
}

export function warn(message: string): Reaction {
  return { kind: "warn", message };
}

/** Gives the action this purpose, unless it already has one. */
export function withPurpose(purpose: Purpose, action: Next): Decision | null {
  return action && { purpose, ...action };
}

/** The first thing that is left to do for any of the items. */
export function firstOf<Item>(items: readonly Item[], next: (item: Item) => Next): Next {
  for (const item of items) {
    const action = next(item);
    if (action) return action;
  }
  return null;
}
