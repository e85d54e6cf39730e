// Expands a shortened version, such as the start of a commit id, that a person has typed or an app has reported.
import type { Round } from "../../contracts/checks.js";
import type { Check } from "../../contracts/config.js";
import { invalid } from "../../contracts/errors.js";
import type { CheckResult } from "../../contracts/results.js";
import { isShortFor } from "../../system/versions.js";
import { greenOf, withRole } from "./queries.js";
import type { State } from "./state.js";

/**
 * The version that a person means by `given`. `mayBeCut` says which versions may be shortened. A version that is known
 * exactly is never taken as short for another: if 1.2.3-rc1 and 1.2.3-rc10 both exist, "1.2.3-rc1" means the first.
 */
export function fullVersion(state: State, given: string, mayBeCut: (version: string) => boolean = () => true): string {
  const { releases, past, run, lastRun, offered } = state;
  const known = new Set([
    ...[...releases, ...past].map(({ version }) => version),
    run?.version,
    lastRun?.failedVersion,
  ]);
  const [only = given, ...others] = [...known].filter((one) => one && isShortFor(given, one) && mayBeCut(one));
  if (known.has(given) || offered?.includes(given)) return given;
  if (others.length === 0) return only ?? given;
  const message = `${given} is the start of several versions: ${[only, ...others].join(", ")}.`;
  throw invalid("ambiguous-version", message, "Give more of it.");
}

/**
 * Expands the version in each reply to a check that has `short` set. A new release fails the check if its reply is also
 * the start of the live version, because the live release could have given that reply.
 */
export function withFullVersions(state: State, expected: string | null, checks: Check[], round: Round): Round {
  const live = withRole(state, "live")?.version;
  const isNew = state.run?.command !== "rollback" && greenOf(state)?.version === expected && live !== expected;
  const results = round.results.map((result, index): CheckResult => {
    const [check, seen] = [checks[index], result.version];
    const isShort = check?.kind === "http" && typeof check.version === "object" && check.version.short;
    if (!isShort || seen === null || seen === expected) return result;
    if (!isShortFor(seen, expected)) {
      const meant = state.releases.find(({ version }) => isShortFor(seen, version));
      return { ...result, version: meant?.version ?? seen };
    }
    if (!isNew || !live?.startsWith(seen)) return { ...result, version: expected };
    const reason = `saw "${seen}", which the live version starts with too. Have the app report more of it`;
    return { ...result, passed: false, reason: result.reason ?? reason, version: live };
  });
  return { ...round, results, passed: round.passed && results.every(({ passed }) => passed) };
}
