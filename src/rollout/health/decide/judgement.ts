// What a verdict on green's real requests leads to: going on, a pause, or going back.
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

/** `whenPassed` is for the watch. That it has passed is not journalled, so an interrupted run makes it again. */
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
  // With no blue there is nothing to choose between, and a person who has promoted has chosen.
  const isChosen = !withRole(state, "live") || runOf(state).ramp?.passed === 100;
  // A release that has all the traffic is left paused only where the config says so.
  const byDefault = weight < 100 ? "pause" : "continue";
  const policy = analysis.verdict === "fail" ? "fail" : isChosen ? "continue" : (config.whenInconclusive ?? byDefault);
  if (policy === "pause") return pauseAs("inconclusive");
  // The failure is recorded first, since from then on nothing waits for the store.
  if (policy === "fail") return [{ kind: "fail-run", error: failure(green, analysis) }, record(entry)];
  // On a quiet site every watch has too few requests. The result shows them, and nobody has asked for more.
  if (weight === 100 && typeof config.maxErrorRate !== "number" && config.analysis.length === 0) return goOn;
  return [warn(`${failure(green, analysis).message} The run went on.`), ...goOn];
}
