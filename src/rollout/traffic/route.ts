// One try at moving the traffic to the wanted split. If it has not arrived, the decision asks for another.
import { CutoverError, isStoreFault, toCutoverError } from "../../contracts/errors.js";
import type { MoveAnswer, Router } from "../../contracts/platform.js";
import { after } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { CAN_RETURN } from "../health/way-back.js";
import { CHECK_THE_CLOUD } from "../loop/deadlines.js";
import { fact, forget, remember } from "../loop/seen.js";
import { defineStep, type StepContext } from "../loop/step.js";
import type { Finding } from "../loop/timeline.js";
import { findLoss } from "../machines/locate.js";
import { holderOf, label, nameOf, withRole } from "../model/queries.js";
import type { Sending } from "../model/routing.js";
import { isBalancer } from "../model/shares.js";
import { isSameSplit, type Split } from "../model/split.js";
import type { Release, State, Switch } from "../model/state.js";
import { withLimits, type Progress } from "../world.js";
import { hasArrived, isThereAnyway, readBack } from "./arrival.js";
import type { HoldPlan } from "./hold/holder.js";
import { NO_HOLD } from "./hold/wind-down.js";
import { sendMove } from "./move.js";

/** When the open switch first tried its move. `switchDeadline` counts from then. */
export const FIRST_TRY_AT = fact<number>("new-switch");
/** The open switch has sent its move and seen it arrive. The fact is kept apart for each value of `Sending`. */
export const ROUTED = fact("new-switch");
/** Another machine of the same release is to get the address. */
export const RETARGETED = fact("new-switch");
/** Machines that had the address on the way back, and did not serve. */
export const RULED_OUT = fact<string[]>("new-run");

export interface RouteArgs {
  /** The release that gains traffic by the move. */
  release: Release;
  purpose: Switch["purpose"];
  sending: Sending;
  /** The traffic goes to an earlier release. That includes a rollback's switch, although its purpose is "forward". */
  isWayBack: boolean;
  /** The split that may be sent with no record, should green fail while the store is down. */
  wayBack: Split | undefined;
  hold: HoldPlan | undefined;
  /** All tries share one deadline, which counts from the first. */
  firstTryAt: number | undefined;
  deadlineMs: number;
  /** The pause before the next try, unless the router names one. */
  backoffMs: number;
  isRetargeted: boolean;
  ruledOut: string[];
  trafficMovedAt: number;
}

interface Try {
  hasArrived: boolean;
  /** A hold was planned, and could not be taken. */
  hasHoldFailed: boolean;
}

/** A move back has failed, and the cloud says that the machine which was to get the address is dead. */
class DeadTarget extends CutoverError {
  constructor({ code, message, outcome, transient, quotes, hint }: CutoverError) {
    super(code, message, { outcome, transient, quotes, hint: hint ?? undefined });
  }
}

export const routeStep = defineStep<RouteArgs, Try>({
  name: "route",
  perform(context, args) {
    const { release: to, purpose } = args;
    const [name, way] = purpose === "forward" ? ["switch", "to"] : ["switch-back", "back to"];
    const title = `Move ${whatMoves(context.world.router, context.state, to)} ${way} ${label(to)}`;
    return context
      .show(name, title, (progress) => tryOnce(context, args, progress))
      .finally(() => context.sender.endTry())
      .catch((error: unknown) => lookForDeadTarget(context, args, error));
  },
  respond: ({ hasArrived, hasHoldFailed }, { sending }) => [
    ...(hasHoldFailed ? [remember(NO_HOLD)] : []),
    ...(hasArrived ? [remember(ROUTED, sending), forget(RETARGETED)] : []),
  ],
  ifFailed({ error, purpose }, { release, isWayBack }, { state }) {
    if (!isWayBack || purpose === "repair") return null;
    if (!(error instanceof DeadTarget)) {
      const options = { outcome: "attention", transient: error.transient, cause: error } as const;
      const blocked = new CutoverError("way-back-blocked", error.message.replace(/\.?$/, "."), options);
      return [{ kind: "give-up", error: blocked }];
    }
    // Looking for the way back again finds another of the release's machines, or that there is none.
    const mayHaveAnother = purpose === "back" && holderOf(state) !== release.id;
    return mayHaveAnother ? [forget(CAN_RETURN, release.id), forget(FIRST_TRY_AT)] : null;
  },
  describe: ({ release, isWayBack }, { router, state }) =>
    `Move ${whatMoves(router, state, release)} ${isWayBack ? "back " : ""}to ${nameOf(release)}`,
  predict: (_, { state }) => ({
    found: { hasArrived: true, hasHoldFailed: false },
    records: [{ type: "moved", split: state.traffic.wanted }],
  }),
});

