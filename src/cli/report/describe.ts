import type { ErrorReport } from "../../contracts/results.js";
import type { CommandResult, Flags, Invocation } from "../invocation.js";
import { shellWord } from "../output/safe-text.js";
import { headlineOf, toneOf } from "./headline.js";
import { releaseName } from "./phrases.js";
import type { Failure, Report, Row } from "./report.js";
import { sectionsOf } from "./sections.js";
import { lockRows, stateRows } from "./state-rows.js";

/** Adds this run's --config and --env to each suggested command, so that a pasted one reaches the same environment. */
function withScope(advice: string, { config, env }: Flags): string {
  return advice.replace(/`(cutover [^`]*?)( -- [^`]*)?`/g, (whole, command: string, rest: string | undefined) => {
    if (/ (--help|init)\b/.test(command)) return whole;
    const file = config && !/ (-c|--config)\b/.test(command) ? ` -c ${shellWord(config)}` : "";
    const environment = env && !/ (-e|--env)\b/.test(command) ? ` -e ${shellWord(env)}` : "";
    return `\`${command}${file}${environment}${rest ?? ""}\``;
  });
}

function servingPhrase({ outcome, serving, live, url }: CommandResult): string | null {
  const at = url === null ? "" : ` at ${url}`;
  if (serving) return releaseName(serving) + at;
  if (live) return `not known${at}; the journal has ${releaseName(live)} as live`;
  if (outcome === "invalid") return null;
  return outcome === "rejected" || url !== null ? `no release of this environment${at}` : "not known";
}

function failureOf(result: CommandResult, error: ErrorReport, flags: Flags): Failure {
  const serving = result.environment === null ? null : servingPhrase(result);
  const hint = error.hint ?? (serving === null ? null : "Run `cutover status` to see how things stand.");
  return {
    message: error.message,
    diagnostics: error.diagnostics?.trimEnd() || null,
    rows: [
      ...(serving === null ? [] : [{ label: "Serving now", text: serving }]),
      ...(hint === null ? [] : [{ label: "Next", text: withScope(hint, flags) }]),
    ],
  };
}

function adviceOf(result: CommandResult, { command, flags }: Invocation): Row[] {
  if (result.error || flags.dryRun || command === "plan" || command === "history") return [];
  const { staged, interrupted, lock, leftovers, next = [] } = result;
  const advice = [
    interrupted && "Run `cutover resume` to finish the interrupted run, or `cutover abort` to undo it.",
    staged && "Run `cutover promote` to switch to the staged release, or `cutover abort` to discard it.",
    lock?.kind === "freeze" && "Run `cutover lock release` to allow deploys again.",
    leftovers.length > 0 && command !== "prune" && "Run `cutover prune` to remove the leftovers.",
  ];
  const text = [...next, ...advice.filter(Boolean)].join("\n");
  return text === "" ? [] : [{ label: "Next", text: withScope(text, flags) }];
}

function rowsOf(result: CommandResult, { command }: Invocation): Row[] {
  // After such a failure, an empty field means "not known" and not "none".
  const isUnread = result.error !== null && result.url === null && result.live === null && !result.lock;
  if (command === "history" || isUnread) return [];
  return command === "lock" ? lockRows(result) : stateRows(result, command === "status");
}

export function describeResult(result: CommandResult, invocation: Invocation): Report {
  const tone = toneOf(result.outcome);
  const hasLooseEnds = Boolean(result.interrupted) || result.leftovers.length > 0;
  return {
    headline: headlineOf(result, invocation),
    tone: tone === "good" && hasLooseEnds ? "notice" : tone,
    rows: rowsOf(result, invocation),
    sections: sectionsOf(result, invocation.flags.dryRun ?? false),
    advice: adviceOf(result, invocation),
    failure: result.error && failureOf(result, result.error, invocation.flags),
  };
}
