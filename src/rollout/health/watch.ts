// The steps that watch green under traffic, at one share or at 100%. They run its checks, and judge its real requests.
import type { StepAnalysis } from "../../contracts/analysis.js";
import type { RolloutStep } from "../../contracts/config.js";
import { after, isDoneWithin } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { BRIEF_MS } from "../loop/limits.js";
import { fact, remember } from "../loop/seen.js";
import { defineStep, record, warn, type Reaction, type StepContext } from "../loop/step.js";
import type { Finding } from "../loop/timeline.js";
import { findLoss } from "../machines/locate.js";
import { certain, label, withRole } from "../model/queries.js";
import { isBalancer } from "../model/shares.js";
import { isSameSplit } from "../model/split.js";
import type { Release } from "../model/state.js";
import { readRouting } from "../traffic/routing.js";
import { aside, withSignal, type Progress } from "../world.js";
import { afterJudgement, type Judgement } from "./decide/judgement.js";
import { whileInspecting } from "./inspection.js";
import { trafficFailure } from "./monitor.js";
import { probeProven } from "./probe-address.js";
import { Judge } from "./requests/judge.js";
import { wasNotAsked } from "./round.js";

/** The release has been through the whole watch. */
export const WATCHED = fact("traffic-moved", "doubt");
/** The release has been seen to pass with its present share. */
export const SHARE_PASSED = fact("traffic-moved", "doubt");
/** Blue has passed `checkBlueStep`. */
export const BLUE_SERVES = fact("new-run");

/** What a watch puts up with before it fails the release. */
export interface Tolerance {
  /** How many rounds may fail. */
  failureLimit: number;
  /** For how long a balancer may go on answering as another release. */
  lagLimitMs: number;
}

interface WatchArgs extends Tolerance {
  release: Release;
  lengthMs: number;
  /** Whether real requests and the config's queries are judged. */
  isAnalysed: boolean;
  /** Whether a fault that the machines show over SSH, such as a worker's, fails the release. */
  inspects: boolean;
}

type Watched =
  /** Green has passed its checks to the end, or until a failing `analysis` ended the watch early. */
  | ({ kind: "judged" } & Judgement)
  /** The watch has ended early, because a late move or a person has changed the weights. */
  | { kind: "no-verdict" };

export const watchStep = defineStep<WatchArgs, Watched>({
  name: "watch",
  perform: (context, args) =>
    context.show("watch", `Watch ${label(args.release)} for ${formatDuration(args.lengthMs)}`, (progress) =>
      watchFor(context, args, progress),
    ),
  respond(found, { release, lengthMs }, known) {
    if (found.kind === "no-verdict") return [];
    const done = remember(WATCHED, release.id);
    if (!found.analysis) return [done];
    const share = { weight: 100, forMs: lengthMs };
    return [remember(SHARE_PASSED, release.id), ...afterJudgement(known, release, share, found, [done])];
  },
  describe: ({ lengthMs }) => `Watch it for ${formatDuration(lengthMs)}`,
  predict: () => ({ found: { kind: "judged" } }),
});

/** Watches green at one share. With a null `share` the run is at a pause, and green is only checked. */
export const watchShareStep = defineStep<
  { release: Release; share: RolloutStep | null } & Tolerance,
  Watched | { kind: "blue-lost"; reason: string }
>({
  name: "watch-share",
  perform(context, args) {
    const { release, share } = args;
    const lengthMs = share?.forMs ?? 0;
    const what = `${label(release)} at ${context.state.traffic.seen[release.id] ?? 0}%`;
    const title = lengthMs > 0 ? `Watch ${what} for ${formatDuration(lengthMs)}` : `Check ${what}`;
    return context.show<Watched | { kind: "blue-lost"; reason: string }>("step", title, async (progress) => {
      const reason = share && (await lossOfBlue(context));
      if (reason) return [{ kind: "blue-lost", reason }];
      const isAnalysed = share !== null && share.forMs !== null;
      return watchFor(context, { ...args, lengthMs, isAnalysed, inspects: true }, progress);
    });
  },
  respond(found, { release, share }, known) {
    if (found.kind === "blue-lost") return skipSteps(found.reason);
    if (found.kind === "no-verdict") return [];
    return [remember(SHARE_PASSED, release.id), ...(share ? afterJudgement(known, release, share, found) : [])];
  },
  describe({ release, share }, { state }) {
    const actual = state.traffic.seen[release.id] ?? 0;
    const { weight = actual, forMs = null } = share ?? {};
    const at = `at ${actual}%${weight === actual ? "" : `, the nearest share of machines to ${weight}%`}`;
    return forMs === null ? `Pause ${at}, until \`cutover promote\`` : `Watch it for ${formatDuration(forMs)} ${at}`;
  },
  // A forecast goes on past a pause, as `promote` would. The predicted record takes the place of a verdict.
  predict: ({ share }) => ({
    found: { kind: "no-verdict" },
    records: [share ? { type: "judged", passed: share.weight } : { type: "promoted", full: false }],
  }),
});

