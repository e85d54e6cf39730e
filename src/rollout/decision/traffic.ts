// The traffic: bringing the journal into line with the router, and the one switch that every move goes through.
import { hasReached, hasTraffic, holderOf, isOneWay, isSwitchingTo, openSendTo } from "../model/queries.js";
import { pauseOf, runOf, wasAborted, withRole } from "../model/queries.js";
import { allOn, holderIn, isSameSplit, isUnassigned } from "../model/split.js";
import type { Failure, Release, Run, Send, State, Switch } from "../model/state.js";
import { SKEW_MARGIN_MS } from "../patience.js";
import { proofOf } from "../proof.js";
import { planHold, windDown } from "./hold.js";
import { discard, driftError, failureFrom, finish } from "./outcome.js";
import { firstOf, hook, reasonFor, record, type Next } from "./step.js";
import type { Sending, View } from "./view.js";

const WENT_BACK: Failure = {
  outcome: "rolled-back",
  code: "failed-under-traffic",
  message:
    "The address was found back on the earlier release. Either the run saw green fail while the store was down, or a person moved it.",
  hint: "The output of that run says why. Mend the release and deploy again.",
};

/** Journals what the router says, and gives up for lost the moves that can no longer land. */
export function reconcile(view: View, undecided: Run | null): Next {
  const { state, routing, config } = view;
  const { run, traffic } = state;
  if (routing.kind === "unknown") {
    if (undecided?.stop?.command === "destroy") return discard(view, undecided);
    // With no answer, no switch is begun. But one that has begun is seen through, and going back needs no answer.
    if (!undecided || undecided.failure || hasReached(undecided, "sent") || undecided.command === "rollback")
      return null;
    const { error } = routing;
    return undecided.green === null
      ? record({ type: "failed", failure: failureFrom(error) })
      : { kind: "give-up", error };
  }
  const drift = driftError(state, routing, true);
  if (drift && undecided)
    return record({ type: "stranded", failure: failureFrom(drift), drifted: true, proof: proofOf(config) });
  if (drift || routing.kind === "stranger") return finish(view);
  const { split } = routing;
  const wasOnGreen = run?.outcome === null && !run.failure && hasTraffic(state, run.green);
  if (wasOnGreen && (run.mayHaveGoneBack ?? pauseOf(run)) && run.wayBack && isSameSplit(split, run.wayBack))
    return record({ type: "failed", failure: WENT_BACK });
  if (!isSameSplit(split, traffic.seen)) return record({ type: "moved", split, tookMs: view.seen.switch.tookMs });
  return firstOf(traffic.sends, (send) =>
    sendLeftMs(view, send) > 0 ? null : record({ type: "send-expired", split: send.split }),
  );
}

export function check(view: View, run: Run, green: Release): Next {
  if (hasTraffic(view.state, green.id) || view.seen.epoch.checked.has(green.id)) return null;
  return green.role === "standby" ? recheck(run, green) : { kind: "check", release: green };
}

/** One passing round, for a release that has been through the full checks. */
function recheck(run: Run, release: Release): Next {
  if (release.role !== "standby") return { kind: "recheck", release };
  const { automatic } = run.options;
  const hasBegun = hasReached(run, "prepared");
  // A canary acts only on what it has seen, which it has once it has begun to switch.
  const mustAnswer = automatic && !hasBegun;
  return {
    kind: "check-standby",
    release,
    mustAnswer,
    mayRebuild: !automatic && !hasBegun && release.version !== null,
  };
}

/** Going back to a dead machine would end whatever service is left. */
export function findWayBack({ state, seen }: View, release: Release): Next {
  if (holderOf(state) === release.id || seen.epoch.canReturnTo.has(release.id)) return null;
  // After an abort, green is not known to be bad, so blue has to show that it is no worse.
  const mustPass =
    wasAborted(state.run) && release.proven && !isUnassigned(state.traffic.seen) && !hasTraffic(state, release.id);
  return { kind: "find-way-back", release, mustPass };
}

/** Forward, back and repair alike: journal what is wanted, and route to it between the two hooks. Steps are all one switch. */
export function switchTo(view: View, to: Release, purpose: Switch["purpose"], split = allOn(to.id)): Next {
  const { state, seen } = view;
  if (state.switch?.purpose !== purpose || !isSwitchingTo(state, to.id)) {
    const other = purpose === "back" ? state.run?.green : withRole(state, "live")?.id;
    const from = [holderOf(state), other].find((id) => id && id !== to.id) ?? null;
    const reason = purpose === "repair" ? "rollback" : reasonFor(state.run);
    return record({ type: "switch-begun", split, from, purpose, reason });
  }
  if (!isSameSplit(state.traffic.wanted, split)) return record({ type: "share-wanted", split });
  const before = hook(view, "beforeSwitch", to);
  const moving = route(view, to, purpose);
  if (!before?.mayFail || !moving) return before ?? moving ?? (holderIn(split) ? hook(view, "afterSwitch", to) : null);
  // A hook that has used up the way back's time goes on beside the move, and is waited for after it.
  return seen.switch.hookOverdue ? moving : { ...before, mayBeOvertaken: true };
}

