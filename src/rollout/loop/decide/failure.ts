// What follows when a step fails, unless the step's own `ifFailed` says otherwise.
import type { ErrorCode } from "../../../contracts/error-codes.js";
import { hasCode, OutsideFault, type CutoverError } from "../../../contracts/errors.js";
import { mask } from "../../../system/secrets.js";
import { proofFor, proofOf } from "../../health/proof.js";
import type { Entry } from "../../model/entries.js";
import { greenOf, releaseOf } from "../../model/queries.js";
import type { Failure, Release } from "../../model/state.js";
import { stray, straysEntry } from "../../model/strays.js";
import { journalText, withoutQuotes } from "../../model/text.js";
import { abandonSpare, retryWithoutSpare } from "../../spare/decide/failure.js";
import { fact, remember } from "../seen.js";
import { record, warn, type Decision, type Reaction, type Step } from "../step.js";
import type { Known, View } from "../view.js";

/** The repair of a late move has failed, so nothing more is tried or destroyed until the traffic moves. */
export const REPAIR_FAILED = fact("traffic-moved");
/** What this command could not clean up: a release's id, a shared stack's name, or "address". */
export const POSTPONED = fact("new-run");

/**
 * A failure going forward unwinds the run. One going back ends it as needing attention. One in the clean-up makes the
 * release a leftover.
 */
export function afterFailure(
  known: Known,
  { definition, args, purpose }: Step & Decision,
  error: CutoverError,
): Reaction[] {
  const own = definition.ifFailed?.({ error, purpose }, args, known);
  if (own) return own;
  switch (purpose) {
    case "forward":
      return retryWithoutSpare(known, args.release, error) ?? [{ kind: "fail-run", error }];
    case "spare":
      return abandonSpare(known, args.release, error);
    case "back":
      return [strandGoingBack(known, error)];
    case "repair":
      return [remember(REPAIR_FAILED), warn(`A late move could not be undone. ${error.message}`)];
    case "clean-up":
      return args.release ? leaveRelease(known, args.release, error) : [{ kind: "give-up", error }];
  }
}

function strandGoingBack(known: Known, error: CutoverError): Reaction {
  return record(strand(known, `Going back failed too. ${withoutQuotes(error)}`));
}

function leaveRelease({ state }: Known, { id }: Release, error: CutoverError): Reaction[] {
  const reason = withoutQuotes(error);
  const isNews = releaseOf(state, id).note !== reason;
  return [remember(POSTPONED, id), ...(isNews ? [record({ type: "postponed", release: id, reason })] : [])];
}

/** Records as a leftover a stack that belongs to no release: a shared stack, or the address stack. */
export function leaveStack({ state }: Known, name: string, stacks: string[], error: CutoverError): Reaction[] {
  const others = state.strays.filter(({ kind, id }) => kind === "stack" && id !== name);
  const entry = straysEntry(state, "stack", [...others, { ...stray("stack", name, withoutQuotes(error)), stacks }]);
  return [remember(POSTPONED, name), ...(entry ? [record(entry)] : [])];
}

/** Ends a failed run with no way back. `obstacle` says why there is none. */
export function strand(
  { state, config }: Pick<View, "state" | "config">,
  obstacle: string,
  hint?: string | null,
): Entry {
  const cause = state.run?.failure;
  const failure: Failure = {
    outcome: "attention",
    code: cause?.code ?? "no-way-back",
    message: journalText([cause?.message, obstacle, "Nothing was destroyed."].filter(Boolean).join(" ")),
    hint: hint ?? "Deploy a version that works with `cutover deploy <version>`, or go back with `cutover rollback`.",
  };
  const green = greenOf(state);
  return { type: "stranded", failure, drifted: false, proof: green ? proofFor(config, state, green) : proofOf(config) };
}

export function failureFrom(error: CutoverError): Failure {
  const { outcome, code, hint } = error;
  return { outcome, code, message: withoutQuotes(error), hint: hint && mask(hint) };
}

const RELEASE_FAULTS: ErrorCode[] = [
  "checks-failed",
  "machine-died",
  "failed-under-traffic",
  "switch-not-seen",
  "ssh-unreachable",
  "machine-timeout",
  "boot-failed",
  "analysis-failed",
];

/** Whether the output of the release's machines may explain the failure. */
export function isFaultOf(release: Release, error: CutoverError): boolean {
  const isFound = error instanceof OutsideFault || (error.outcome === "rejected" && error.code !== "data-on-machine");
  return hasCode(error, ...RELEASE_FAULTS) || (release.ssh !== undefined && isFound);
}
