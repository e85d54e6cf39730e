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
/** For taking the hold and renewing the lease. */
const OVERHEAD_MS = 500;
/** A cloud that keeps refusing does not get a hold for every try. */
const MOST_HOLDS = 3;

/** Undefined where none is wanted. A release that is known to fail has nothing to lose, and going back does not wait for it. */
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
  // The cloud has taken a move and not carried it out, so there is no telling when it will.
  const isUnderWay = moveTookMs !== undefined;
  if (isFailing || seen.has(NO_HOLD) || isUnderWay || traffic.tries >= MOST_HOLDS) return undefined;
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

/** It comes before the last check, because it may take seconds. */
export function windDown({ seen }: View, plan: HoldPlan | undefined): Next {
  if (!plan || seen.has(WOUND_DOWN)) return null;
  // If the holder hangs, this is how much longer its outage lasts.
  const checkLimitMs = Math.max(paceOf(plan).checkMs, plan.isUrgent ? 0 : 4 * (seen.get(SLOWEST_PASS_MS) ?? 0));
  return windDownStep({ plan, checkLimitMs });
}

/** So that the next command can trust what a release that stays answers. */
export function outlastHolds({ state, seen }: View): Next {
  return firstOf(state.releases, (release) =>
    release.hold && release.role !== "condemned" && !seen.has(POSTPONED, release.id)
      ? awaitLiftStep({ release })
      : null,
  );
}
