// The parts of a result that belong to one command.
import type { CheckResult } from "../../contracts/checks.js";
import type { Outcome, RunReport, StackPreview } from "../../contracts/results.js";
import { formatDuration } from "../../system/durations.js";
import type { CommandResult } from "../invocation.js";
import { toneOf } from "./headline.js";
import { actorName, leftoverPhrase, moment, runName } from "./phrases.js";
import type { Row, Section } from "./report.js";

const OWNED_TITLES: Partial<Record<Outcome, string>> = { destroyed: "Removed", invalid: "Would remove" };

function runSection(run: RunReport): Section {
  const took =
    run.finishedAt === null ? "" : ` in ${formatDuration(Date.parse(run.finishedAt) - Date.parse(run.startedAt))}`;
  const rows = [
    { label: "When", text: moment(run.startedAt) },
    { label: "By", text: actorName(run.by) },
    { label: "Release", text: run.release ?? "" },
    { label: "Reason", text: run.reason ?? "" },
    {
      label: "Steps",
      text: run.steps.map(({ name, durationMs }) => `${name} ${formatDuration(durationMs)}`).join(", "),
    },
  ];
  return {
    title: `${runName(run)}: ${run.outcome ?? "unfinished"}${took}`,
    tone: run.outcome === null ? "notice" : toneOf(run.outcome),
    rows: rows.filter(({ text }) => text !== ""),
  };
}

function stackSection({ name, changes, skipped }: StackPreview): Section {
  const rows = changes.map(({ operation, type, name: resource }): Row => {
    const tone = operation === "create" ? "good" : operation === "update" ? "notice" : "bad";
    return { label: operation, text: `${resource} (${type})`, tone };
  });
  const instead = { label: "", text: skipped === null ? "no changes" : `no preview: ${skipped}` };
  return { title: `Stack ${name}`, rows: rows.length > 0 ? rows : [instead] };
}

function checkRow({ name, passed, reason, latencyMs, certExpiresAt }: CheckResult): Row {
  const certificate = certExpiresAt === null ? "" : `, certificate expires ${moment(certExpiresAt)}`;
  const text = `${name} in ${formatDuration(latencyMs)}${certificate}${reason === null ? "" : `: ${reason}`}`;
  return passed ? { label: "pass", text, tone: "good" } : { label: "FAIL", text, tone: "bad" };
}

function list(title: string, items: string[] = []): Section {
  return { title, rows: items.map((text) => ({ label: "-", text })) };
}

export function sectionsOf(result: CommandResult, dryRun: boolean): Section[] {
  const { runs = [], plan, checks = [], pruned, owned, files = [] } = result;
  const sections: Section[] = [
    ...runs.map(runSection),
    { title: "Steps", rows: (plan?.steps ?? []).map((text, index) => ({ label: `${index + 1}.`, text })) },
    ...(plan?.stacks ?? []).map(stackSection),
    { title: "Checks", rows: checks.map(checkRow) },
    list(dryRun ? "Would remove" : "Removed", pruned?.map(leftoverPhrase)),
    list(OWNED_TITLES[result.outcome] ?? "Owned when the command began", owned),
    { title: "Files", rows: files.map(({ path, written }) => ({ label: written ? "wrote" : "kept", text: path })) },
  ];
  return sections.filter(({ rows }) => rows.length > 0);
}
