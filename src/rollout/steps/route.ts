// One send of the wanted split, and seeing what came of it. If the traffic has not arrived, the decision asks for another.
import { CutoverError } from "../../contracts/errors.js";
import type { MoveAnswer, RouteRequest, Router } from "../../contracts/platform.js";
import { after, isDoneWithin } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { CHECK_THE_CLOUD } from "../deadlines.js";
import type { StepOf } from "../decision/step.js";
import type { Observation, Routing } from "../decision/view.js";
import { addressStackName } from "../layout.js";
import { findLoss } from "../locate.js";
import { addressOf, certain, describeSplit, holderOf, label, releaseOf, withRole } from "../model/queries.js";
import { isBalancer, membersFor, poolOf } from "../model/shares.js";
import { bySize, isSameSplit } from "../model/split.js";
import type { Release, State } from "../model/state.js";
import { probeAddress, probeTraffic } from "../probe.js";
import { suiteFor } from "../proof.js";
import { readRouting } from "../routing.js";
import { DONE, type Finding, type Progress, type Session, type StepContext } from "../session.js";
import { withSignal, type Reader } from "../world.js";
import { takeHold, type EndHold } from "./hold.js";

const POLL_MS = 500;
/** Visitors do not wait for a store that takes longer. */
const HELD_RENEWAL_MS = 1000;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = { forward: 15_000, back: 2000 };

/** The wanted split as a router takes it. Throws for one that the router has not declared that it can make. */
export function targetsFor(state: State, { can }: Pick<Router, "can">): RouteRequest["targets"] {
  const { wanted } = state.traffic;
  const members = can.weights === "machines" ? membersFor(state, wanted) : {};
  const [first, ...others] = bySize(wanted).map(([id, percent]): RouteRequest["targets"][0] => {
    const pool = poolOf(state, releaseOf(state, id));
    const [machine, ...more] = members?.[id] ?? pool.machines;
    return { ...pool, percent, machines: [certain(machine, `machine for ${id}`), ...more] };
  });
  if (others.length > 0 && (can.weights === "none" || !members))
    throw new CutoverError(
      "move-failed",
      `This router has no weights, so traffic cannot be ${describeSplit(state, wanted)}.`,
    );
  return [certain(first, "release to route to"), ...others];
}

/** Where no reply could tell the release from the other, any answer has to do. */
async function isAnswering(reader: Reader, to: Release): Promise<boolean> {
  const { kind, results, releases } = await probeAddress(reader, null, await suiteFor(reader, to), { limitMs: 2000 });
  if (releases.length > 0 && !to.adopted) return releases.includes(to.id);
  const versions = results.flatMap(({ version }) => version ?? []);
  return versions.length > 0 && to.version !== null ? versions.includes(to.version) : kind === "passed";
}

async function send(
  { session, world, signal }: StepContext,
  request: RouteRequest,
  endHold?: EndHold,
): Promise<MoveAnswer> {
  const { router, config, clock } = world;
  const { switch: open } = session.seen;
  const renewing = session.assertOwner();
  if (endHold && !(await isDoneWithin(clock, HELD_RENEWAL_MS, renewing))) {
    const message = "The store was slow to renew the lease, and the hold was lifted, so the move may cut connections.";
    world.emit({ type: "warning", message });
    await endHold("unsent");
  }
  await renewing;
  // The checks that came just before have gone stale if the lease ran out meanwhile.
  signal.throwIfAborted();
  // A request to stop waits for the answer. So does a green that fails, if cutting the move short would leave it half done.
  const cut = router.routesByUp ? session.signal : AbortSignal.any([session.signal, session.alarm]);
  const [split, sentAt] = [session.state.traffic.wanted, clock.now()];
  session.moving = "under way";
  try {
    const answer = await router.route(request, cut);
    session.moving = answer.outcome === "done" ? "done" : null;
    if (config.ssh && answer.outcome !== "refused")
      open.tookMs = Math.max(open.tookMs ?? 0, Math.round(clock.now() - sentAt));
    await endHold?.(answer.outcome);
    return answer;
  } finally {
    session.seen.noteSent(split, clock.now());
    session.patience.renewGrace();
  }
}

