// The hold around a move: clients are sent away in good order, new connections wait, and their own retries find the next
// machine. Nothing here can fail a run: without a hold, the move goes ahead as it would anyway.
import { CutoverError, messageOf } from "../../contracts/errors.js";
import type { MoveAnswer } from "../../contracts/platform.js";
import type { Host, WindDownOrder } from "../../contracts/remote.js";
import { after, byDeadline, persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import type { HoldPlan } from "../decision/step.js";
import type { Observation } from "../decision/view.js";
import { certain, hasTraffic, label, releaseOf } from "../model/queries.js";
import type { Hold, Release } from "../model/state.js";
import { probeAddress } from "../probe.js";
import { suiteFor } from "../proof.js";
import { reach } from "../reach.js";
import { DONE, type Progress, type Session, type StepContext } from "../session.js";
import { aside, withSignal, type Reader } from "../world.js";

/** How long SSH and the checks may take to answer, and how long clients have to close their connections. */
const PACE = {
  urgent: { answerMs: 2000, checkMs: 1000, noticeMs: 2000 },
  calm: { answerMs: 10_000, checkMs: 2000, noticeMs: 8000 },
};
/** For one try. A move cuts the connection that the lifting may have begun on. */
const LIFT_MS = 3000;
/** For a script's last lines, after its own wait. */
const REPLY_MS = 1000;
const SHORTEST_PAUSE_MS = 100;

function paceOf({ isUrgent }: HoldPlan): typeof PACE.calm {
  return isUrgent ? PACE.urgent : PACE.calm;
}

function portsOf({ world }: Reader, { proof }: Release): number[] {
  const { protocol, port } = proof?.endpoint ?? world.config.endpoint;
  return [...new Set(protocol === "https" ? [port, 80] : [port])];
}

function stillOpen(open: number): string {
  return open === 1 ? "1 connection is still open" : `${open} connections are still open`;
}

function warn({ world }: Reader, release: Release, why: string): void {
  world.emit({
    type: "warning",
    message: `The move may cut connections to ${label(release)}, since they could not be held. ${why}`,
  });
}

/** One try. The machine has `answerMs` to begin, and from then `workMs`. */
function onHolder<T>(
  reader: Reader,
  plan: HoldPlan,
  workMs: number,
  onProgress: WindDownOrder["onProgress"],
  call: (host: Host, onProgress: WindDownOrder["onProgress"], signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const { clock } = reader.world;
  const { answerMs } = paceOf(plan);
  const machine = certain(plan.release.machines[0], "machine");
  const answerLeftMs = after(clock, answerMs);
  let workLeftMs: (() => number) | undefined;
  const hear: WindDownOrder["onProgress"] = (open) => {
    workLeftMs ??= after(clock, workMs + REPLY_MS);
    onProgress(open);
  };
  const overdue = (): Error =>
    new CutoverError("ssh-unreachable", `Machine ${machine.id} did not answer over SSH in time.`);
  const allowance = { limitMs: answerMs + workMs + REPLY_MS, retryMs: plan.isUrgent ? 0 : answerMs / 2 };
  return byDeadline(clock, { leftMs: () => (workLeftMs ?? answerLeftMs)(), overdue, signal: reader.signal }, (signal) =>
    reach(aside(reader, signal), plan.release, machine, allowance, (host, own) => call(host, hear, own)),
  );
}

/** Resolves once the release fails through the address, and rejects once it is too slow. `onPass` is told of each pass. */
async function untilFailing(reader: StepContext, plan: HoldPlan, onPass: () => void): Promise<void> {
  const { clock, config } = reader.world;
  const { release, isUrgent } = plan;
  // Where it hangs, this is how much longer the outage lasts.
  const limitMs = Math.max(paceOf(plan).checkMs, isUrgent ? 0 : 4 * (reader.session.seen.slowestPassMs ?? 0));
  const overdue = (): Error => new Error(`It did not answer its checks within ${formatDuration(limitMs)}.`);
  const passes = async (signal: AbortSignal): Promise<boolean> => {
    const within = withSignal(reader, signal);
    const suite = await suiteFor(within, release);
    for (let failures = 0; failures <= config.failureLimit; failures++)
      if ((await probeAddress(within, release.version, suite)).kind === "passed") return true;
    return false;
  };
  while (await byDeadline(clock, { leftMs: after(clock, limitMs), overdue, signal: reader.signal }, passes)) {
    onPass();
    await clock.sleep(Math.max(SHORTEST_PAUSE_MS, config.intervalMs), reader.signal);
  }
}

/** Why there is to be no hold, or null. */
async function sendClientsAway(context: StepContext, plan: HoldPlan, progress: Progress): Promise<string | null> {
  const { release } = plan;
  const ended = new AbortController();
  const reader = Object.assign(withSignal(context, AbortSignal.any([context.signal, ended.signal])), {
    session: context.session,
  });
  const order = { ports: portsOf(context, release), noticeMs: paceOf(plan).noticeMs };
  let onPass = (): void => undefined;
  const serves = new Promise<void>((resolve) => (onPass = resolve));
  const tell: WindDownOrder["onProgress"] = (open) => {
    if (open) progress(stillOpen(open));
  };
  const winding = onHolder(reader, plan, order.noticeMs, tell, (host, onProgress, signal) =>
    context.world.remote.windDown(host, { ...order, onProgress }, signal),
  );
  try {
    const failing = untilFailing(reader, plan, onPass).then(() => "it fails its checks");
    return await Promise.race([failing, winding.then(() => serves).then(() => null)]);
  } catch (error) {
    context.signal.throwIfAborted();
    warn(context, release, messageOf(error));
    return "see the warning";
  } finally {
    ended.abort("the step has ended");
    context.signal.throwIfAborted();
  }
}

export function windDown(context: StepContext, plan: HoldPlan): Promise<Observation> {
  const { release, moveMs } = plan;
  if (!plan.fits) {
    const why = `A move takes ${formatDuration(moveMs)} here, which leaves too little of maxHold (${formatDuration(context.world.config.maxHoldMs)}).`;
    warn(context, release, why);
    return Promise.resolve({ kind: "wound-down", mayHold: false });
  }
  return context.session.step(
    "wind-down",
    `Let the clients of ${label(release)} close their connections`,
    async (progress) => {
      const obstacle = await sendClientsAway(context, plan, progress);
      return [{ kind: "wound-down", mayHold: obstacle === null }, obstacle && `none will be held: ${obstacle}`];
    },
  );
}

/** Only the first call counts. "unsent": no answer is to be expected soon. */
export type EndHold = (outcome: MoveAnswer["outcome"] | "unsent") => Promise<void>;

/** The journal has its intent. `endsAt` is from before that record, so no reader of it expects an earlier end. */
export async function takeHold(
  context: StepContext,
  plan: HoldPlan,
  endsAt: number,
  progress: Progress,
): Promise<EndHold> {
  const { session, world, holds } = context;
  const { clock, remote, router, config } = world;
  const release = releaseOf(session.state, plan.release.id);
  const hold = certain(release.hold, "hold");
  holds.endsBy(hold, endsAt);
  let heldSince: number | undefined;
  const tell: WindDownOrder["onProgress"] = (open) => {
    heldSince ??= clock.now();
    progress(`holding new connections${open ? `; ${stillOpen(open)}` : ""}`);
  };
  const closed = await onHolder(context, plan, plan.boundMs, tell, (host, onProgress, signal) => {
    const ms = holds.leftMs(hold);
    const boundMs = Math.floor(Math.min(plan.boundMs, ms - plan.moveMs));
    if (boundMs <= 0) throw new CutoverError("no-hold", "Too much of maxHold had passed before the hold could begin.");
    return remote.hold(
      host,
      { id: hold.id, ports: portsOf(context, release), ms, boundMs, noticeMs: paceOf(plan).noticeMs, onProgress },
      signal,
    );
  }).catch((error: unknown) => {
    session.seen.switch.mayHold = false;
    if (!context.signal.aborted) warn(context, release, messageOf(error));
    return 0;
  });
  if (heldSince !== undefined) progress("holding new connections until the address has moved");

  let hasEnded = false;
  return async (outcome) => {
    if (hasEnded) return;
    hasEnded = true;
    if (heldSince !== undefined) {
      holds.count(Math.min(clock.now(), endsAt) - heldSince, closed);
      const trouble =
        clock.now() > endsAt
          ? `The move outlasted maxHold (${formatDuration(config.maxHoldMs)})`
          : outcome === "unknown" && "The cloud did not say whether it had made the move, and the hold was lifted";
      if (trouble) world.emit({ type: "warning", message: `${trouble}, so the move may have cut connections.` });
    }
    // The lifting turns keep-alive on again, so another hold needs another notice.
    if (outcome === "refused") session.seen.switch.mayHold &&= null;
    // The command is about to end, and that would cut the lifting short.
    if (session.lifetime.aborted) {
      if (outcome !== "done") await liftWithin(aside(context, new AbortController().signal), release, hold, 0);
      return;
    }
    if (outcome === "done") holds.spreadBy = clock.now() + router.readLagMs;
    clock.sleep(outcome === "done" ? router.readLagMs : 0, session.lifetime).then(
      () => lift(session, release, hold),
      () => undefined,
    );
  };
}

/** If this fails, the hold runs out by itself. */
async function liftWithin(reader: Reader, release: Release, hold: Hold, retryMs: number): Promise<void> {
  const { clock, remote } = reader.world;
  const [machine] = release.machines;
  if (!machine) return;
  const tryOnce = (): Promise<void> =>
    reach(reader, release, machine, { limitMs: LIFT_MS, retryMs: 0 }, (host, signal) =>
      remote.lift(host, hold.id, signal),
    );
  await persistently(
    clock,
    retryMs,
    reader.signal,
    tryOnce,
    ({ transient, code }) => transient || code === "machine-timeout",
  ).then(
    () => reader.holds.endsBy(hold, clock.now()),
    () => undefined,
  );
}

function lift(session: Session, release: Release, hold: Hold): Promise<void> {
  const lifting =
    session.liftings.get(hold.id) ??
    liftWithin(aside(session, session.lifetime), release, hold, session.holds.leftMs(hold));
  session.liftings.set(hold.id, lifting);
  return lifting;
}

/** Between steps no hold is needed, but that of a move which is still spreading. This begins to lift the others. */
export function liftIdleHolds(session: Session): void {
  const { state, holds, world } = session;
  const { run } = state;
  const isSpreading = run?.outcome === null && !run.failure && world.clock.now() < holds.spreadBy;
  for (const release of state.releases) {
    const isNeeded = isSpreading && !hasTraffic(state, release.id) && run.green !== release.id;
    if (release.hold && !isNeeded && holds.leftMs(release.hold) > 0) void lift(session, release, release.hold);
  }
}

export async function awaitLift(
  { session, world, holds, signal }: StepContext,
  { id, hold }: Release,
): Promise<Observation> {
  while (holds.leftMs(hold) > 0) await world.clock.sleep(Math.min(SHORTEST_PAUSE_MS, holds.leftMs(hold)), signal);
  await session.record({ type: "hold-ended", release: id });
  return DONE;
}
