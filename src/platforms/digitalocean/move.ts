import type { MoveAnswer } from "../../contracts/platform.js";
import { failedMove, poll } from "../cloud/calls.js";
import type { Action, DigitalOceanApi } from "./api.js";

/** After this the caller goes on watching the holder, under its own deadline. */
const ACTION_WAIT_MS = 15_000;

function endOf(action: Action): MoveAnswer | undefined {
  if (action.status === "completed") return { outcome: "done" };
  if (action.status !== "errored") return undefined;
  return { outcome: "refused", reason: `DigitalOcean's action ${action.id} ended in an error.`, retryAfterMs: 1000 };
}

/** Sends one assignment, and follows its action for a while. */
export async function moveReservedIp(
  api: DigitalOceanApi,
  ip: string,
  dropletId: string,
  signal: AbortSignal,
): Promise<MoveAnswer> {
  let action: Action | null;
  try {
    action = await api.assign(ip, dropletId, signal);
  } catch (error) {
    return failedMove(error, signal);
  }
  if (!action) {
    const reason = `DigitalOcean found no reserved IP ${ip} or no droplet ${dropletId} that this token's reserved_ip:update scope reaches.`;
    return { outcome: "refused", reason, retryAfterMs: null };
  }
  const { id } = action;

  async function look(): Promise<MoveAnswer | undefined> {
    try {
      const latest = await api.action(ip, id, signal);
      if (latest) return endOf(latest);
      // An action can be missing at first, or for ever.
      const address = await api.reservedIp(ip, signal);
      return address?.droplet?.id === dropletId && !address.locked ? { outcome: "done" } : undefined;
    } catch (error) {
      // The move was accepted, so a failed read says nothing about it.
      const answer = failedMove(error, signal);
      return answer.outcome === "refused" ? { outcome: "unknown", reason: answer.reason } : undefined;
    }
  }

  const answer = endOf(action) ?? (await poll(look, ACTION_WAIT_MS, signal));
  return answer ?? { outcome: "unknown", reason: `DigitalOcean's action ${id} has not finished.` };
}
