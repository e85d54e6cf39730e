// What a canary does once it has examined production: it explains a failure, and looks for what the checks miss.
import { messageOf, type CutoverError } from "../../contracts/errors.js";
import type { CanaryResult } from "../../contracts/results.js";
import { formatDuration } from "../../system/durations.js";
import type { Invocation } from "../loop/invocation.js";
import type { Conclusion } from "../loop/step.js";
import { findStrays } from "../machines/strays.js";
import { label, pauseOf } from "../model/queries.js";
import { describeRun, leftoversOf, waysToEnd } from "../model/reports.js";
import type { Release, State } from "../model/state.js";
import { saveCertificates } from "../service/certificates.js";
import { warnOfSpare } from "../spare/warnings.js";
import type { Reader } from "../world.js";
import { troubleInside, type Findings } from "./canary.js";
import { explainFailure, withExplanation } from "./explain.js";

const CERTIFICATE_WARNING_MS = 14 * 24 * 60 * 60_000;

/** Warns of an expiring certificate, an open run and leftovers. Returns the strays that the journal does not know. */
async function warnOfLooseEnds(reader: Reader, { verdict: { results } }: Findings): Promise<CanaryResult["leftovers"]> {
  const { world, state } = reader;
  const warn = (message: string): void => world.emit({ type: "warning", message });
  const expiry = results.find(({ certExpiresAt }) => certExpiresAt !== null)?.certExpiresAt;
  const leftMs = expiry ? Date.parse(expiry) - world.clock.date().getTime() : Infinity;
  if (leftMs < CERTIFICATE_WARNING_MS) warn(`The certificate expires in ${formatDuration(leftMs)}.`);
  const { run } = state;
  if (run) warn(`\`${describeRun(run)}\` ${pauseOf(run) ? "is paused" : "was abandoned"}. ${waysToEnd(state, run)}`);
  const known = leftoversOf(state);
  const tagged = await findStrays(reader).catch((error: unknown) => {
    warn(`Could not look for strays: ${messageOf(error)}`);
    return { strays: [], leftAlone: [] };
  });
  const strays = [...tagged.strays, ...tagged.leftAlone].filter(({ id }) => !known.some((one) => one.id === id));
  if (known.length + strays.length > 0)
    warn(`There are leftovers: ${[...known, ...strays].map(({ id }) => id).join(", ")}. Run \`cutover prune\`.`);
  return strays;
}

/**
 * Looks for faults that the checks miss. The canary never goes back for these, since a job or a database may be to
 * blame.
 */
async function findHiddenTrouble(invocation: Invocation, state: State, serving: Release): Promise<CutoverError | null> {
  const trouble = await troubleInside(invocation.reader(state), serving);
  return trouble && (await invocation.hasRunAdvanced(state)) ? null : trouble;
}

/** What a canary that may take the lock does about its findings. */
interface Remedies {
  /** Returns null if going back cannot mend anything. */
  goBack: () => Promise<Conclusion | null>;
  tendWorkers: () => Promise<void>;
}

export async function followUp(
  invocation: Invocation,
  reader: Reader,
  found: Findings,
  remedies: Remedies | null,
): Promise<Conclusion & { strays: CanaryResult["leftovers"] }> {
  const { world, state } = reader;
  const { trouble } = found;
  // The failing machines are looked at in the background, which does not delay going back.
  const isFailing = trouble?.code === "checks-failed" || trouble?.code === "requests-failing";
  const explaining = isFailing ? explainFailure(reader, found.serving) : null;
  const acted = remedies ? await remedies.goBack() : null;
  if (!trouble) await saveCertificates(reader, found.serving);
  if (!trouble) await remedies?.tendWorkers();
  const worst = trouble ?? (await findHiddenTrouble(invocation, invocation.state ?? state, found.serving));
  const strays = await warnOfLooseEnds(
    invocation.reader(invocation.state ?? state, { isBrief: acted !== null }),
    found,
  );
  // A canary that may act sees to the spare once it has its result.
  if (!trouble && !remedies) await warnOfSpare(reader);
  const conclusion: Conclusion =
    acted ?? (worst ? { outcome: worst.outcome, error: worst.report() } : { outcome: "healthy" });
  const why = await explaining;
  if (why && !conclusion.error)
    world.emit({ type: "warning", message: `${label(found.serving)} failed. ${why.sentence}` });
  return { ...withExplanation(conclusion, why), strays };
}
