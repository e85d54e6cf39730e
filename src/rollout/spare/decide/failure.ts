// What follows when a spare fails: while it is made, or after a run has taken it.
import { hasCode, OutsideFault, type CutoverError } from "../../../contracts/errors.js";
import { fact, remember, rememberAs } from "../../loop/seen.js";
import { record, warn, type Reaction } from "../../loop/step.js";
import type { Known } from "../../loop/view.js";
import { greenOf, isSwitchingTo } from "../../model/queries.js";
import { isWastedSpare, spareIn } from "../../model/spare.js";
import { MACHINE, type Release } from "../../model/state.js";

/** Why this command could not make a spare. */
export const SPARE_FAILED = fact<CutoverError>("new-run");
/** The cloud has made no machine for this run, perhaps because a spare takes up the last place that the account has. */
export const NEEDS_ROOM = fact("new-run");

/** `subject` is the release that the failed step was about. */
export function abandonSpare({ state }: Known, subject: Release | null | undefined, error: CutoverError): Reaction[] {
  const spare = spareIn(state);
  const isLost = spare && !spare.spare.isStocked && (subject?.id === spare.id || spare.stacks.length === 0);
  return [rememberAs(SPARE_FAILED, error), ...(isLost ? [record({ type: "condemned", release: spare.id })] : [])];
}

/**
 * A spare can cost a run time, but never its result. So if one may be to blame for a failure before the switch to it has
 * begun, the run drops its green and builds another. Null if the failure stands.
 */
export function retryWithoutSpare(
  known: Known,
  subject: Release | null | undefined,
  error: CutoverError,
): Reaction[] | null {
  const { state } = known;
  const green = greenOf(state);
  if (green?.role !== "green" || subject?.id !== green.id || isSwitchingTo(state, green.id)) return null;
  const drop = record({ type: "green-dropped", condemn: true });
  if (isFaultOfSpare(known, green, error))
    return [warn(`The spare has failed, so a new machine is built. ${error.message}`), drop];
  if (!maySpareBeInTheWay(known, green)) return null;
  const message = `No machine was created, so the spare is removed to make room for another try. ${error.message}`;
  return [warn(message), remember(NEEDS_ROOM), drop];
}

/** It is never so once a migration has begun on it, since that would run a second time unasked. */
function isFaultOfSpare({ state }: Known, green: Release, error: CutoverError): boolean {
  if (!green.spare || (green.service?.hasMigration && state.migration?.id === green.id)) return false;
  if (error instanceof OutsideFault || hasCode(error, "ssh-unreachable", "machine-timeout")) return true;
  // Before the pull, whatever fails on the machine is from its boot. "not-sealed" means that the run was killed as it
  // took the spare, and that the config has changed since.
  const isEmpty = green.service?.stage === "created";
  return isEmpty && hasCode(error, "boot-failed", "unit-failed", "container-failed", "not-sealed");
}

/** Clouds have many ways to say that an account's limit is reached, so any failed create counts, once. */
function maySpareBeInTheWay({ state, seen }: Known, green: Release): boolean {
  const wasCreating = green.stacks.some(({ name, status }) => name === MACHINE && status === "creating");
  const isInTheWay = (release: Release): boolean =>
    release.role === "spare" || (isWastedSpare(release) && release.note === null);
  return wasCreating && !seen.has(NEEDS_ROOM) && state.releases.some(isInTheWay);
}