function whatMoves(router: Pick<Router, "can">, { traffic }: State, to: Release): string {
  return isBalancer(router) ? `${traffic.wanted[to.id] ?? 0}% of the traffic` : "the address";
}

/**
 * Rethrows a move's error, as a `DeadTarget` if the target turns out to be dead. The way back may have had no time for
 * a lookup, so a failed move can be the first sign of that.
 */
async function lookForDeadTarget(context: StepContext, args: RouteArgs, thrown: unknown): Promise<never> {
  const error = toCutoverError(thrown);
  if (!args.isWayBack || args.purpose === "repair" || context.signal.aborted || isStoreFault(error)) throw thrown;
  const death = await findLoss(withLimits(context, { hurry: null }), args.release);
  context.signal.throwIfAborted();
  throw death ? new DeadTarget(error) : error;
}

/**
 * The pause before the next try, or null if trying again is useless. An `up` can fail for any reason, so on the way
 * back it is always tried again.
 */
function retryAfterMs(router: Router, answer: MoveAnswer, { backoffMs, isWayBack }: RouteArgs): number | null {
  if (answer.outcome !== "refused") return Math.max(backoffMs, router.readLagMs);
  return answer.retryAfterMs ?? (isWayBack && router.routesByUp ? backoffMs : null);
}

async function tryOnce(context: StepContext, args: RouteArgs, progress: Progress): Promise<Finding<Try>> {
  const { world, state, signal, sender } = context;
  const { clock, router } = world;
  const { release: to, purpose, isWayBack, deadlineMs } = args;
  const { wanted: split, seen } = state.traffic;
  const deadline = (args.firstTryAt ?? clock.now()) + deadlineMs;
  const leftMs = (): number => deadline - clock.now();

  const { answer, hasHoldFailed } = await sendMove(context, args, progress);
  const [arrived, notYet] = [
    { hasArrived: true, hasHoldFailed },
    { hasArrived: false, hasHoldFailed },
  ];
  const arrive = async (detail?: string): Promise<Finding<Try>> => {
    await context.record({ type: "moved", split, tookMs: sender.tookMs(context.state) });
    return [arrived, detail];
  };
  const retryMs = retryAfterMs(router, answer, args);
  if (answer.outcome === "done") {
    const routing = await readBack(context, args, isWayBack ? Math.min(retryMs ?? 0, leftMs()) : leftMs());
    if (routing === null || hasArrived(context, args, routing)) return arrive();
    if (routing.kind === "unknown") return arrive("reported done, though the holder cannot be read");
    if (leftMs() > 0) return [notYet, "reported done, but not seen there yet"];
    const message = `The move to ${label(to)} was reported done, but the address was not seen there within ${formatDuration(deadlineMs)}.`;
    throw new CutoverError("move-not-seen", message, {
      hint: CHECK_THE_CLOUD,
      outcome: withRole(state, "live") && !isWayBack ? "rolled-back" : "error",
    });
  }

  progress(answer.reason);
  if (answer.outcome === "refused") await context.record({ type: "move-refused", split });
  const isLast = retryMs === null || retryMs >= leftMs();
  const pauseLeftMs = after(clock, Math.min(retryMs ?? 0, leftMs()));
  // A move forward that was refused has not happened. On the way back, the traffic may never have left.
  const mayBeThere = answer.outcome === "unknown" || purpose !== "forward";
  const isThere = mayBeThere && (await isThereAnyway(context, args, answer, { isLast, pauseLeftMs }));
  if (isThere && (!isSameSplit(seen, split) || args.isRetargeted)) return arrive();
  // The traffic was there already, so this send stays open: it may still land.
  if (isThere) return [arrived, answer.reason];
  if (isLast) {
    const transient = answer.outcome === "unknown" || answer.retryAfterMs !== null;
    throw new CutoverError("move-failed", `The address could not be moved to ${label(to)}: ${answer.reason}`, {
      hint: CHECK_THE_CLOUD,
      transient,
    });
  }
  await clock.sleep(Math.max(0, pauseLeftMs()), signal);
  return [notYet, `not yet: ${answer.reason}`];
}
