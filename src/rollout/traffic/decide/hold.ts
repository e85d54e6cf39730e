// Whether new connections are held around a move, so that it cuts none.
import { SLOWEST_PASS_MS } from "../../health/check.js";
import { POSTPONED } from "../../loop/decide/failure.js";
import { firstOf, type Next } from "../../loop/step.js";
import type { View } from "../../loop/view.js";
import { findRelease, holderOf, wasAborted } from "../../model/queries.js";
import { isBalancer } from "../../model/shares.js";
import type { Release, Switch } from "../../model/state.js";
import { awaitLiftStep } from "../hold/hold.js";
import { paceOf, type HoldPlan } from "../hold/holder.js";
import { NO_HOLD, windDownStep, WOUND_DOWN } from "../hold/wind-down.js";

/** How long a request may still run once new connections wait. */
const BOUND_MS = { longest: 2000, shortest: 500 };
/** The part of `maxHold` that is set aside for taking the hold and renewing the lease. */
const OVERHEAD_MS = 500;
/** A cloud that keeps refusing does not get a hold for every try. */
const MOST_HOLDS = 3;

/**
 * Plans the hold for a move, or returns undefined if it gets none. A holder that is known to fail gets none: its
 * connections have nothing to lose, and going back must not wait for it.
 */
export function planHold(
  { state, seen, config, router, moveTookMs }: View,
  to: Release,
  purpose: Switch["purpose"],
): HoldPlan | undefined {
  const { run, traffic } = state;
  const release = findRelease(state, holderOf(state));
  if (config.maxHoldMs === 0 || router.routesByUp || isBalancer(router) || !release?.ssh || release === to)
    return undefined;
  const isFailing = purpose === "repair" || run?.options.automatic || (purpose === "back" && !wasAborted(run));
  // The cloud has accepted an earlier try and not carried it out yet, so no hold can be timed to cover it.
  const isMovePending = moveTookMs !== undefined;
  if (isFailing || seen.has(NO_HOLD) || isMovePending || traffic.tries >= MOST_HOLDS) return undefined;
  const moveMs = traffic.lastMoveMs ?? router.readLagMs;
  const boundMs = Math.min(BOUND_MS.longest, config.maxHoldMs - moveMs - OVERHEAD_MS);
  return {
    release,
    moveMs,
    boundMs,
    fits: boundMs >= BOUND_MS.shortest,
    isUrgent: purpose === "back" || run?.command === "rollback",
  };
}

/** The wind-down may take seconds, so it comes before green's last check, which must be fresh when the move is sent. */
export function windDown({ seen }: View, plan: HoldPlan | undefined): Next {
  if (!plan || seen.has(WOUND_DOWN)) return null;
  // If the holder hangs, waiting for its checks makes the outage longer by this much.
  const checkLimitMs = Math.max(paceOf(plan).checkMs, plan.isUrgent ? 0 : 4 * (seen.get(SLOWEST_PASS_MS) ?? 0));
  return windDownStep({ plan, checkLimitMs });
}

/** Waits for the hold on each release that stays, so that the next command can trust that release's answers. */
export function outlastHolds({ state, seen }: View): Next {
  return firstOf(state.releases, (release) =>
    release.hold && release.role !== "condemned" && !seen.has(POSTPONED, release.id)
      ? awaitLiftStep({ release })
      : null,
  );
}
