// The steps that look after the visitors who wait at a release which will not serve them, before the address leaves it.
import { probeAddress } from "../health/probe-address.js";
import { askWhyNotReady } from "../health/probe-waiting.js";
import { plainCheck } from "../health/proof.js";
import { fact, forget, remember, rememberAs } from "../loop/seen.js";
import { defineStep, warn } from "../loop/step.js";
import { BRIEFLY, changeOverSsh, hostOf, type Allowance } from "../machines/ssh.js";
import { certain, label } from "../model/queries.js";
import type { Release } from "../model/state.js";
import type { Reader } from "../world.js";
import { LET_GO } from "./let-go.js";
import { unhurried } from "./task.js";

/**
 * What becomes of the release's visitors. They are "waiting" at a proxy that has just answered, are "relayed" to the
 * release that has the volume, or are "lost", and can at best be told to try again.
 */
export const QUEUE = fact<"waiting" | "relayed" | "lost">("new-switch");
export const TURNED_AWAY = fact("new-switch");

/** If the machine is dead, its visitors get errors for this much longer. */
const ANSWER = { limitMs: 2000, retryMs: 0 };
const RELAY = { limitMs: 15_000, retryMs: 10_000 };

/** The proxy answers 502 for an app that is stopped. */
const ANY_REPLY = plainCheck(
  "any reply",
  "/",
  Array.from({ length: 400 }, (_, index) => 200 + index),
);

/** Whether the release's gate is known to be shut, and its proxy answers. Its visitors can then afford to wait. */
async function isQueueing(reader: Reader, { volume }: Release): Promise<boolean> {
  if (!volume || !["waiting", "mounting", "mounted"].includes(volume.stage)) return false;
  const suite = { endpoint: reader.world.config.endpoint, checks: [ANY_REPLY] };
  return (await probeAddress(reader, null, suite, { limitMs: ANSWER.limitMs })).kind === "passed";
}

export const lookAtQueueStep = defineStep<{ release: Release }, boolean>({
  name: "look-at-queue",
  async perform(context, { release }) {
    const reader = unhurried(context);
    const ask = async (allowance: Allowance): Promise<boolean> =>
      (await askWhyNotReady(reader, release, allowance)) === null;
    const [atOnce, canWait] = [ask(ANSWER), isQueueing(reader, release)];
    await Promise.allSettled([atOnce, canWait]);
    // A busy machine can take much longer to log us in than to answer a request.
    return atOnce.catch(async (error: unknown) => {
      if (await canWait) return ask({ ...BRIEFLY, retryMs: 0 });
      throw error;
    });
  },
  respond: (isAlive, { release }) => [rememberAs(QUEUE, isAlive ? "waiting" : "lost", release.id)],
  // Nor could a silent machine be told to turn them away, so going back does not wait for it twice.
  ifFailed: (_, { release }) => [rememberAs(QUEUE, "lost", release.id), remember(TURNED_AWAY, release.id)],
  describe: () => null,
  predict: () => ({ found: true }),
});

export const relayStep = defineStep<{ release: Release; to: Release }, null>({
  name: "relay",
  perform: (context, { release, to }) =>
    context.show("relay", `Pass the visitors who wait at ${label(release)} on to ${label(to)}`, async (progress) => {
      const reader = unhurried(context);
      const machine = certain(release.machines[0], "machine");
      await changeOverSsh(reader, release, machine, { ...RELAY, progress }, async (host, signal) => {
        const target = await hostOf(reader, to, certain(to.machines[0], "machine"));
        await context.world.remote.relayVisitors(host, target, signal);
      });
      return [null];
    }),
  // If it is to get the volume after all, it has to make its visitors wait again.
  respond: (_, { release }) => [rememberAs(QUEUE, "relayed", release.id), forget(LET_GO, release.id)],
  ifFailed: ({ error }, { release }) => [
    rememberAs(QUEUE, "lost", release.id),
    warn(`The visitors who waited at ${label(release)} could not be served. ${error.message}`),
  ],
  describe: () => "Pass the waiting visitors on to it",
  predict: () => ({ found: null }),
});

/** Once the address has left, no reply reaches these visitors. So they are told to try again, which is better than a hang. */
export const turnAwayStep = defineStep<{ release: Release }, null>({
  name: "turn-away",
  async perform(context, { release }) {
    await changeOverSsh(unhurried(context), release, certain(release.machines[0], "machine"), ANSWER, (host, signal) =>
      context.world.remote.turnVisitorsAway(host, signal),
    );
    return null;
  },
  respond: (_, { release }) => [remember(TURNED_AWAY, release.id)],
  ifFailed: (_, { release }) => [remember(TURNED_AWAY, release.id)],
  describe: () => null,
  predict: () => ({ found: null }),
});
