// Versions that are given by their start, as commits' ids are: by an app in its reply, or by a person.
import type { Round } from "../../contracts/checks.js";
import type { Check } from "../../contracts/config.js";
import { invalid } from "../../contracts/errors.js";
import type { CheckResult } from "../../contracts/results.js";
import { isShortFor } from "../../system/versions.js";
import { greenOf, withRole } from "./queries.js";
import type { State } from "./state.js";

/**
 * The version that a person means, among those that `mayBeCut`. One that is known whole is never taken for the start of
 * another.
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

/** Gives each `short` reply the version that it stands for. A new version does not pass on one that the live release would give. */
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
