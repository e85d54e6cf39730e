// One send of a move, and seeing what came of it. If the address has not arrived, the decision asks for another.
import { CutoverError } from "../../contracts/errors.js";
import type { MoveAnswer, RouteRequest } from "../../contracts/platform.js";
import { after, isDoneWithin } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { sentFact } from "../decision/traffic.js";
import type { Holder } from "../decision/view.js";
import { addressStackName } from "../layout.js";
import { addressOf, certain, isOneWay, label, runOf, withRole } from "../model/queries.js";
import type { Release, Switch } from "../model/state.js";
import { readHolder } from "../observe.js";
import { probeTraffic } from "../outage.js";
import { examFor } from "../proof.js";
import type { StepContext } from "./context.js";

const POLL_MS = 500;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = { forward: 15_000, back: 2000 };

const HINT = "Check the cloud's status and the credentials, and run the command again.";

async function send(context: StepContext, to: Release, { purpose }: Switch): Promise<MoveAnswer> {
  const { session, world, state } = context;
  const { router, config, clock } = world;
  const wayBack = purpose === "forward" && !isOneWay(state, runOf(state)) ? withRole(state, "live")?.id : undefined;
  await session.record({ type: "move-sent", to: to.id, wayBack });
  await session.assertOwner();
  // The checks that came just before have gone stale if the lease ran out meanwhile.
  context.signal.throwIfAborted();
  const request: RouteRequest = {
    environmentId: state.environmentId,
    address: addressOf(state),
    addressStack: addressStackName(config, state),
    targets: [
      {
        release: to.id,
        percent: 100,
        machines: [certain(to.machines[0], `machine for ${to.id}`), ...to.machines.slice(1)],
      },
    ],
  };
  // A request to stop waits for the answer. So does a green that fails, if cutting the move short would leave it half done.
  const signal = router.routesByUp ? session.signal : AbortSignal.any([session.signal, session.alarm]);
  session.moving = "under way";
  try {
    const answer = await router.route(request, signal);
    session.moving = answer.outcome === "done" ? "done" : null;
    return answer;
  } finally {
    session.moments.set(`sent to ${to.id}`, clock.now());
    session.patience.renewGrace();
  }
}

/** Reads the holder until it is `to`, or cannot be read. Null where the platform has no holder to read. */
async function lookFor(context: StepContext, to: Release, withinMs: number): Promise<Holder | null> {
  const { clock, router } = context.world;
  if (!router.read) return null;
  for (const leftMs = after(clock, withinMs); ;) {
    context.patience.renewGrace();
    const holder = await readHolder(context);
    if (holder.kind === "unknown" || isAt(context, holder, to) || leftMs() <= 0) return holder;
    await clock.sleep(Math.min(POLL_MS, leftMs()), context.signal);
  }
}

function isAt({ session: { ruledOut } }: StepContext, holder: Holder | null, to: Release): boolean {
  return holder?.kind === "release" && holder.id === to.id && !ruledOut.has(holder.machineId ?? "");
}

/** Where the cloud will not say, the address itself can show that a move back has landed, or was not needed. */
async function answersAs(context: StepContext, to: Release, withinMs: number): Promise<boolean> {
  const { clock } = context.world;
  const probing = examFor(context, to).then((exam) => probeTraffic(context, to, exam, withinMs));
  if (!(await isDoneWithin(clock, after(clock, withinMs), probing, context.signal))) return false;
  const { kind, isToldApart } = await probing;
  return kind === "passed" && (isToldApart || context.state.holder === to.id);
}

/** Null where trying again is useless. An `up` can fail for any reason, so none of its failures is final for the way back. */
function retryAfterMs(
  { world }: StepContext,
  answer: MoveAnswer,
  { sends }: Switch,
  isWayBack: boolean,
): number | null {
  const backoffMs = Math.min(FIRST_RETRY_MS * 2 ** sends, LONGEST_RETRY_MS[isWayBack ? "back" : "forward"]);
  if (answer.outcome !== "refused") return Math.max(backoffMs, world.router.readLagMs);
  return answer.retryAfterMs ?? (isWayBack && world.router.routesByUp ? backoffMs : null);
}

export async function move(context: StepContext, to: Release): Promise<void> {
  const { session, world, state, signal } = context;
  const { clock, config } = world;
  const open = certain(state.switch, "switch");
  const { id, purpose } = open;
  const isWayBack = purpose !== "forward" || state.run?.command === "rollback";
  const begunAt = session.moments.get(`switch ${id}`) ?? clock.now();
  session.moments.set(`switch ${id}`, begunAt);
  session.facts.delete(`just passed ${to.id} ${state.moves}`);
  const leftMs = (): number => begunAt + config.switchDeadlineMs - clock.now();
  const arrive = async (detail: string | null = null): Promise<string | null> => {
    session.facts.add(sentFact(state, open));
    session.facts.delete(`another machine for switch ${id}`);
    await session.record({ type: "moved", to: to.id });
    return detail;
  };

  const tryOnce = async (progress: (detail: string) => void): Promise<string | null> => {
    const answer = await send(context, to, open);
    const retryMs = retryAfterMs(context, answer, open, isWayBack);
    if (answer.outcome === "done") {
      const holder = await lookFor(context, to, isWayBack ? Math.min(retryMs ?? 0, leftMs()) : leftMs());
      if (holder === null || isAt(context, holder, to)) return arrive();
      if (holder.kind === "unknown") return arrive("reported done, though the holder cannot be read");
      if (leftMs() > 0) return "reported done, but not seen there yet";
      const message = `The move to ${label(to)} was reported done, but the address was not seen there within ${formatDuration(config.switchDeadlineMs)}.`;
      throw new CutoverError("move-not-seen", message, {
        hint: HINT,
        outcome: withRole(state, "live") && !isWayBack ? "rolled-back" : "error",
      });
    }
    progress(answer.reason);
    if (answer.outcome === "refused") await session.record({ type: "move-refused", to: to.id });
    const isLast = retryMs === null || retryMs >= leftMs();
    const pauseLeftMs = after(clock, Math.min(retryMs ?? 0, leftMs()));
    const mayBeThere = answer.outcome === "unknown" || purpose !== "forward";
    const holder = mayBeThere ? await lookFor(context, to, answer.outcome === "unknown" ? pauseLeftMs() : 0) : null;
    const isUnread = holder === null || holder.kind === "unknown";
    const isThere =
      isAt(context, holder, to) ||
      (isUnread && purpose === "back" && (await answersAs(context, to, LONGEST_RETRY_MS.back)));
    if (isThere && (state.holder !== to.id || session.facts.has(`another machine for switch ${id}`))) return arrive();
    if (isThere) {
      // This send is not what put it there, so it may still land.
      session.facts.add(sentFact(state, open));
      return answer.reason;
    }
    if (isLast) {
      const transient = answer.outcome === "unknown" || answer.retryAfterMs !== null;
      throw new CutoverError("move-failed", `The address could not be moved to ${label(to)}: ${answer.reason}`, {
        hint: HINT,
        transient,
      });
    }
    await clock.sleep(Math.max(0, pauseLeftMs()), signal);
    return `not yet: ${answer.reason}`;
  };

  const [name, title] =
    purpose === "forward" ? ["switch", "Move the address to"] : ["switch-back", "Move the address back to"];
  await session.step(name, `${title} ${label(to)}`, tryOnce).finally(() => (session.moving = null));
}
