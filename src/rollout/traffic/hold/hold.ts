// The hold around a move: new connections to the old machine are made to wait, and their own retries reach the new
// machine once the address has moved.
import { CutoverError, messageOf } from "../../../contracts/errors.js";
import type { HoldProgress } from "../../../contracts/hold.js";
import type { MoveAnswer } from "../../../contracts/platform.js";
import { persistently } from "../../../system/deadline.js";
import { formatDuration } from "../../../system/durations.js";
import { defineStep, type StepContext } from "../../loop/step.js";
import { overSsh } from "../../machines/ssh.js";
import { certain, hasTraffic, releaseOf } from "../../model/queries.js";
import type { Hold, Release } from "../../model/state.js";
import { aside, withSignal, type Progress, type Reader } from "../../world.js";
import { ANSWER_MS, callHolder, NOTICE_MS, portsOf, stillOpen, warnOfNoHold, type HoldPlan } from "./holder.js";

/**
 * The time limit for one try at lifting a hold. It is short, because the move may cut the SSH connection that the try
 * uses.
 */
const LIFT_MS = 3000;
/** The time that the machine gets to cut the last requests and reply. */
const REPLY_MS = 1000;
/** However long the hold took to arrange, requests get this long, provided that the move still fits. */
export const SHORTEST_BOUND_MS = 500;

/**
 * Ends the hold, given how the move went. Only the first call counts. "unsent" means that no answer to a move is coming
 * soon.
 */
export type EndHold = (outcome: MoveAnswer["outcome"] | "unsent") => Promise<void>;

/**
 * Takes the hold that the move's record has announced. `endsAt` was fixed before that record was written, so the hold
 * is over by the time that any reader of the record expects.
 */
export async function takeHold(
  context: StepContext,
  plan: HoldPlan,
  endsAt: number,
  progress: Progress,
): Promise<{ end: EndHold; hasFailed: boolean }> {
  const { world, holds } = context;
  const { clock, remote, router, config } = world;
  const release = releaseOf(context.state, plan.release.id);
  const hold = certain(release.hold, "hold");
  holds.endsBy(hold, endsAt);
  let heldSince: number | undefined;
  let hasFailed = false;
  const lastMoveAt = endsAt - plan.moveMs;
  const cutAt = Math.max(endsAt - config.maxHoldMs + plan.boundMs, clock.now() + SHORTEST_BOUND_MS);
  const hear = ({ open }: HoldProgress): number => {
    heldSince ??= clock.now();
    progress(`holding new connections${open ? `; ${stillOpen(open)}` : ""}`);
    return Math.max(0, cutAt - clock.now()) + REPLY_MS;
  };
  const closed = await callHolder(context, plan, {
    answerMs: Math.min(ANSWER_MS, Math.max(REPLY_MS, lastMoveAt - clock.now())),
    hear,
    call(host, onProgress, signal) {
      if (clock.now() >= lastMoveAt)
        throw new CutoverError("no-hold", "Too much of maxHold had passed before the hold could begin.");
      const [ms, boundMs] = [holds.leftMs(hold), Math.max(0, Math.min(cutAt, lastMoveAt) - clock.now())];
      const order = { id: hold.id, ports: portsOf(context, release), ms, boundMs, noticeMs: NOTICE_MS, onProgress };
      return remote.hold(host, order, signal);
    },
  }).catch((error: unknown) => {
    hasFailed = true;
    if (!context.signal.aborted) warnOfNoHold(context, release, messageOf(error));
    return 0;
  });
  if (heldSince !== undefined) progress("holding new connections until the address has moved");

  let hasEnded = false;
  const end: EndHold = async (outcome) => {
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
    // The command is ending, which would cut short a lifting in the background. So the hold is lifted here, unless the
    // move is done.
    if (context.lifetime.aborted) {
      if (outcome !== "done") await liftWithin(aside(context, new AbortController().signal), release, hold, 0);
      return;
    }
    if (outcome === "done") holds.spreadBy = clock.now() + router.readLagMs;
    clock.sleep(outcome === "done" ? router.readLagMs : 0, context.lifetime).then(
      () => lift(withSignal(context, context.lifetime), release, hold),
      () => undefined,
    );
  };
  return { end, hasFailed };
}

/** Lifts the hold, and retries for `retryMs`. A failure is ignored, because the hold runs out by itself. */
async function liftWithin(reader: Reader, release: Release, hold: Hold, retryMs: number): Promise<void> {
  const { clock, remote } = reader.world;
  const [machine] = release.machines;
  if (!machine) return;
  const tryOnce = (): Promise<void> =>
    overSsh(reader, release, machine, { limitMs: LIFT_MS, retryMs: 0 }, (host, signal) =>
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

/**
 * Begins to lift the hold in the background, once only. Pass a reader with the command's signal, so that this outlasts
 * the step.
 */
function lift(reader: Reader, release: Release, hold: Hold): void {
  if (reader.holds.claimLifting(hold)) void liftWithin(aside(reader), release, hold, reader.holds.leftMs(hold));
}

/**
 * Begins to lift the holds that are no longer needed. Between steps, a hold is needed only while its move is still
 * spreading.
 */
export function liftIdleHolds(reader: Reader): void {
  const { state, holds, world } = reader;
  const { run } = state;
  const isSpreading = run?.phase === "forward" && world.clock.now() < holds.spreadBy;
  for (const release of state.releases) {
    const isNeeded = isSpreading && !hasTraffic(state, release.id) && run.green !== release.id;
    if (release.hold && !isNeeded && holds.leftMs(release.hold) > 0) lift(reader, release, release.hold);
  }
}

/** Waits until the release's hold has been lifted or has run out. */
export const awaitLiftStep = defineStep<{ release: Release }, null>({
  name: "await-lift",
  async perform(context, { release: { id, hold } }) {
    await context.holds.outlast(hold, context.signal);
    await context.record({ type: "hold-ended", release: id });
    return null;
  },
  respond: () => [],
  describe: () => null,
  predict: ({ release }) => ({ found: null, records: [{ type: "hold-ended", release: release.id }] }),
});
