// Shifting traffic in steps, and what a verdict on green leads to.
import type { StepAnalysis } from "../../contracts/analysis.js";
import { CutoverError } from "../../contracts/errors.js";
import { describeSplit, hasTraffic, holderOf, label, pauseOf, runOf, withRole } from "../model/queries.js";
import { isBalancer, splitAt } from "../model/shares.js";
import type { Pause, Release, Run, State } from "../model/state.js";
import { record, type Conclusion, type Next, type StepOf } from "./step.js";
import { switchTo } from "./traffic.js";
import type { Observation, View } from "./view.js";

export const WAYS_ON = "Go on with `cutover promote`, or go back with `cutover abort`.";

/** A standby has stayed attached. */
export function attach({ state, seen, router }: View, green: Release): Next {
  const isAttached = !router.attach || hasTraffic(state, green.id) || seen.run.attached.has(green.id);
  return isAttached ? null : { kind: "attach", release: green };
}

/** Null once only the move to 100% remains. With no blue to share with there are no steps, and a share never falls. */
export function ramp(view: View, run: Run, green: Release): Next {
  const { state, seen, config, router } = view;
  const pause = pauseOf(run);
  if (pause) {
    return (
      switchTo(view, green, "forward", pause.split) ??
      (seen.epoch.judged.has(green.id) ? null : { kind: "judge", release: green, step: null }) ?? {
        kind: "pause",
        conclusion: conclusionAt(state, pause, green),
      }
    );
  }
  const blue = withRole(state, "live");
  const step = config.steps.find(({ weight }) => weight > (run.ramp?.passed ?? 0));
  if (!step || !blue || !isBalancer(router) || run.options.full || green.irreversible) return null;
  if (!hasTraffic(state, blue.id) || holderOf(state) === green.id) return null;
  // Steps would keep most visitors on a release that fails them, and its failures would be held against green.
  if (!hasTraffic(state, green.id) && !seen.run.blueServes) return { kind: "check-blue", release: blue };
  const split = splitAt(router.can, blue, green, step.weight);
  return switchTo(view, green, "forward", split) ?? { kind: "judge", release: green, step };
}

function conclusionAt(state: State, { outcome, split }: Pause, green: Release): Conclusion {
  const { analysis = [] } = runOf(state).ramp ?? {};
  const analysed = analysis.length > 0 ? { analysis } : {};
  if (outcome === "staged") return { outcome, ...analysed };
  const message = `${label(green)} could not be judged: ${analysis.at(-1)?.reason ?? ""}. Traffic stays ${describeSplit(state, split)}, and the release before it is kept.`;
  return { outcome, error: { code: "inconclusive", message, hint: WAYS_ON }, ...analysed };
}

type Judgement = Extract<Observation, { kind: "judged" }>;

/** What is to be done about a verdict, in this order. */
export type Consequence =
  | StepOf<"record">
  | { kind: "note"; observation: Observation }
  | { kind: "fail-run"; error: CutoverError }
  | { kind: "warn"; message: string };

function failure(green: Release, { verdict, weight, reason }: StepAnalysis): CutoverError {
  const hasFailed = verdict === "fail";
  const message = `${label(green)} ${hasFailed ? "failed under real traffic" : "could not be judged"} at ${weight}%: ${reason ?? ""}.`;
  const hint = hasFailed
    ? "Mend the release and deploy again. `cutover logs failed` shows its output."
    : "Give it more traffic or more time, or change whenInconclusive.";
  return new CutoverError(hasFailed ? "analysis-failed" : "inconclusive", message, { outcome: "rolled-back", hint });
}

export function afterJudgement(
  { state, config }: Pick<View, "state" | "config">,
  judged: StepOf<"judge" | "watch">,
  { analysis, evidence }: Judgement,
): Consequence[] {
  const run = runOf(state);
  const step = judged.kind === "watch" ? { weight: 100, forMs: config.watchMs } : judged.step;
  if (!step) return [];
  const { weight } = step;
  const green = judged.release;
  const entry = { type: "judged", analysis, evidence } as const;
  const pauseAs = (outcome: Pause["outcome"]): Consequence[] => [
    record({ ...entry, pause: { weight, split: state.traffic.seen, outcome } }),
  ];
  // A watch that has passed is only an observation, so an interrupted run makes it again.
  const goOn: Consequence[] =
    weight < 100
      ? [record({ ...entry, passed: weight })]
      : [record(entry), { kind: "note", observation: { kind: "watched", release: green.id } }];
  if (step.forMs === null) return pauseAs("staged");
  if (!analysis || analysis.verdict === "pass") return goOn;
  // With no blue there is nothing to choose between, and a person who has promoted has chosen.
  const isChosen = !withRole(state, "live") || run.ramp?.passed === 100;
  // A release that has all the traffic is left paused only where the config says so.
  const byDefault = weight < 100 ? "pause" : "continue";
  const policy = analysis.verdict === "fail" ? "fail" : isChosen ? "continue" : (config.whenInconclusive ?? byDefault);
  if (policy === "pause") return pauseAs("inconclusive");
  // The failure is recorded first, since from then on nothing waits for the store.
  if (policy === "fail") return [{ kind: "fail-run", error: failure(green, analysis) }, record(entry)];
  // On a quiet site every watch has too few requests. The result shows them, and nobody has asked for more.
  if (weight === 100 && typeof config.maxErrorRate !== "number" && config.analysis.length === 0) return goOn;
  return [{ kind: "warn", message: `${failure(green, analysis).message} The run went on.` }, ...goOn];
}
