// What follows when a spare fails: while it is made, or after a run has taken it.
import { hasCode, OutsideFault, type CutoverError } from "../../../contracts/errors.js";
import { fact, rememberAs } from "../../loop/seen.js";
import { record, warn, type Reaction } from "../../loop/step.js";
import type { Known } from "../../loop/view.js";
import { greenOf } from "../../model/queries.js";
import { spareIn } from "../../model/spare.js";
import type { Release } from "../../model/state.js";

/** Why this command could not make a spare. */
export const SPARE_FAILED = fact<CutoverError>("new-run");

/** `subject` is the release that the failed step was about. */
export function abandonSpare({ state }: Known, subject: Release | null | undefined, error: CutoverError): Reaction[] {
  const spare = spareIn(state);
  const isLost = spare && !spare.spare.isStocked && (subject?.id === spare.id || spare.stacks.length === 0);
  return [rememberAs(SPARE_FAILED, error), ...(isLost ? [record({ type: "condemned", release: spare.id })] : [])];
}

/**
 * A spare can cost a run time, but never its result. So if its machine fails before the switch has begun, the run drops
 * it and builds another. It does not once a migration has begun there, since that would run a second time unasked.
 */
export function dropFaultySpare(
  { state }: Known,
  subject: Release | null | undefined,
  error: CutoverError,
): Reaction[] | null {
  const green = greenOf(state);
  if (!green?.spare || green.role !== "green" || subject?.id !== green.id || state.switch) return null;
  const hasMigrated = green.service?.hasMigration === true && state.migration?.id === green.id;
  const isMachinesFault = error instanceof OutsideFault || hasCode(error, "ssh-unreachable", "machine-timeout");
  if (hasMigrated || !isMachinesFault) return null;
  return [
    warn(`The spare has failed, so a new machine is built. ${error.message}`),
    record({ type: "green-dropped", condemn: true }),
  ];
}
