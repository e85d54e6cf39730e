// Checks the release that has the traffic: at the end of a command, and when a deploy finds an earlier run's green
// serving.
import { attention, CutoverError } from "../../contracts/errors.js";
import { fact, rememberAs } from "../loop/seen.js";
import { defineStep } from "../loop/step.js";
import { label, withRole } from "../model/queries.js";
import { driftError } from "../model/routing.js";
import { holderIn } from "../model/split.js";
import type { Proof, Release } from "../model/state.js";
import { observeRouting } from "../traffic/routing.js";
import { withLimits, type Reader } from "../world.js";
import { workerTrouble } from "./inspection.js";
import { loopTrouble } from "./loops.js";
import { probeProven, probeTraffic } from "./probe-address.js";
import { previewed, proofFor, proofOf, suiteFor, type CheckSuite } from "./proof.js";
import { troubleUnderTraffic } from "./requests/recent.js";
import { firstPass, quotesOf } from "./round.js";

/** What was wrong with production at the last look, or null if nothing was. */
export const PRODUCTION_TROUBLE = fact<CutoverError | null>("new-run");
/** The checks that an earlier run's green has passed through the address, or null if it failed. */
export const HOLDER_PROOF = fact<Proof | null>("new-run");

const WAYS_OUT = "Deploy a version that works with `cutover deploy <version>`, or go back with `cutover rollback`.";

async function failureOfChecks(reader: Reader, live: Release): Promise<CutoverError | null> {
  const verdict = await probeProven(reader, live);
  if (verdict.kind === "passed") return null;
  const message = `Production is failing: the address does not serve ${label(live)}: ${verdict.reason}.`;
  return new CutoverError("not-serving", message, { outcome: "attention", hint: WAYS_OUT, quotes: quotesOf(verdict) });
}

async function failureOfRequests(reader: Reader, live: Release): Promise<CutoverError | null> {
  const trouble = await troubleUnderTraffic(reader, live, WAYS_OUT, { isQuiet: true });
  return trouble && attention(trouble.code, `Production is failing: ${trouble.message}`, WAYS_OUT);
}

/** Returns an error if the release is failing real requests, or the checks that it was proven with. */
export async function outageOf(reader: Reader, live: Release): Promise<CutoverError | null> {
  return (await failureOfChecks(reader, live)) ?? failureOfRequests(reader, live);
}

/** The last step of a command. It always looks at the workers, whichever of the other two looks are asked for. */
export const lookAtProductionStep = defineStep<{ release: Release; runsChecks: boolean; readsRequests: boolean }, null>(
  {
    name: "look-at-production",
    async perform(context, { release, runsChecks, readsRequests }) {
      const trouble =
        (runsChecks ? await failureOfChecks(context, release) : null) ??
        (runsChecks ? await loopTrouble(context, release) : null) ??
        (readsRequests ? await failureOfRequests(context, release) : null) ??
        (await workerTrouble(context, release));
      if (trouble) throw trouble;
      return null;
    },
    respond: () => [rememberAs(PRODUCTION_TROUBLE, null)],
    ifFailed: ({ error }) => [rememberAs(PRODUCTION_TROUBLE, error)],
    describe: () => null,
    predict: () => ({ found: null }),
  },
);

/**
 * Checks an earlier run's green that has all the traffic. Today's checks may have been written for the next release, so
 * passing the checks that blue was proven with is enough too.
 */
export const checkHolderStep = defineStep<{ release: Release }, Proof | null>({
  name: "check-holder",
  perform(context, { release: green }) {
    const { world, state } = context;
    const blue = withRole(state, "live");
    const passes = async (suite: CheckSuite): Promise<boolean> =>
      (await firstPass(context, () => probeTraffic(context, green, suite))).kind === "passed";
    return context.show("check-live", `Check ${label(green)}, which has all the traffic`, async () => {
      const stays = "it keeps the traffic until it is replaced";
      if (await passes(await suiteFor(context, green))) return [proofFor(world.config, state, green), stays];
      if (blue?.proof && (await passes(previewed(await suiteFor(context, blue), green)))) return [blue.proof, stays];
      return [null, "it fails, so its run is unwound"];
    });
  },
  respond: (proof) => [rememberAs(HOLDER_PROOF, proof)],
  describe: () => null,
  predict: (_, { config }) => ({ found: proofOf(config) }),
});

/**
 * Throws unless the live release has the address and passes its checks there. If the cloud does not say who has the
 * address, the journal is believed. `isBrief` cuts the lookups short.
 */
export async function assertServing(given: Reader, { isBrief = false } = {}): Promise<void> {
  const reader = isBrief ? withLimits(given, { isBrief }) : given;
  const { world, state } = reader;
  const live = withRole(state, "live");
  const routing = await observeRouting(reader);
  const drift = driftError(state, routing);
  if (drift) throw drift;
  if (routing.kind === "unknown")
    world.emit({ type: "warning", message: `Could not ask who has the address: ${routing.error.message}` });
  const holder = holderIn(routing.kind === "known" ? routing.split : state.traffic.seen);
  const verdict = live && holder === live.id ? await probeProven(reader, live) : null;
  if (verdict?.kind === "passed") return;
  const message = `The address does not serve ${live ? label(live) : "any release"}: ${verdict?.reason ?? "it is not assigned to it"}.`;
  throw attention(
    "not-serving",
    message,
    "Replace it with `cutover deploy <version>`, or go further back with `cutover rollback <version>`.",
  );
}