/** The record comes first, so that nobody's connection waits for the store to take it. */
async function recordAndSend(
  context: StepContext,
  { release: to, isWayBack, wayBack, hold: plan }: StepOf<"route">,
  progress: Progress,
): Promise<MoveAnswer> {
  const { session, world, state } = context;
  const { router, config, clock } = world;
  const request: RouteRequest = {
    environmentId: state.environmentId,
    address: addressOf(state),
    addressStack: addressStackName(config, state),
    targets: targetsFor(state, router),
  };
  if (router.can.weights === "machines")
    request.handover = { isWayBack, isAnswering: (signal) => isAnswering(withSignal(context, signal), to) };
  const hold = plan && { release: plan.release.id, ms: config.maxHoldMs };
  const endsAt = clock.now() + config.maxHoldMs;
  await session.record({ type: "move-sent", split: state.traffic.wanted, wayBack, hold });
  if (!plan) return send(context, request);
  await session.assertOwner();
  const endHold = await takeHold(context, plan, endsAt, progress);
  return send(context, request, endHold).finally(() => endHold("unsent"));
}

function hasArrived({ session, state }: StepContext, routing: Routing | null): boolean {
  if (routing?.kind !== "known" || !isSameSplit(routing.split, state.traffic.wanted)) return false;
  return !routing.machines.some((id) => session.seen.run.ruledOut.includes(id));
}

/** Reads until the traffic has arrived, or the router does not answer. Null for a router that cannot be read at all. */
async function readBack(context: StepContext, withinMs: number): Promise<Routing | null> {
  const { clock, router } = context.world;
  if (!router.read) return null;
  for (const leftMs = after(clock, withinMs); ;) {
    context.patience.renewGrace();
    const routing = await readRouting(context);
    if (routing.kind === "unknown" || hasArrived(context, routing) || leftMs() <= 0) return routing;
    await clock.sleep(Math.min(POLL_MS, leftMs()), context.signal);
  }
}

/** A read from before the last move shows the traffic where a move back wants it. For this long, one may still come. */
function doubtLeftMs({ session, state, world }: StepContext): number {
  const { seen, wanted, sends } = state.traffic;
  const { epoch, sentAt } = session.seen;
  // A send that is still open may have landed unseen. Of its releases, one may have been sent to again since.
  const unseen = sends
    .filter(({ split }) => !isSameSplit(split, wanted))
    .map(({ split }) => Math.min(...Object.keys(split).map((id) => sentAt.get(id) ?? epoch.beganAt)));
  if (!world.router.read || (isSameSplit(seen, wanted) && unseen.length === 0)) return 0;
  return Math.max(epoch.beganAt, ...unseen) + world.router.readLagMs - world.clock.now();
}

/** Where the cloud will not say, a floating IP itself can show that a move back has landed, or was not needed. */
async function answersAs(context: StepContext, to: Release, withinMs: number): Promise<boolean> {
  const { clock, router } = context.world;
  if (isBalancer(router)) return false;
  const probing = suiteFor(context, to).then((suite) => probeTraffic(context, to, suite, withinMs));
  if (!(await isDoneWithin(clock, withinMs, probing, context.signal))) return false;
  const { kind, isToldApart } = await probing;
  return kind === "passed" && (isToldApart || holderOf(context.state) === to.id);
}

/** Null where trying again is useless. An `up` can fail for any reason, so none of its failures is final for the way back. */
function retryAfterMs(router: Router, answer: MoveAnswer, earlierTries: number, isWayBack: boolean): number | null {
  const backoffMs = Math.min(FIRST_RETRY_MS * 2 ** earlierTries, LONGEST_RETRY_MS[isWayBack ? "back" : "forward"]);
  if (answer.outcome !== "refused") return Math.max(backoffMs, router.readLagMs);
  return answer.retryAfterMs ?? (isWayBack && router.routesByUp ? backoffMs : null);
}

