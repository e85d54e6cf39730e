// Before a hold, the release that has the address turns keep-alive off, so that its clients close their connections in good order.
import { messageOf } from "../../../contracts/errors.js";
import type { WindDownOrder } from "../../../contracts/remote.js";
import { after, byDeadline } from "../../../system/deadline.js";
import { formatDuration } from "../../../system/durations.js";
import { probeAddress } from "../../health/probe-address.js";
import { suiteFor } from "../../health/proof.js";
import { fact, remember } from "../../loop/seen.js";
import { defineStep, type StepContext } from "../../loop/step.js";
import { label, nameOf } from "../../model/queries.js";
import { withSignal, type Progress, type Reader } from "../../world.js";
import { callHolder, paceOf, portsOf, stillOpen, warnOfNoHold, type HoldPlan } from "./holder.js";

/**
 * The holder's clients were told to close their connections. Lifting a hold turns keep-alive on again, so each hold
 * needs a new wind-down.
 */
export const WOUND_DOWN = fact("new-switch", "move-tried");
/** The open switch goes ahead without a hold. */
export const NO_HOLD = fact("new-switch");

const SHORTEST_PAUSE_MS = 100;

interface WindDownArgs {
  plan: HoldPlan;
  /** The holder counts as failing, and gets no hold, if its checks take longer. */
  checkLimitMs: number;
}

export const windDownStep = defineStep<WindDownArgs, { mayHold: boolean }>({
  name: "wind-down",
  async perform(context, args) {
    const { release, moveMs, fits } = args.plan;
    if (!fits) {
      const why = `A move takes ${formatDuration(moveMs)} here, which leaves too little of maxHold (${formatDuration(context.world.config.maxHoldMs)}).`;
      warnOfNoHold(context, release, why);
      return { mayHold: false };
    }
    return context.show(
      "wind-down",
      `Let the clients of ${label(release)} close their connections`,
      async (progress) => {
        const obstacle = await sendClientsAway(context, args, progress);
        return [{ mayHold: obstacle === null }, obstacle && `none will be held: ${obstacle}`];
      },
    );
  },
  respond: ({ mayHold }) => [remember(mayHold ? WOUND_DOWN : NO_HOLD)],
  describe: ({ plan }, { config }) =>
    plan.fits
      ? `Empty ${nameOf(plan.release)} of connections, and hold new ones for up to ${formatDuration(config.maxHoldMs)}`
      : null,
  predict: ({ plan }) => ({ found: { mayHold: plan.fits } }),
});

/** Winds the holder down while checking that it still serves. Returns why there is to be no hold, or null. */
async function sendClientsAway(context: StepContext, args: WindDownArgs, progress: Progress): Promise<string | null> {
  const { plan } = args;
  const { release } = plan;
  const ended = new AbortController();
  const reader = withSignal(context, AbortSignal.any([context.signal, ended.signal]));
  const order = { ports: portsOf(context, release), noticeMs: paceOf(plan).noticeMs };
  let onPass = (): void => undefined;
  const serves = new Promise<void>((resolve) => (onPass = resolve));
  const tell: WindDownOrder["onProgress"] = (open) => {
    if (open) progress(stillOpen(open));
  };
  const winding = callHolder(reader, plan, order.noticeMs, tell, (host, onProgress, signal) =>
    context.world.remote.windDown(host, { ...order, onProgress }, signal),
  );
  try {
    const failing = untilFailing(reader, args, onPass).then(() => "it fails its checks");
    return await Promise.race([failing, winding.then(() => serves).then(() => null)]);
  } catch (error) {
    context.signal.throwIfAborted();
    warnOfNoHold(context, release, messageOf(error));
    return "see the warning";
  } finally {
    ended.abort("the step has ended");
    context.signal.throwIfAborted();
  }
}

/**
 * Resolves when the release fails its checks through the address, and rejects when it answers too slowly. `onPass` is
 * called after each pass.
 */
async function untilFailing(
  reader: Reader,
  { plan: { release }, checkLimitMs: limitMs }: WindDownArgs,
  onPass: () => void,
): Promise<void> {
  const { clock, config } = reader.world;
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
