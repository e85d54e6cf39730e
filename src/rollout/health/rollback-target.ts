// Finds the release that a rollback goes back to, where that depends on how the releases answer now.
import type { RollbackResult } from "../../contracts/results.js";
import { chooseTarget, isSameAsLive, remainingRequest } from "../loop/decide/rollback.js";
import { ownInputsOf } from "../machines/inputs.js";
import { label, nameOf, withRole } from "../model/queries.js";
import { isInPlay, type RollbackRequest, type Target } from "../model/rollback.js";
import type { State } from "../model/state.js";
import { withLimits, type Reader } from "../world.js";
import { workerTrouble } from "./inspection.js";
import { probeStandby } from "./probe-machines.js";
import { outageOf } from "./production.js";

/**
 * Whether the last deploy failed and left a healthy release live. A pipeline may run `cutover rollback` after any
 * failed deploy, and that must not move production off the healthy release.
 */
async function hasFailedDeployUndoneItself(reader: Reader, request: RollbackRequest): Promise<boolean> {
  const failedVersion = reader.state.lastRun?.failedVersion;
  const live = withRole(reader.state, "live");
  if (!live || !failedVersion || (request.version ?? request.from) !== undefined) return false;
  if ((await outageOf(reader, live)) ?? (await workerTrouble(reader, live))) return false;
  const message = `The last deploy, of ${failedVersion}, failed and left ${label(live)} live, which passes its checks. To go further back, run \`cutover rollback <version>\` or \`cutover rollback --from ${nameOf(live)}\`.`;
  reader.world.emit({ type: "warning", message });
  return true;
}

/**
 * Null if there is nothing to do. A standby that is a copy of the live release is chosen only if it can serve, since
 * rebuilding it would bring back what is live already.
 */
export async function findTarget(reader: Reader, request: RollbackRequest): Promise<Target | null> {
  const { state } = reader;
  if (!isInPlay(state, request) || (await hasFailedDeployUndoneItself(reader, request))) return null;
  const target = chooseTarget(state, request);
  if (!target?.standby || request.version !== undefined || !isSameAsLive(state, target.past, request)) return target;
  return (await probeStandby(reader, target.standby, false)).canServe
    ? target
    : chooseTarget(state, { ...request, withoutStandby: true });
}

/** Says how a rollback would go back, for a dry run. */
export async function describeTarget(
  reader: Reader,
  { past, standby }: Target,
  request: RollbackRequest,
): Promise<RollbackResult["rollback"]> {
  const verdict = standby && (await probeStandby(reader, standby, false));
  if (verdict?.canServe) return { version: past.version, method: "standby" };
  if (verdict)
    reader.world.emit({ type: "warning", message: `The standby ${label(past)} cannot serve: ${verdict.reason}.` });
  const own = request.currentConfig || past.version === null ? null : await ownInputsOf(reader, past);
  return { version: past.version, method: "rebuild", inputs: own ? "own" : "current" };
}

/**
 * Where a rollback goes once no run is open. It is "restored" if stopping the runs in `stopped` has already done what
 * was asked, and "unchanged" if there was nothing to do.
 */
export async function chooseRollback(
  reader: Reader,
  request: RollbackRequest,
  stopped: State[],
): Promise<Target | "restored" | "unchanged"> {
  const remaining = remainingRequest(reader.state, request, stopped);
  if (!remaining) return "restored";
  return (await findTarget(withLimits(reader, { isBrief: true }), remaining)) ?? "unchanged";
}