/** The rule: where what is seen differs from what is wanted, or cannot be relied on, route. */
function route(view: View, to: Release, purpose: Switch["purpose"]): Next {
  const { state, seen } = view;
  if (isSameSplit(state.traffic.seen, state.traffic.wanted) && !isUnreliable(view, purpose)) return null;
  const hold = planHold(view, to, purpose);
  const winding = windDown(view, hold);
  if (winding) return winding;
  const step = { kind: "route", release: to, sending: sendingIn(state), hold } as const;
  if (purpose !== "forward") return { ...step, isWayBack: true, wayBack: undefined };
  const run = runOf(state);
  // A hook or an earlier try has taken time, and a share rises only just after the checks have passed.
  if (seen.epoch.justPassed !== to.id) return recheck(run, to);
  const blue = isOneWay(state, run) ? undefined : withRole(state, "live");
  return { ...step, isWayBack: run.command === "rollback", wayBack: blue && allOn(blue.id) };
}

function isUnreliable(view: View, purpose: Switch["purpose"]): boolean {
  const { state, seen, router, routing } = view;
  if (seen.switch.retargeted) return true;
  if (purpose === "repair") return isTrafficUnknown(view);
  // An `up` can fail half-way, so a move to green is undone once even if it was never seen to land.
  const mayHaveLanded = router.routesByUp === true || (routing.kind === "unknown" && state.traffic.inDoubt);
  return (
    purpose === "back" && hasReached(state.run, "sent") && mayHaveLanded && !seen.switch.sent.has(sendingIn(state))
  );
}

export function sendingIn(state: State): Sending {
  return openSendTo(state, state.run?.green) ? "beside an open send" : "alone";
}

/** A move may have landed, and the router cannot be read. Only a new move can settle where the traffic is. */
export function isTrafficUnknown({ state, router }: View): boolean {
  return state.traffic.inDoubt && !router.read;
}

/** Where the router cannot be read, a late move to green would go unnoticed. So it is waited out, and undone once more. */
export function outlastUnseenMove(view: View, green: Release, blue: Release): Next {
  return view.router.read ? null : awaitLateMove(view, green, blue);
}

export function confirm({ seen }: View, release: Release): Next {
  return seen.epoch.confirmed.has(release.id) ? null : { kind: "confirm", release };
}

/** A rollback that passes its checks is not given up for its error rate, nor held up for want of data. */
export function watch({ state, seen, config }: View, green: Release): Next {
  if (config.watchMs === 0 || seen.epoch.watched.has(green.id)) return null;
  return { kind: "watch", release: green, isAnalysed: state.run?.command !== "rollback" };
}

export function awaitLateMove(view: View, release: Release, expects?: Release): Next {
  const send = openSendTo(view.state, release.id);
  return send ? { kind: "await-late-move", release, ms: sendLeftMs(view, send), expects } : null;
}

export function drain(view: View, release: Release): Next {
  if (release.lostAddressAt === null || release.adopted) return null;
  // After going back, a read from before the switch would also show blue. Outlast such reads.
  const lengthMs = Math.max(view.config.drainMs, release.proven ? 0 : view.router.readLagMs);
  const ms = leftMs(view, lengthMs, view.seen.lostTrafficAt.get(release.id), release.lostAddressAt);
  return ms > 0 ? { kind: "drain", release, ms } : null;
}

function sendLeftMs(view: View, { split, at }: Send): number {
  const { router, config, seen } = view;
  const lengthMs = Math.min(config.switchDeadlineMs, router.lateMoveMs) + router.readLagMs;
  return Math.max(...Object.keys(split).map((id) => leftMs(view, lengthMs, seen.sentAt.get(id), at)));
}

/**
 * A wait runs on this process's monotonic clock, from when it saw the cause or else from when it got the lease. Another
 * host's wall clock can end one only by a margin far beyond any skew.
 */
function leftMs(view: View, lengthMs: number, seenAt: number | undefined, journalledAt: string): number {
  if (seenAt === undefined && view.wallTime - Date.parse(journalledAt) > lengthMs + SKEW_MARGIN_MS) return 0;
  return Math.max(0, (seenAt ?? view.leasedAt) + lengthMs - view.now);
}
