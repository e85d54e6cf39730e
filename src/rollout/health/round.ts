// One round of checks at one place, and the verdict on it.
import type { Round } from "../../contracts/checks.js";
import type { Check, CheckTarget, Connection } from "../../contracts/config.js";
import type { ErrorCode } from "../../contracts/error-codes.js";
import { CutoverError } from "../../contracts/errors.js";
import type { CheckResult, FailedOutcome } from "../../contracts/results.js";
import { originOf } from "../model/reports.js";
import { withFullVersions } from "../model/versions.js";
import type { Reader } from "../world.js";
import type { CheckSuite } from "./proof.js";

export interface Verdict {
  /**
   * "dead" and "fatal" will not get better by waiting. The last two are neither a pass nor a failure: the machine has no
   * address to ask at, or the cloud did not say which, or SSH does not lead there.
   */
  kind: "passed" | "failed" | "fatal" | "dead" | "unreachable" | "unknown";
  /** Empty if it passed. */
  reason: string;
  results: CheckResult[];
  /** The releases that the replies name. */
  releases: string[];
  /** It failed only for want of an answer, while new connections may have been held. That says nothing about a release. */
  wasHeld?: boolean;
  /** It was not asked, because SSH did not work. */
  sshFault?: CutoverError | undefined;
}

/** For a round that begins during a hold, so that it hides nothing for long once the hold is over. */
const HELD_ROUND_MS = 1000;

export function hasOnlyTimedOut({ kind, results }: Verdict): boolean {
  return kind === "failed" && results.every(({ passed, timedOut }) => passed || timedOut === true);
}

export function unprobed(kind: Verdict["kind"], reason: string): Verdict {
  return { kind, reason, results: [], releases: [] };
}

export function wasNotAsked({ kind }: Verdict): boolean {
  return kind === "unreachable" || kind === "unknown";
}

/** The parts of its reason that the app may have worded. */
export function quotesOf({ results }: Verdict): string[] {
  return results.flatMap(({ reason }) => reason ?? []);
}

/** A release's own fault. */
export function rejection(
  code: ErrorCode,
  message: string,
  verdict: Verdict,
  outcome: FailedOutcome = "rejected",
): CutoverError {
  const hint = "Mend the release and deploy again. Add --keep-failed to keep a failed machine for debugging.";
  return new CutoverError(code, message, { outcome, hint, quotes: quotesOf(verdict) });
}

export function targetAt(
  { protocol, port: standardPort, host, ca }: Connection,
  place: { host: string; port?: number | undefined },
  expectation: Pick<CheckTarget, "version" | "via">,
): CheckTarget {
  const port = place.port ?? standardPort;
  return { protocol, port, host, ca, ip: place.host, url: originOf(protocol, place.host, port), ...expectation };
}

export function verdictOf({ passed, results, releases = [] }: Round): Verdict {
  const failed = results.filter((result) => !result.passed);
  const reason = failed.map(({ name, reason: why }) => `${name}: ${why ?? "failed"}`).join("; ");
  if (passed) return { kind: "passed", reason: "", results, releases };
  return {
    kind: failed.some((result) => result.fatal) ? "fatal" : "failed",
    reason: reason || "there are no checks",
    results,
    releases,
  };
}

export async function runRound(
  { world, state, signal }: Reader,
  target: CheckTarget,
  suite: CheckSuite,
  limitMs = Infinity,
): Promise<Verdict> {
  const run = async (checks: Check[]): Promise<Round> => {
    const limited = checks.map((check) => ({ ...check, timeoutMs: Math.min(check.timeoutMs, limitMs) }));
    return withFullVersions(state, target.version, checks, await world.prober.round(target, limited, signal));
  };
  const round = await run(suite.checks);
  if (round.passed || !suite.rotated?.size) return verdictOf(round);
  const results = await Promise.all(
    round.results.map(async (result, index) => {
      const check = suite.checks[index];
      const rotated = !result.passed && check && suite.rotated?.get(check);
      return (rotated && (await run([rotated])).results.find(({ passed }) => passed)) || result;
    }),
  );
  return verdictOf({ ...round, results, passed: results.every(({ passed }) => passed) });
}

export async function roundBesideHold(
  reader: Reader,
  target: CheckTarget,
  suite: CheckSuite,
  heldUntil: () => number,
  limitMs = Infinity,
): Promise<Verdict> {
  const startedAt = reader.world.clock.now();
  const verdict = await runRound(
    reader,
    target,
    suite,
    Math.min(limitMs, heldUntil() > startedAt ? HELD_ROUND_MS : Infinity),
  );
  return hasOnlyTimedOut(verdict) && heldUntil() > startedAt ? { ...verdict, wasHeld: true } : verdict;
}

/** The first round that passes, tolerating `failureLimit` that do not. Otherwise the last. */
export async function firstPass<V extends Verdict>({ world, signal }: Reader, probe: () => Promise<V>): Promise<V> {
  for (let failures = 0; ; failures++) {
    const verdict = await probe();
    if (verdict.kind !== "failed" || failures >= world.config.failureLimit) return verdict;
    await world.clock.sleep(world.config.intervalMs, signal);
  }
}
