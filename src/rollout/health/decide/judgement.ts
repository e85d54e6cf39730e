// Decides what follows from a verdict on green's real requests: the run goes on, pauses, or goes back.
import type { StepAnalysis } from "../../../contracts/analysis.js";
import type { RolloutStep } from "../../../contracts/config.js";
import { CutoverError } from "../../../contracts/errors.js";
import { record, warn, type Reaction } from "../../loop/step.js";
import type { Known } from "../../loop/view.js";
import { label, runOf, withRole } from "../../model/queries.js";
import type { Pause, Release } from "../../model/state.js";
import type { Evidence } from "../requests/evidence.js";

export interface Judgement {
  analysis?: StepAnalysis | undefined;
  evidence?: Evidence | undefined;
}

function failure(green: Release, { verdict, weight, reason }: StepAnalysis): CutoverError {
  const hasFailed = verdict === "fail";
  const message = `${label(green)} ${hasFailed ? "failed under real traffic" : "could not be judged"} at ${weight}%: ${reason ?? ""}.`;
  const hint = hasFailed
    ? "Mend the release and deploy again. `cutover logs failed` shows its output."
    : "Give it more traffic or more time, or change whenInconclusive.";
  return new CutoverError(hasFailed ? "analysis-failed" : "inconclusive", message, { outcome: "rolled-back", hint });
}

/**
 * `whenPassed` is added if the run goes on. The watch uses it to note that it has passed. That is not journalled, so an
 * interrupted run watches again.
 */
export function afterJudgement(
  { state, config }: Known,
  green: Release,
  { weight, forMs }: RolloutStep,
  { analysis, evidence }: Judgement,
  whenPassed: Reaction[] = [],
): Reaction[] {
  const entry = { type: "judged", analysis, evidence } as const;
  const pauseAs = (outcome: Pause["outcome"]): Reaction[] => [
    record({ ...entry, pause: { weight, split: state.traffic.seen, outcome } }),
  ];
  const goOn = [record(weight < 100 ? { ...entry, passed: weight } : entry), ...whenPassed];
  if (forMs === null) return pauseAs("staged");
  if (!analysis || analysis.verdict === "pass") return goOn;
  // An inconclusive verdict stops nothing if there is no blue to prefer, or if a person has already promoted green.
  const isChosen = !withRole(state, "live") || runOf(state).ramp?.passed === 100;
  // A release that has all the traffic is paused only if the config asks for that.
  const byDefault = weight < 100 ? "pause" : "continue";
  const policy = analysis.verdict === "fail" ? "fail" : isChosen ? "continue" : (config.whenInconclusive ?? byDefault);
  if (policy === "pause") return pauseAs("inconclusive");
  // The run is failed before the verdict is recorded, because a failed run no longer waits for the store.
  if (policy === "fail") return [{ kind: "fail-run", error: failure(green, analysis) }, record(entry)];
  // On a quiet site every watch has too few requests. That is worth a warning only if the config sets a limit or a
  // query. The result shows the counts in any case.
  if (weight === 100 && typeof config.maxErrorRate !== "number" && config.analysis.length === 0) return goOn;
  return [warn(`${failure(green, analysis).message} The run went on.`), ...goOn];
}
