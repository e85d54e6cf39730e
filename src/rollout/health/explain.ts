// Checks only show that a release does not serve. These look at its machines for the reason, and for whose fault it is.
import { CutoverError, OutsideFault } from "../../contracts/errors.js";
import type { ErrorReport } from "../../contracts/results.js";
import { findDeath } from "../machines/locate.js";
import { AFTER_A_DEATH, blamed, BRIEFLY } from "../machines/ssh.js";
import type { Release } from "../model/state.js";
import { aside, type Reader } from "../world.js";
import { faultAmong, faultError, inspectEach } from "./inspection.js";
import { hasOnlyTimedOut, type Verdict } from "./round.js";

/** The error for a round that could not be made because the cloud has lost a machine, or has not started it. Otherwise null. */
export function cloudFault({ world }: Reader, release: Release, verdict: Verdict): CutoverError | null {
  const { kind, reason, results } = verdict;
  if (!world.compute.outlivesApp || results.length > 0 || !["dead", "failed", "unreachable"].includes(kind))
    return null;
  const code = kind === "dead" ? "machine-died" : "machine-timeout";
  return blamed(release, new OutsideFault(code, reason, { hint: AFTER_A_DEATH }));
}

/**
 * A handler for `.catch` that takes a rejection back if the cloud has lost a machine. One that is being stopped fails its
 * checks, and its containers exit, before the cloud says so.
 */
export function unlessMachineDied(reader: Reader, release: Release): (error: unknown) => Promise<never> {
  return async (error) => {
    const isRejection = error instanceof CutoverError && error.outcome === "rejected";
    const death = isRejection && reader.world.compute.outlivesApp && (await findDeath(aside(reader), release));
    throw death ? blamed(release, new OutsideFault("machine-died", death, { hint: AFTER_A_DEATH })) : error;
  };
}

/** For a new release whose time to pass its checks is up. Null if its machines show no reason. */
export async function whyChecksFail(reader: Reader, release: Release, last: Verdict): Promise<CutoverError | null> {
  const lost = cloudFault(reader, release, last);
  if (lost || !release.ssh) return lost;
  const conditions = await inspectEach(aside(reader), release, BRIEFLY);
  reader.signal.throwIfAborted();
  const fault = faultAmong(conditions, "fault") ?? faultAmong(conditions, "suspicion");
  if (fault) return faultError(release, fault);
  if (conditions.length === release.machines.length || !hasOnlyTimedOut(last)) return null;
  const message = "its machine answers neither the checks nor SSH";
  return blamed(release, new OutsideFault("ssh-unreachable", message, { hint: AFTER_A_DEATH }));
}

export interface Explanation {
  sentence: string;
  hint: string;
}

/** For a release that fails under traffic. It never throws. */
export async function explainFailure(reader: Reader, release: Release): Promise<Explanation | null> {
  // Both are asked at once, because going back ends with the machines destroyed.
  const [conditions, death] = await Promise.all([
    release.ssh ? inspectEach(aside(reader), release, BRIEFLY) : [],
    reader.world.compute.outlivesApp ? findDeath(aside(reader), release).catch(() => null) : null,
  ]);
  const fault = faultAmong(conditions, "fault") ?? faultAmong(conditions, "suspicion");
  if (fault) {
    const sentence = `${fault.isOutside ? "The fault is its machine's" : "On its machine"}: ${fault.message}.`;
    return { sentence, hint: fault.hint };
  }
  return death ? { sentence: `The fault is not its own: ${death}.`, hint: AFTER_A_DEATH } : null;
}

/** Until the traffic is back on the earlier release, the hint that says how to mend production stays. */
export function withExplanation<T extends { outcome: string; error?: ErrorReport | null }>(
  conclusion: T,
  explanation: Explanation | null | undefined,
): T {
  const { error, outcome } = conclusion;
  if (!error || !explanation) return conclusion;
  const hint = outcome === "rolled-back" ? explanation.hint : error.hint;
  return { ...conclusion, error: { ...error, message: `${error.message} ${explanation.sentence}`, hint } };
}
