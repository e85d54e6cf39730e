// Runs a round of checks, whether they are HTTP requests, functions or commands.
import type { Prober } from "../contracts/checks.js";
import type { Check, CheckTarget, FunctionCheck, HttpCheck } from "../contracts/config.js";
import { messageOf } from "../contracts/errors.js";
import type { CheckResult } from "../contracts/results.js";
import { systemClock } from "../system/clock.js";
import { TimeLimitError, withinTimeLimit } from "../system/deadline.js";
import { excerpt } from "../system/printable.js";
import { commandFlaw } from "./command.js";
import { exchange } from "./exchange.js";
import { checkReply } from "./verdict.js";

const LONGEST_REASON = 240;

const RELEASE_ID = /\br\d+-[0-9a-f]{6}\b/g;

/** What a proxy answers while its app does not listen yet, and an app while it warms up. */
const NOT_READY = [502, 503, 504];

type Finding = Omit<CheckResult, "name" | "passed"> & { releases?: string[]; isReady?: boolean };

async function runHttp(check: HttpCheck, target: CheckTarget, signal: AbortSignal): Promise<Finding> {
  const reply = await exchange(check, target, signal);
  const { latencyMs, certExpiresAt } = reply;
  const releases = [...Object.values(reply.headers), reply.body].flatMap((text) => text.match(RELEASE_ID) ?? []);
  const verdict = checkReply(check, reply, target.version);
  return {
    ...verdict,
    // If the status was wrong and the body then timed out, the check failed for its status and not for the timeout.
    ...(reply.timedOut && verdict.reason === reply.fault && { timedOut: true }),
    releases,
    isReady: reply.status !== null && !NOT_READY.includes(reply.status),
    latencyMs,
    certExpiresAt: certExpiresAt?.toISOString() ?? null,
  };
}

type Flaw = Pick<CheckResult, "reason" | "timedOut">;

function functionFlaw(check: FunctionCheck, target: CheckTarget, outer: AbortSignal): Promise<Flaw> {
  return withinTimeLimit(check.timeoutMs, outer, (signal) => check.run({ ...target, signal })).then(
    (returned) => ({ reason: returned === false ? "returned false" : null }),
    (error: unknown) => ({
      reason: messageOf(error) || "failed",
      ...(error instanceof TimeLimitError && { timedOut: true }),
    }),
  );
}

async function runCheck(check: Check, target: CheckTarget, signal: AbortSignal): Promise<Finding> {
  if (check.kind === "http") return runHttp(check, target, signal);
  const started = systemClock.now();
  const flaw = await (check.kind === "function"
    ? functionFlaw(check, target, signal)
    : commandFlaw(check, target, signal));
  const latencyMs = Math.round(systemClock.now() - started);
  return { ...flaw, fatal: false, version: null, latencyMs, certExpiresAt: null };
}

/** Tries each check once: a retry would hide the very failures that rounds are there to count. */
export const prober: Prober = {
  async round(target, checks, signal) {
    const named = new Set<string>();
    const failedWhenReady = new Set<Check>();
    const results = await Promise.all(
      checks.map(async (check): Promise<CheckResult> => {
        const { reason, releases = [], isReady, ...finding } = await runCheck(check, target, signal);
        for (const id of releases) named.add(id);
        if (isReady && reason !== null) failedWhenReady.add(check);
        const name = excerpt(check.name, LONGEST_REASON);
        return { name, passed: reason === null, reason: reason && excerpt(reason, LONGEST_REASON), ...finding };
      }),
    );
    signal.throwIfAborted();
    const hasFailed = results.some(({ passed }) => !passed);
    return {
      passed: results.length > 0 && !hasFailed,
      ...(hasFailed && failedWhenReady.size === 0 && { mayBeStarting: true }),
      results,
      ...(named.size > 0 && { releases: [...named] }),
    };
  },
};