/** Checks blue before the first share. The shares keep most visitors on blue, so they are skipped if it fails. */
export const checkBlueStep = defineStep<{ release: Release }, { serves: boolean }>({
  name: "check-blue",
  perform: (context, { release }) =>
    context.show("check-live", `Check ${label(release)}, which is to share the traffic`, async () => {
      const verdict = await probeProven(context, release);
      const serves = verdict.kind === "passed" || wasNotAsked(verdict);
      return [{ serves }, serves ? null : verdict.reason];
    }),
  respond: ({ serves }) => (serves ? [remember(BLUE_SERVES)] : skipSteps("it fails its checks through the address")),
  describe: () => null,
  predict: () => ({ found: { serves: true } }),
});

function skipSteps(reason: string): Reaction[] {
  return [
    warn(`The steps are left out, since the live release cannot serve: ${reason}.`),
    record({ type: "promoted", full: true }),
  ];
}

/** The reason why blue cannot serve, if its machines are known to be dead. */
async function lossOfBlue(context: StepContext): Promise<string | null> {
  const asking = findLoss(aside(context), certain(withRole(context.state, "live"), "live release"));
  return (await isDoneWithin(context.world.clock, BRIEF_MS, asking, context.signal)) ? asking : null;
}

async function watchFor(context: StepContext, args: WatchArgs, progress: Progress): Promise<Finding<Watched>> {
  const { release: green, lengthMs, isAnalysed, inspects } = args;
  const { clock, router } = context.world;
  const candidate = isAnalysed ? new Judge(context, green, context.monitor.probesOf(green)) : null;
  const judge = candidate?.hasWork ? candidate : null;
  await judge?.count(context.signal);
  const judged = { kind: "judged" } as const;
  const findingOf = (analysis: StepAnalysis): Finding<Watched> => [
    { ...judged, analysis, evidence: judge?.evidence },
    `${analysis.verdict}: ${analysis.reason ?? judge?.news ?? "every query is within its bounds"}`,
  ];
  // The requests that green has served since the switch may already be enough to fail it.
  if (judge?.failure) return findingOf(judge.failure);
  const ownLeftMs = after(clock, lengthMs);
  const leftMs = (): number => ownLeftMs() + (judge?.overtimeMs ?? 0);
  const show: Progress = (detail) => progress([detail, judge?.news].filter(Boolean).join("; "));

  const ended = new AbortController();
  const signal = AbortSignal.any([context.signal, ended.signal]);
  const within = withSignal(context, signal);
  const checking = inspects
    ? whileInspecting(within, green, { inspectsAfter: true }, (inspected) => passRounds(inspected, args, leftMs, show))
    : passRounds(within, args, leftMs, show);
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

/**
 * Makes rounds until the time is up, and returns the tally. It ends only on a passing round, so that success is the
 * last thing seen.
 */
function passRounds(context: StepContext, args: WatchArgs, leftMs: () => number, progress: Progress): Promise<string> {
  const { release: green, failureLimit, lagLimitMs } = args;
  const { clock, router, emit } = context.world;
  return context.monitor.watch(context, green, async (rounds) => {
    const { outage } = rounds;
    let lastCountedAt = clock.now();
    for (let count = 0, failures = 0, failuresInARow = 0, isFirst = true; ; isFirst = false) {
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
      // These rounds are not counted, for up to `switchDeadline`: a balancer's traffic lags behind its weights, and an
      // outage that blue shares is not green's fault.
      if (round.isEarlier && isBalancer(router) && clock.now() - lastCountedAt < lagLimitMs) {
        progress(reason);
        continue;
      }
      if (!round.isEarlier) lastCountedAt = clock.now();
      count++;
      [failures, failuresInARow] = kind === "passed" ? [failures, 0] : [failures + 1, failuresInARow + 1];
      const tally = `${count - failures} of ${count} rounds passed`;
      if (kind === "passed" && leftMs() <= 0) return tally;
      progress(kind === "passed" ? tally : reason);
      if (failures > failureLimit || (failuresInARow > 1 && rounds.leftMs() <= 0))
        throw trafficFailure(
          green,
          `failed ${failures} of ${count} rounds under traffic. Last failure: ${reason}`,
          round,
        );
    }
  });
}

/** The shortest pause between two reads of the weights. */
const SHORTEST_REREAD_MS = 1000;

/** Resolves only once a late move, or a person, has changed the weights. */
async function untilReweighed(context: StepContext, signal: AbortSignal): Promise<Finding<Watched>> {
  const { world, state } = context;
  for (const reader = aside(context, signal); ;) {
    await world.clock.sleep(Math.max(world.config.intervalMs, world.router.readLagMs, SHORTEST_REREAD_MS), signal);
    const routing = await readRouting(reader);
    const isSame = routing.kind === "known" && isSameSplit(routing.split, state.traffic.seen);
    if (!isSame && routing.kind !== "unknown") return [{ kind: "no-verdict" }, "the weights have changed"];
  }
}