export function route(context: StepContext, step: StepOf<"route">): Promise<Observation> {
  const { session, world, state, signal } = context;
  const { clock, config, router } = world;
  const { release: to, isWayBack, sending } = step;
  const { wanted: split, seen, tries } = state.traffic;
  const { purpose } = certain(state.switch, "switch");
  const { firstTryAt, retargeted } = session.seen.switch;
  const deadline = (firstTryAt ?? clock.now()) + config.switchDeadlineMs;
  const leftMs = (): number => deadline - clock.now();
  const arrive = async (detail?: string): Promise<Finding> => {
    await session.record({ type: "moved", split, tookMs: session.seen.switch.tookMs });
    return [{ kind: "routed", sending }, detail];
  };

  const tryOnce = async (progress: Progress): Promise<Finding> => {
    const answer = await recordAndSend(context, step, progress);
    const retryMs = retryAfterMs(router, answer, tries, isWayBack);
    if (answer.outcome === "done") {
      const routing = await readBack(context, isWayBack ? Math.min(retryMs ?? 0, leftMs()) : leftMs());
      if (routing === null || hasArrived(context, routing)) return arrive();
      if (routing.kind === "unknown") return arrive("reported done, though the holder cannot be read");
      if (leftMs() > 0) return [DONE, "reported done, but not seen there yet"];
      const message = `The move to ${label(to)} was reported done, but the address was not seen there within ${formatDuration(config.switchDeadlineMs)}.`;
      throw new CutoverError("move-not-seen", message, {
        hint: CHECK_THE_CLOUD,
        outcome: withRole(state, "live") && !isWayBack ? "rolled-back" : "error",
      });
    }
    progress(answer.reason);
    if (answer.outcome === "refused") await session.record({ type: "move-refused", split });
    const isLast = retryMs === null || retryMs >= leftMs();
    const pauseLeftMs = after(clock, Math.min(retryMs ?? 0, leftMs()));
    const mayBeThere = answer.outcome === "unknown" || purpose !== "forward";
    const read = (): Promise<Routing | null> => readBack(context, answer.outcome === "unknown" ? pauseLeftMs() : 0);
    const isEarly = doubtLeftMs(context) > 0;
    let routing = mayBeThere ? await read() : null;
    const isInDoubt = isEarly && hasArrived(context, routing);
    // No retry waits for the doubt to end: one after an unknown answer is never due that soon.
    const mayBeStale = isInDoubt && answer.outcome === "refused" && !isLast;
    if (isInDoubt && !mayBeStale) {
      await clock.sleep(Math.max(0, doubtLeftMs(context)), signal);
      routing = await read();
    }
    const isUnread = routing === null || routing.kind === "unknown";
    const isThere =
      (hasArrived(context, routing) && !mayBeStale) ||
      (isUnread && purpose === "back" && (await answersAs(context, to, LONGEST_RETRY_MS.back)));
    if (isThere && (!isSameSplit(seen, split) || retargeted)) return arrive();
    // The traffic was there already, so this send stays open: it may still land.
    if (isThere) return [{ kind: "routed", sending }, answer.reason];
    if (isLast) {
      const transient = answer.outcome === "unknown" || answer.retryAfterMs !== null;
      throw new CutoverError("move-failed", `The address could not be moved to ${label(to)}: ${answer.reason}`, {
        hint: CHECK_THE_CLOUD,
        transient,
      });
    }
    await clock.sleep(Math.max(0, pauseLeftMs()), signal);
    return [DONE, `not yet: ${answer.reason}`];
  };

  const what = isBalancer(router) ? `${split[to.id] ?? 0}% of the traffic` : "the address";
  const [name, way] = purpose === "forward" ? ["switch", "to"] : ["switch-back", "back to"];
  return session.step(name, `Move ${what} ${way} ${label(to)}`, tryOnce).finally(() => (session.moving = null));
}

/** The way back had no time to wait for a lookup, so a move that fails may be the first sign that its target is dead. */
export async function isTargetDead(session: Session, to: Release): Promise<boolean> {
  session.patience.endHurry();
  const death = await findLoss(session, to);
  session.signal.throwIfAborted();
  return Boolean(death);
}
