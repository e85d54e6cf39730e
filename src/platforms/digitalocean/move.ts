import type { MoveAnswer } from "../../contracts/platform.js";
import { systemClock } from "../../system/clock.js";
import { failedMove, poll } from "../cloud/calls.js";
import type { Action, DigitalOceanApi } from "./api.js";

/** After this the caller goes on watching the holder, under its own deadline. */
const ACTION_WAIT_MS = 15_000;
/** A look at the action that takes longer is not relied on. */
const SLOW_LOOK_MS = 1000;
const BLIND_CHECK_MS = 100;

function endOf(action: Action): MoveAnswer | undefined {
  if (action.status === "completed") return { outcome: "done" };
  if (action.status !== "errored") return undefined;
  return { outcome: "refused", reason: `DigitalOcean's action ${action.id} ended in an error.`, retryAfterMs: 1000 };
}

/** Polls the action. Whenever that is missing, fails or hangs, the holder is polled beside it, and either may answer. */
async function follow(
  api: DigitalOceanApi,
  { ip, dropletId, actionId }: { ip: string; dropletId: string; actionId: string },
  outer: AbortSignal,
): Promise<MoveAnswer | undefined> {
  const over = new AbortController();
  const signal = AbortSignal.any([outer, over.signal]);
  /** From when the action counts as out of sight. */
  let blindAt = Infinity;

  async function lookAtAction(): Promise<MoveAnswer | undefined> {
    blindAt = Math.min(blindAt, systemClock.now() + SLOW_LOOK_MS);
    // An action can be missing at first, or for ever.
    const latest = await api.action(ip, actionId, signal).catch(() => null);
    blindAt = latest ? Infinity : 0;
    return latest ? endOf(latest) : undefined;
  }

  async function lookAtHolder(): Promise<MoveAnswer | undefined> {
    while (systemClock.now() < blindAt) await systemClock.sleep(BLIND_CHECK_MS, signal);
    try {
      const address = await api.reservedIp(ip, signal);
      return address?.droplet?.id === dropletId && !address.locked ? { outcome: "done" } : undefined;
    } catch (error) {
      // The move was accepted, so a failed read says nothing about it.
      const answer = failedMove(error, signal);
      return answer.outcome === "refused" ? { outcome: "unknown", reason: answer.reason } : undefined;
    }
  }

  try {
    return await Promise.race([
      poll(lookAtAction, Infinity, signal),
      poll(lookAtHolder, Infinity, signal),
      systemClock.sleep(ACTION_WAIT_MS, signal).then(() => undefined),
    ]);
  } finally {
    over.abort();
  }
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
  const answer = endOf(action) ?? (await follow(api, { ip, dropletId, actionId: action.id }, signal));
  return answer ?? { outcome: "unknown", reason: `DigitalOcean's action ${action.id} has not finished.` };
}
