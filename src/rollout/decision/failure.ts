// What a failure means for a run.
import type { CutoverError } from "../../contracts/errors.js";
import { mask } from "../../system/secrets.js";
import { plainHash } from "../layout.js";
import type { Entry } from "../model/entries.js";
import type { Failure } from "../model/state.js";
import { greenOf } from "../model/queries.js";
import { proofFor, proofOf } from "../proof.js";
import type { View } from "./view.js";

/** Records are read whole by every command, so one failure must not make them large. */
const TEXT_LIMIT = 4000;

export function journalText(text: string): string {
  const masked = mask(text);
  return masked.length <= TEXT_LIMIT
    ? masked
    : `${masked.slice(0, TEXT_LIMIT / 2)}\n…\n${masked.slice(-TEXT_LIMIT / 2)}`;
}

/** What stands in the journal for something that an app or a hook said. */
export function markerFor(quote: string): string {
  return `[output ${plainHash(quote).slice(0, 6)}]`;
}

export function withoutQuotes({ message, quotes }: CutoverError): string {
  const longestFirst = quotes.toSorted((a, b) => b.length - a.length);
  return journalText(
    longestFirst.reduce((text, quote) => text.replaceAll(`: ${quote}`, `: ${markerFor(quote)}`), message),
  );
}

export function failureFrom(error: CutoverError): Failure {
  const { outcome, code, hint } = error;
  return { outcome, code, message: withoutQuotes(error), hint: hint && mask(hint) };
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
