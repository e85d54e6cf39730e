// Runs one round of checks at one place, and gives the verdict on it.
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
   * "dead" and "fatal" are failures that waiting will not mend. "unreachable" and "unknown" mean that no check was
   * made. "unreachable": the machine has no address of its own, or is holding connections. "unknown": the cloud did not
   * say where the machine is, or SSH to it failed.
   */
  kind: "passed" | "failed" | "fatal" | "dead" | "unreachable" | "unknown";
  /** Empty if it passed. */
  reason: string;
  results: CheckResult[];
  /** The releases that the replies name. */
  releases: string[];
  /** The round only timed out, at a time when new connections may have been held. That says nothing about a release. */
  wasHeld?: boolean;
  /** The round failed only in ways in which it fails while a machine boots or an app starts. */
  mayBeStarting?: boolean | undefined;
  /** Set if no check was made because SSH did not work. */
  sshFault?: CutoverError | undefined;
}

/**
 * The timeout of a round that begins during a hold. It is short, so that a real failure shows soon after the hold ends.
 */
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

/** The parts of the verdict's reason that may quote the app, and so must stay out of the journal. */
export function quotesOf({ results }: Verdict): string[] {
  return results.flatMap(({ reason }) => reason ?? []);
}

/** The error for a release that is itself at fault. */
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

export function verdictOf({ passed, results, releases = [], mayBeStarting }: Round): Verdict {
  const failed = results.filter((result) => !result.passed);
  const reason = failed.map(({ name, reason: why }) => `${name}: ${why ?? "failed"}`).join("; ");
  if (passed) return { kind: "passed", reason: "", results, releases };
  return {
    kind: failed.some((result) => result.fatal) ? "fatal" : "failed",
    reason: reason || "there are no checks",
    results,
    releases,
    mayBeStarting,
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

/**
 * Repeats a failed round up to `failureLimit` times. Returns the first verdict that is not "failed", or else the last.
 */
export async function firstPass<V extends Verdict>({ world, signal }: Reader, probe: () => Promise<V>): Promise<V> {
  for (let failures = 0; ; failures++) {
    const verdict = await probe();
    if (verdict.kind !== "failed" || failures >= world.config.failureLimit) return verdict;
    await world.clock.sleep(world.config.intervalMs, signal);
  }
}
