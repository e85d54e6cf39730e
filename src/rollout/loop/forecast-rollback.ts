// For `cutover rollback --dry-run`: says where a rollback would go, and how.
import type { StopRequest } from "../../contracts/lock.js";
import type { RollbackResult } from "../../contracts/results.js";
import { describeTarget, findTarget } from "../health/rollback-target.js";
import { undecidedRun, withRole } from "../model/queries.js";
import type { RollbackRequest } from "../model/rollback.js";
import type { State } from "../model/state.js";
import { openingFor, remainingRequest } from "./decide/rollback.js";
import { Forecast } from "./forecast.js";
import type { Invocation } from "./invocation.js";

/** Makes the same decisions as `rollback`, but only forecasts the stopping of the open run. */
export async function forecastRollback(
  invocation: Invocation,
  state: State,
  request: RollbackRequest,
  stop: Omit<StopRequest, "by">,
): Promise<RollbackResult["rollback"]> {
  const { world, signal } = invocation;
  const onLive = (method: "abort" | "none"): RollbackResult["rollback"] => ({
    version: withRole(state, "live")?.version ?? null,
    method,
  });
  const reader = invocation.reader(state, { isBrief: true });
  const opening = openingFor(state, request);
  if (opening.kind === "not-in-play") return onLive("none");
  if (opening.kind === "restart") return describeTarget(reader, opening.target, request);
  if (opening.kind === "resume" && opening.run.phase !== "clean-up" && opening.run.target) {
    const standby = withRole(state, "standby");
    const target = { past: opening.run.target, standby: standby?.id === opening.run.green ? standby : null };
    return describeTarget(reader, target, request);
  }
  const forecast = new Forecast(reader, state.traffic.seen, "");
  if (opening.kind === "stop") {
    const wasAbandoned = !(await world.lock.glance(signal))?.isBeating;
    forecast.record({ type: "stop-requested", request: { ...stop, by: world.actor }, wasAbandoned });
    await forecast.drive("settle");
  }
  const remaining = remainingRequest(forecast.state, request, opening.kind === "stop" ? [state] : []);
  if (!remaining) return onLive(undecidedRun(state) ? "abort" : "none");
  const target = await findTarget({ ...reader, state: forecast.state }, remaining);
  return target ? describeTarget(reader, target, request) : onLive("none");
}
