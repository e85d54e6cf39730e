// Putting a release into a balancer with no share, and taking one out that has none left.
import type { HttpCheck } from "../../contracts/config.js";
import { CutoverError } from "../../contracts/errors.js";
import { after, persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { containsSecret } from "../../system/secrets.js";
import type { StepOf } from "../decision/step.js";
import type { Observation } from "../decision/view.js";
import { addressOf, certain, label } from "../model/queries.js";
import { poolOf } from "../model/shares.js";
import { isSameSplit, type Split } from "../model/split.js";
import type { Release, State } from "../model/state.js";
import { isAnsweredBy } from "../probe.js";
import { suiteFor, type CheckSuite } from "../proof.js";
import type { Progress, StepContext } from "../session.js";

const PAUSES_MS = { first: 50, longest: 2000 };
/** A probe that hangs shows nothing about who answers. */
const PROBE_MS = 2000;

/** A balancer sends a bare GET, and its settings are no place for a secret. */
function healthPathOf({ checks }: CheckSuite): string | null {
  const isPlain = ({ method, path, headers, status = [] }: HttpCheck): boolean =>
    method === "GET" &&
    /^[\w/.~-]{1,200}$/.test(path) &&
    !containsSecret(path) &&
    !headers &&
    status.every((code) => code < 500);
  return checks.filter((check) => check.kind === "http").find(isPlain)?.path ?? null;
}

/** A rewrite sends the weights that it has just read, and by then any open send may have landed. */
function readableSplits({ traffic: { seen, sends } }: State): Split[] {
  return [seen, ...sends.map(({ split }) => split).filter((split) => !isSameSplit(split, seen))];
}

/** Repeats the call until it waits for nothing, or the time is up. Returns what it last waited for. */
async function repeat(
  { session, world, signal }: StepContext,
  limitMs: number,
  progress: Progress,
  call: () => Promise<string | null>,
): Promise<string | null> {
  const { clock, router } = world;
  const leftMs = after(clock, limitMs);
  /** What the calls since the last fault are journalled as sending. */
  let open: Split[] = [];
  const mayLand = (): void => {
    for (const split of open.splice(0)) session.seen.noteSent(split, clock.now());
  };
  const once = async (): Promise<string | null> => {
    if (router.rewritesWeights && open.length === 0) {
      open = readableSplits(session.state);
      for (const split of open) await session.record({ type: "rewrite-sent", split });
    }
    await session.assertOwner();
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
        for (const split of open.splice(0)) await session.record({ type: "rewrite-done", split });
        return waiting;
      }
      progress(waiting);
      await clock.sleep(pauseMs, signal);
    }
  } finally {
    if (signal.aborted) mayLand();
  }
}

export function attach(context: StepContext, green: Release): Promise<Observation> {
  const { session, world, state, signal } = context;
  const { router, config } = world;
  return session.step("attach", `Put ${label(green)} into the balancer, with no share`, async (progress) => {
    const suite = await suiteFor(context, green);
    const request = {
      ...{ environmentId: state.environmentId, address: addressOf(state), pool: poolOf(state, green) },
      ...{ direct: suite.endpoint.direct, healthPath: healthPathOf(suite) },
    };
    const call = certain(router.attach, "way to attach");
    const waiting = await repeat(context, config.switchDeadlineMs, progress, () => call(request, signal));
    if (waiting === null) return [{ kind: "attached", release: green.id }];
    const message = `${label(green)} passes its checks, but the balancer did not find it healthy within ${formatDuration(config.switchDeadlineMs)}: ${waiting}.`;
    const hint = "See that the balancer can reach the machines' port, and that their zones are among its own.";
    throw new CutoverError("not-healthy", message, { outcome: "rejected", hint });
  });
}

/** A balancer's API runs ahead of its traffic. So `drain` starts again whenever the release is seen to answer. */
async function outlastTraffic(context: StepContext, release: Release, progress: Progress): Promise<void> {
  const { world, signal } = context;
  const { clock, config } = world;
  const leftMs = after(clock, config.switchDeadlineMs);
  for (let quiet = 0, quietAt = 0; quiet < config.passes || clock.now() < quietAt; quiet++) {
    if (await isAnsweredBy(context, release, PROBE_MS)) {
      if (leftMs() <= 0) throw new CutoverError("has-address", "It has no share, but the address still answers as it.");
      [quiet, quietAt] = [-1, clock.now() + config.drainMs];
      progress("the address still answers as it");
    }
    if (quietAt !== 0) await clock.sleep(config.intervalMs, signal);
  }
}

export function detach(context: StepContext, { release, isFinal }: StepOf<"detach">): Promise<Observation> {
  const { session, world, state, signal } = context;
  const { router, config } = world;
  return session.step("detach", `Take ${label(release)} out of the balancer`, async (progress) => {
    if (!isFinal && release.lostAddressAt !== null) await outlastTraffic(context, release, progress);
    const request = {
      environmentId: state.environmentId,
      address: addressOf(state),
      pool: poolOf(state, release),
      isFinal,
    };
    const call = router.detach;
    // What has outlasted one whole wait, such as a WebSocket, does not hold up every later command for as long.
    const limitMs = release.note === null ? config.destroyTimeoutMs : Math.min(config.destroyTimeoutMs, config.drainMs);
    const waiting = call ? await repeat(context, limitMs, progress, () => call(request, signal)) : null;
    if (waiting !== null) throw new CutoverError("not-drained", `It has not drained: ${waiting}.`);
    return [{ kind: "detached", release: release.id }];
  });
}
