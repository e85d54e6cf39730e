// Turns request counts and query readings into a verdict. Having no data is never a pass.
import type { Counts, Reading, StepAnalysis } from "../../../contracts/analysis.js";
import type { Judging } from "../../../contracts/config.js";
import { ALARM, eValueOf, isAlarmingAsAWhole, isSurelyOver, type Evidence, type Window } from "./evidence.js";

export type Ruling = Pick<StepAnalysis, "verdict" | "reason">;

interface Tally extends Window {
  evidence: Evidence;
  /** Blue has traffic too, so the two are compared over the same time. */
  isCompared: boolean;
}

const PASS: Ruling = { verdict: "pass", reason: null };

function percent(rate: number): string {
  return `${Number((100 * rate).toPrecision(3))}%`;
}

export function describeCounts({ requests, errors }: Counts): string {
  return `${errors} of ${requests} requests${errors > 0 ? ` (${percent(errors / requests)})` : ""}`;
}

export function describeBoth(green: Counts, blue: Counts, did = "failed"): string {
  return `it ${did} ${describeCounts(green)}, against ${describeCounts(blue)} for the release before it`;
}

/** Until `isOver`, only the verdict "fail" is final. */
export function ruleOnCounts(
  tally: Tally,
  rules: Pick<Judging, "maxErrorRate" | "minRequests">,
  isOver: boolean,
): Ruling {
  const { green, blue, evidence, isCompared } = tally;
  const { maxErrorRate, minRequests } = rules;
  const isEnough = green.requests >= minRequests;
  const both = describeBoth(green, blue);
  if (isCompared && eValueOf(evidence) >= ALARM) return { verdict: "fail", reason: both };
  const doubt = (reason: string): Ruling => ({ verdict: "inconclusive", reason });
  if (typeof maxErrorRate === "number") {
    const isOverInAll = isOver && isEnough && green.errors > maxErrorRate * green.requests;
    const reason = `it failed ${describeCounts(green)}, and maxErrorRate is ${percent(maxErrorRate)}`;
    const isBlueOverToo = isCompared && blue.errors > maxErrorRate * blue.requests;
    if (isOverInAll || isSurelyOver(maxErrorRate, green))
      return isBlueOverToo ? doubt(`${both}, so both are over maxErrorRate`) : { verdict: "fail", reason };
  }
  if (!isEnough) return doubt(`it had ${green.requests} requests, and a verdict needs ${minRequests} (minRequests)`);
  if (!isCompared) return PASS;
  if (blue.requests === 0 && typeof maxErrorRate !== "number")
    return doubt("the release before it had no requests to compare with");
  return isAlarmingAsAWhole(tally, evidence) ? doubt(`${both}, but in too short a time to rule out one burst`) : PASS;
}

/** The reason is journalled, so it leaves out any text that came from the query's server or function. */
export function ruleOnReading(name: string, { verdict, value }: Reading): Ruling {
  if (verdict === "pass") return PASS;
  const how =
    verdict === "inconclusive"
      ? "gave no verdict"
      : value === null
        ? "failed"
        : `gave ${value}, which is out of bounds`;
  return { verdict, reason: `"${name}" ${how}` };
}

export function worstOf(rulings: Ruling[]): Ruling {
  for (const verdict of ["fail", "inconclusive"] as const) {
    const reasons = rulings.filter((ruling) => ruling.verdict === verdict).map(({ reason }) => reason);
    if (reasons.length > 0) return { verdict, reason: reasons.join("; ") };
  }
  return PASS;
}
