// Watching green under traffic, for one step or at 100%: by its checks, and beside them by the analysis.
import type { StepAnalysis } from "../../contracts/analysis.js";
import { after, isDoneWithin } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { Judge } from "../analysis/judge.js";
import type { StepOf } from "../decision/step.js";
import type { Observation } from "../decision/view.js";
import { whileInspecting } from "../inspection.js";
import { findLoss } from "../locate.js";
import { certain, label, withRole } from "../model/queries.js";
import { isBalancer } from "../model/shares.js";
import { isSameSplit } from "../model/split.js";
import type { Release } from "../model/state.js";
import { BRIEF_MS } from "../patience.js";
import { probeProven, wasNotAsked } from "../probe.js";
import { withRounds } from "../rounds.js";
import { readRouting } from "../routing.js";
import { DONE, type Finding, type Progress, type StepContext } from "../session.js";
import { aside, withSignal } from "../world.js";

/** Between two reads of the weights. */
const SHORTEST_REREAD_MS = 1000;

/** It ends on a passing round, so that success is what was seen last. Returns the tally. */
function passRounds(context: StepContext, green: Release, leftMs: () => number, progress: Progress): Promise<string> {
  const { clock, config, router, emit } = context.world;
  return withRounds(context, green, async (rounds) => {
    const { outage } = rounds;
    let lastCountedAt = clock.now();
    for (let count = 0, failures = 0, unbroken = 0, isFirst = true; ; isFirst = false) {
      if (!isFirst || leftMs() > 0) await rounds.pause(leftMs() > 0 ? leftMs() : Infinity);
      let round = await rounds.next();
      while (round.wasHeld) round = await rounds.next();
      const { kind, reason, blue } = round;
      outage.forgive();
      if (blue)
        emit({
          type: "warning",
          message: "The live release fails its checks too, so green is not blamed for the address.",
        });
      // A balancer's traffic lags its weights, and an outage that blue shares is not green's doing.
      if (round.isEarlier && isBalancer(router) && clock.now() - lastCountedAt < config.switchDeadlineMs) {
        progress(reason);
        continue;
      }
      if (!round.isEarlier) lastCountedAt = clock.now();
      count++;
      [failures, unbroken] = kind === "passed" ? [failures, 0] : [failures + 1, unbroken + 1];
      const tally = `${count - failures} of ${count} rounds passed`;
      if (kind === "passed" && leftMs() <= 0) return tally;
      progress(kind === "passed" ? tally : reason);
      if (failures > config.failureLimit || (unbroken > 1 && outage.leftMs <= 0))
        throw rounds.failure(`failed ${failures} of ${count} rounds under traffic. Last failure: ${reason}`, round);
    }
  });
}

/** Resolves only once a late move, or a person, has changed the weights. */
async function untilReweighed(context: StepContext, signal: AbortSignal): Promise<Finding> {
  const { world, state } = context;
  for (const reader = aside(context, signal); ;) {
    await world.clock.sleep(Math.max(world.config.intervalMs, world.router.readLagMs, SHORTEST_REREAD_MS), signal);
    const routing = await readRouting(reader);
    const isSame = routing.kind === "known" && isSameSplit(routing.split, state.traffic.seen);
    if (!isSame && routing.kind !== "unknown") return [DONE, "the weights have changed"];
  }
}

/** Without a judge, the finding is that the checks have passed. */
async function watchFor(
  context: StepContext,
  green: Release,
  { lengthMs, isAnalysed }: { lengthMs: number; isAnalysed: boolean },
  progress: Progress,
): Promise<Finding> {
  const { session, world, state } = context;
  const { clock, router } = world;
  const candidate = isAnalysed ? new Judge(context, green, session.probesOf(green)) : null;
  const judge = candidate?.hasWork ? candidate : null;
  await judge?.count(context.signal);
  const judged = { kind: "judged", release: green.id } as const;
  const findingOf = (analysis: StepAnalysis): Finding => [
    { ...judged, analysis, evidence: judge?.evidence },
    `${analysis.verdict}: ${analysis.reason ?? judge?.news ?? "every query is within its bounds"}`,
  ];
  // What green has served since the switch may already be enough.
  if (judge?.failure) return findingOf(judge.failure);
  const ownLeftMs = after(clock, lengthMs);
  const leftMs = (): number => ownLeftMs() + (judge?.overtimeMs ?? 0);
  const show: Progress = (detail) => progress([detail, judge?.news].filter(Boolean).join("; "));

  const ended = new AbortController();
  const signal = AbortSignal.any([context.signal, ended.signal]);
  const within = Object.assign(withSignal(context, signal), { session });
  // A rollback that serves is not given up for a worker that fails.
  const checking =
    state.run?.command === "rollback"
      ? passRounds(within, green, leftMs, show)
      : whileInspecting(within, green, (inspected) => passRounds(inspected, green, leftMs, show));
  const first = await Promise.race([
    checking,
    ...(judge ? [judge.untilFailed(lengthMs, signal)] : []),
    ...(isBalancer(router) ? [untilReweighed(context, signal)] : []),
  ]).finally(() => {
    ended.abort("the step has ended");
    return checking.catch(() => undefined);
  });
  if (Array.isArray(first)) return first;
  if (!judge) return [judged, typeof first === "string" ? first : null];
  return findingOf(typeof first === "string" ? await judge.conclude() : first);
}

export function watch(context: StepContext, { release: green, isAnalysed }: StepOf<"watch">): Promise<Observation> {
  const lengthMs = context.world.config.watchMs;
  return context.session.step("watch", `Watch ${label(green)} for ${formatDuration(lengthMs)}`, async (progress) => {
    const [found, detail] = await watchFor(context, green, { lengthMs, isAnalysed }, progress);
    return [found.kind === "judged" && !found.analysis ? { kind: "watched", release: green.id } : found, detail];
  });
}

export function checkBlue(context: StepContext, blue: Release): Promise<Observation> {
  return context.session.step("check-live", `Check ${label(blue)}, which is to share the traffic`, async () => {
    const verdict = await probeProven(context, blue);
    if (verdict.kind === "passed" || wasNotAsked(verdict)) return [{ kind: "blue-serves" }];
    return [{ kind: "blue-lost", reason: "it fails its checks through the address" }, verdict.reason];
  });
}

/** Null unless blue's machines are known to be dead. */
async function lossOfBlue(context: StepContext): Promise<string | null> {
  const asking = findLoss(aside(context), certain(withRole(context.state, "live"), "live release"));
  return (await isDoneWithin(context.world.clock, BRIEF_MS, asking, context.signal)) ? asking : null;
}

export function judge(context: StepContext, { release: green, step }: StepOf<"judge">): Promise<Observation> {
  const lengthMs = step?.forMs ?? 0;
  const share = `${label(green)} at ${context.state.traffic.seen[green.id] ?? 0}%`;
  const title = lengthMs > 0 ? `Watch ${share} for ${formatDuration(lengthMs)}` : `Check ${share}`;
  return context.session.step("step", title, async (progress) => {
    const reason = step && (await lossOfBlue(context));
    if (reason) return [{ kind: "blue-lost", reason }];
    return watchFor(context, green, { lengthMs, isAnalysed: step !== null && step.forMs !== null }, progress);
  });
}
