// `cutover history`: lists the open run and the finished ones.
import type { HistoryOptions } from "../contracts/environment.js";
import { invalid } from "../contracts/errors.js";
import type { HistoryResult, RunReport } from "../contracts/results.js";
import { reasonInFull, type Conclusion, type World } from "../rollout/index.js";
import { reportRun } from "../rollout/model/reports.js";
import type { State } from "../rollout/model/state.js";
import type { CommandContext } from "./command.js";

const STANDARD_LIMIT = 20;

/** Newest first. Each report points at the record of the one before it, so no other records are read. */
export async function finishedRuns({ journal }: World, state: State | null, limit: number): Promise<RunReport[]> {
  const reports: RunReport[] = [];
  for (let seq = state?.lastReport ?? null; seq !== null && reports.length < limit;) {
    const entry = await journal.entryAt(seq);
    if (!("report" in entry)) break;
    reports.push(entry.report);
    seq = entry.previous;
  }
  return reports;
}

export async function history(
  context: CommandContext,
  { limit = STANDARD_LIMIT }: HistoryOptions,
): Promise<Conclusion & Pick<HistoryResult, "runs">> {
  if (!Number.isInteger(limit) || limit < 1)
    throw invalid("invalid-limit", "--limit must be a whole number, 1 or more.");
  const state = await context.read();
  const open = state?.run ? [reportRun(state, state.run)] : [];
  const runs = [...open, ...(await finishedRuns(context.world, state, limit - open.length))];
  const inFull = async (run: RunReport): Promise<RunReport> => ({
    ...run,
    reason: await reasonInFull(context.world, run.id, run.reason),
  });
  return { outcome: "ok", runs: await Promise.all(runs.map(inFull)) };
}
