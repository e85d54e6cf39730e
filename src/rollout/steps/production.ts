// Looking at what has the traffic: at a command's end, and where a deploy finds an earlier run's green there.
import { attention, CutoverError } from "../../contracts/errors.js";
import { FEWEST_ERRORS } from "../analysis/baseline.js";
import { troubleUnderTraffic } from "../analysis/recent.js";
import { NOT_SERVING } from "../decision/production.js";
import type { StepOf } from "../decision/step.js";
import type { Observation } from "../decision/view.js";
import { workerTrouble } from "../inspection.js";
import { label, withRole } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { firstPass, probeProven, probeStandby, probeTraffic, quotesOf } from "../probe.js";
import { previewed, proofFor, suiteFor, type CheckSuite } from "../proof.js";
import type { StepContext } from "../session.js";
import type { Reader } from "../world.js";

const WAYS_OUT = "Deploy a version that works with `cutover deploy <version>`, or go back with `cutover rollback`.";

async function failureOfChecks(reader: Reader, live: Release): Promise<CutoverError | null> {
  const verdict = await probeProven(reader, live);
  if (verdict.kind === "passed") return null;
  const message = `Production is failing: the address does not serve ${label(live)}: ${verdict.reason}.`;
  return new CutoverError(NOT_SERVING, message, { outcome: "attention", hint: WAYS_OUT, quotes: quotesOf(verdict) });
}

async function failureOfRequests(reader: Reader, live: Release): Promise<CutoverError | null> {
  const trouble = await troubleUnderTraffic(reader, live, WAYS_OUT, { isQuiet: true });
  return trouble && attention(trouble.code, `Production is failing: ${trouble.message}`, WAYS_OUT);
}

/** Null if the release passes the checks that it was proven with, through the address, and is not failing real requests. */
export async function outageOf(reader: Reader, live: Release): Promise<CutoverError | null> {
  return (await failureOfChecks(reader, live)) ?? failureOfRequests(reader, live);
}

export async function lookAtProduction(
  context: StepContext,
  { release, isProbed }: StepOf<"look-at-production">,
): Promise<Observation> {
  // The watch has just read a new release's requests. It lets one through that fails them, if blue was no better.
  const { run } = context.state;
  const isCleared = run?.outcome === "deployed" && (run.ramp?.analysis.at(-1)?.green?.errors ?? 0) < FEWEST_ERRORS;
  const look = isCleared ? failureOfChecks : outageOf;
  const trouble = (isProbed ? await look(context, release) : null) ?? (await workerTrouble(context, release));
  if (trouble) throw trouble;
  return { kind: "production-seen", trouble: null };
}

/** Today's checks may be meant for the later release. Then those that blue was proven with have to do. */
export function checkHolder(context: StepContext, green: Release): Promise<Observation> {
  const { session, world, state } = context;
  const blue = withRole(state, "live");
  const passes = async (suite: CheckSuite): Promise<boolean> =>
    (await firstPass(context, () => probeTraffic(context, green, suite))).kind === "passed";
  return session.step("check-live", `Check ${label(green)}, which has all the traffic`, async () => {
    const stays = "it keeps the traffic until it is replaced";
    if (await passes(await suiteFor(context, green)))
      return [{ kind: "holder-checked", proof: proofFor(world.config, state, green) }, stays];
    if (blue?.proof && (await passes(previewed(await suiteFor(context, blue), green))))
      return [{ kind: "holder-checked", proof: blue.proof }, stays];
    return [{ kind: "holder-checked", proof: null }, "it fails, so its run is unwound"];
  });
}

export async function checkNewStandby(context: StepContext, standby: Release): Promise<Observation> {
  const { canServe, reason } = await probeStandby(context, standby, false);
  return { kind: "standby-checked", fault: canServe ? null : reason };
}
