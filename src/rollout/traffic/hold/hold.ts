// The hold around a move: new connections wait at the old machine, and their own retries find the next one.
import { CutoverError, messageOf } from "../../../contracts/errors.js";
import type { MoveAnswer } from "../../../contracts/platform.js";
import type { WindDownOrder } from "../../../contracts/remote.js";
import { persistently } from "../../../system/deadline.js";
import { formatDuration } from "../../../system/durations.js";
import { defineStep, type StepContext } from "../../loop/step.js";
import { overSsh } from "../../machines/ssh.js";
import { certain, hasTraffic, releaseOf } from "../../model/queries.js";
import type { Hold, Release } from "../../model/state.js";
import { aside, withSignal, type Progress, type Reader } from "../../world.js";
import { onHolder, paceOf, portsOf, stillOpen, warnOfNoHold, type HoldPlan } from "./holder.js";

/** For one try. A move cuts the connection that the lifting may have begun on. */
const LIFT_MS = 3000;
const POLL_MS = 100;

/** Only the first call counts. "unsent": no answer is to be expected soon. */
export type EndHold = (outcome: MoveAnswer["outcome"] | "unsent") => Promise<void>;

/** The journal has its intent. `endsAt` is from before that record, so no reader of it expects an earlier end. */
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
    // The command is about to end, and that would cut the lifting short.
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

/** If this fails, the hold runs out by itself. */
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

/** Begins to lift the hold, unless that has been begun. The reader's signal is the command's, so this outlasts a step. */
function lift(reader: Reader, release: Release, hold: Hold): void {
  if (reader.holds.claimLifting(hold)) void liftWithin(aside(reader), release, hold, reader.holds.leftMs(hold));
}

/** Between steps no hold is needed, except that of a move which is still spreading. This begins to lift the others. */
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
    const { world, holds, signal } = context;
    while (holds.leftMs(hold) > 0) await world.clock.sleep(Math.min(POLL_MS, holds.leftMs(hold)), signal);
    await context.record({ type: "hold-ended", release: id });
    return null;
  },
  respond: () => [],
  describe: () => null,
  predict: ({ release }) => ({ found: null, records: [{ type: "hold-ended", release: release.id }] }),
});
