// Putting a release into a balancer with no share, and taking one out that has none left.
import type { HttpCheck } from "../../contracts/config.js";
import { CutoverError, OutsideFault } from "../../contracts/errors.js";
import { after, persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { containsSecret } from "../../system/secrets.js";
import { failedAtLast } from "../health/check.js";
import { isAnsweredBy } from "../health/probe-address.js";
import { probeMachines } from "../health/probe-machines.js";
import { suiteFor, type CheckSuite } from "../health/proof.js";
import { firstPass, wasNotAsked } from "../health/round.js";
import { fact, remember } from "../loop/seen.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { addressOf, certain, label } from "../model/queries.js";
import { poolOf } from "../model/shares.js";
import { isSameSplit, type Split } from "../model/split.js";
import type { Release, State } from "../model/state.js";
import type { Progress } from "../world.js";

/** The release is in the balancer, which finds it healthy. */
export const ATTACHED = fact("new-run");
/** The release has been taken out of the balancer. */
export const DETACHED = fact("new-run");

const PAUSES_MS = { first: 50, longest: 2000 };
/** A probe that hangs shows nothing about who answers. */
const PROBE_MS = 2000;

export const attachStep = defineStep<{ release: Release; deadlineMs: number }, null>({
  name: "attach",
  perform: (context, { release: green, deadlineMs }) =>
    context.show("attach", `Put ${label(green)} into the balancer, with no share`, async (progress) => {
      const { world, state, signal } = context;
      const suite = await suiteFor(context, green);
      const request = {
        ...{ environmentId: state.environmentId, address: addressOf(state), pool: poolOf(state, green) },
        ...{ direct: suite.endpoint.direct, healthPath: healthPathOf(suite) },
      };
      const call = certain(world.router.attach, "way to attach");
      const waiting = await repeat(context, deadlineMs, progress, () => call(request, signal));
      if (waiting === null) return [null];
      const own = await firstPass(context, () => probeMachines(context, green, suite));
      if (own.kind !== "passed" && !wasNotAsked(own)) throw failedAtLast(context, green, own);
      const message = `${label(green)} passes its checks, but the balancer did not find it healthy within ${formatDuration(deadlineMs)}: ${waiting}.`;
      const hint = "See that the balancer can reach the machines' port, and that their zones are among its own.";
      throw new OutsideFault("not-healthy", message, { hint });
    }),
  respond: (_, { release }) => [remember(ATTACHED, release.id)],
  describe: () => "Put it into the balancer with no share, and wait until that finds it healthy",
  predict: () => ({ found: null }),
});

interface DetachArgs {
  release: Release;
  /** The whole environment is going, so nothing waits for the traffic to leave. */
  isFinal: boolean;
  /** For how long the address may go on answering as the release, although it has no share. */
  lagLimitMs: number;
  /** How long its open requests are then waited for. */
  deadlineMs: number;
}

export const detachStep = defineStep<DetachArgs, null>({
  name: "detach",
  perform: (context, { release, isFinal, deadlineMs, lagLimitMs }) =>
    context.show("detach", `Take ${label(release)} out of the balancer`, async (progress) => {
      const { world, state, signal } = context;
      if (!isFinal && release.lostAddressAt !== null) await outlastTraffic(context, release, lagLimitMs, progress);
      const request = {
        environmentId: state.environmentId,
        address: addressOf(state),
        pool: poolOf(state, release),
        isFinal,
      };
      const call = world.router.detach;
      const waiting = call ? await repeat(context, deadlineMs, progress, () => call(request, signal)) : null;
      if (waiting !== null) throw new CutoverError("not-drained", `It has not drained: ${waiting}.`);
      return [null];
    }),
  respond: (_, { release }) => [remember(DETACHED, release.id)],
  describe: ({ release }, { router }) =>
    `Take ${label(release)} out of the balancer${router.can.drain ? ", once it has no request left" : ""}`,
  predict: () => ({ found: null }),
});

/**
 * The path for the balancer's own health check, if one of the checks suits it. A balancer sends only a bare GET, and
 * its settings are no place for a secret.
 */
function healthPathOf({ checks }: CheckSuite): string | null {
  const isPlain = ({ method, path, headers, status = [] }: HttpCheck): boolean =>
    method === "GET" &&
    /^[\w/.~-]{1,200}$/.test(path) &&
    !containsSecret(path) &&
    !headers &&
    status.every((code) => code < 500);
  return checks.filter((check) => check.kind === "http").find(isPlain)?.path ?? null;
}

/**
 * The splits that a rewrite may send. It writes back the weights that it has just read, and any open send may have
 * landed by then.
 */
function readableSplits({ traffic: { seen, sends } }: State): Split[] {
  return [seen, ...sends.map(({ split }) => split).filter((split) => !isSameSplit(split, seen))];
}

/** Repeats the call until it waits for nothing, or the time is up. Returns what it last waited for. */
async function repeat(
  context: StepContext,
  limitMs: number,
  progress: Progress,
  call: () => Promise<string | null>,
): Promise<string | null> {
  const { world, signal, sender } = context;
  const { clock, router } = world;
  const leftMs = after(clock, limitMs);
  /** The splits that are journalled as sent, for the calls since the last fault. */
  let open: Split[] = [];
  const mayLand = (): void => {
    for (const split of open.splice(0)) sender.mayLand(split);
  };
  const once = async (): Promise<string | null> => {
    if (router.rewritesWeights && open.length === 0) {
      open = readableSplits(context.state);
      for (const split of open) await context.record({ type: "rewrite-sent", split });
    }
    await context.assertOwner();
    // After a fault, the call may still land. Its records then stay open, and the next try has its own.
    return call().catch((error: unknown) => {
      mayLand();
      throw error;
    });
  };
  try {
    for (let pauseMs = PAUSES_MS.first; ; pauseMs = Math.min(2 * pauseMs, PAUSES_MS.longest)) {
      const waiting = await persistently(
        clock,
        leftMs(),
        signal,
        once,
        ({ code, transient }) => transient && code.startsWith("cloud-"),
      );
      if (waiting === null || leftMs() <= 0) {
        for (const split of open.splice(0)) await context.record({ type: "rewrite-done", split });
        return waiting;
      }
      progress(waiting);
      await clock.sleep(pauseMs, signal);
    }
  } finally {
    if (signal.aborted) mayLand();
  }
}

/**
 * Waits until the address no longer answers as this release. A balancer's API reports a change before the traffic
 * follows it, so the `drain` time starts again whenever the release is seen to answer.
 */
async function outlastTraffic(
  context: StepContext,
  release: Release,
  lagLimitMs: number,
  progress: Progress,
): Promise<void> {
  const { world, signal } = context;
  const { clock, config } = world;
  const leftMs = after(clock, lagLimitMs);
  for (let quiet = 0, quietAt = 0; quiet < config.passes || clock.now() < quietAt; quiet++) {
    if (await isAnsweredBy(context, release, PROBE_MS)) {
      if (leftMs() <= 0) throw new CutoverError("has-address", "It has no share, but the address still answers as it.");
      [quiet, quietAt] = [-1, clock.now() + config.drainMs];
      progress("the address still answers as it");
    }
    if (quietAt !== 0) await clock.sleep(config.intervalMs, signal);
  }
}
