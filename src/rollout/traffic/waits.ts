// Waiting until a release that has lost the traffic can get no more requests.
import { after } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { probeTraffic } from "../health/probe-address.js";
import { suiteFor } from "../health/proof.js";
import { fact, forget, remember } from "../loop/seen.js";
import { defineStep } from "../loop/step.js";
import { label } from "../model/queries.js";
import { sendingIn } from "../model/routing.js";
import { isBalancer } from "../model/shares.js";
import { isSameSplit, isWithin } from "../model/split.js";
import type { Release } from "../model/state.js";
import type { Progress, Reader } from "../world.js";
import { ROUTED } from "./route.js";
import { readRouting } from "./routing.js";

/** The move back was repeated because the address stopped serving, and the address has not served since. */
export const RESENT = fact("new-switch");

const POLL_MS = 1000;

/** Shows the time that is left, and waits for a second of it. */
function tick({ world, signal }: Reader, leftMs: number, progress: Progress): Promise<void> {
  progress(`${formatDuration(Math.ceil(leftMs / 1000) * 1000)} left`);
  return world.clock.sleep(Math.min(POLL_MS, Math.ceil(leftMs)), signal);
}

export const drainStep = defineStep<{ release: Release; ms: number }, null>({
  name: "drain",
  perform: (context, { release, ms }) =>
    context.show("drain", `Drain ${label(release)}`, async (progress) => {
      const leftMs = after(context.world.clock, ms);
      while (leftMs() > 0) await tick(context, leftMs(), progress);
      return [null];
    }),
  respond: () => [],
  describe: ({ release, ms }) => `Drain ${label(release)} for ${formatDuration(ms)}`,
  predict: ({ ms }) => ({ found: null, takesMs: ms }),
});

interface LateMoveArgs {
  /** The release that the late move would give traffic to. */
  release: Release;
  ms: number;
  /** If the router cannot be read, the address is probed during the wait, and should answer as this release. */
  expects: Release | undefined;
  /** False if the move back was already repeated for the present outage. It is repeated only once for each outage. */
  wasServing: boolean;
}

export const awaitLateMoveStep = defineStep<LateMoveArgs, "serving" | "stopped-serving" | "unknown">({
  name: "await-late-move",
  perform: (context, { release, ms, expects, wasServing }) =>
    context.show("late-move", `Wait for a move to ${label(release)} that may still land`, async (progress) => {
      const { world, state } = context;
      const isSame = isBalancer(world.router) ? isSameSplit : isWithin;
      let isServing = wasServing;
      for (const leftMs = after(world.clock, ms); leftMs() > 0;) {
        await tick(context, leftMs(), progress);
        const routing = await readRouting(context);
        if (routing.kind === "known" && !isSame(routing.split, state.traffic.seen))
          return ["unknown", "the address has moved"];
        const round = expects && (await probeTraffic(context, expects, await suiteFor(context, expects)));
        if (round?.kind === "passed") isServing = true;
        else if (round && isServing) return ["stopped-serving", "the address has stopped serving"];
      }
      return [isServing ? "serving" : "unknown"];
    }),
  respond(found, _, { state }) {
    if (found === "stopped-serving") return [remember(RESENT), forget(ROUTED, sendingIn(state))];
    return found === "serving" ? [forget(RESENT)] : [];
  },
  describe: () => null,
  predict: ({ ms }) => ({ found: "serving", takesMs: ms }),
});
