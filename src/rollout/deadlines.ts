// Every call to a platform has a deadline, whatever the platform does about its own.
import type { Clock } from "../contracts/clock.js";
import { CutoverError, messageOf } from "../contracts/errors.js";
import type { Platform } from "../contracts/platform.js";
import { after, byDeadline } from "../system/deadline.js";
import { formatDuration } from "../system/durations.js";
import type { Lookup } from "./patience.js";
import type { Reader } from "./reader.js";

/** Longer than the built-in clients take with all their retries and a minute's rate limit. */
const CALL_MS = 3 * 60_000;
const LONG_CALL_MS = 15 * 60_000;

function overdue(what: string, ms: number): CutoverError {
  return new CutoverError("cloud-timeout", `The platform did not answer ${what} within ${formatDuration(ms)}.`, {
    hint: "Check the cloud's status, and run the command again.",
    transient: true,
  });
}

export function withDeadlines(platform: Platform, clock: Clock): Platform {
  const limit = <T>(
    name: keyof Platform,
    ms: number,
    signal: AbortSignal | undefined,
    call: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> =>
    byDeadline(clock, { leftMs: after(clock, ms), overdue: () => overdue(`\`${name}\``, ms), signal }, call);
  /** For a method whose last argument is its signal. */
  const bound =
    <Args extends unknown[], T>(
      name: keyof Platform,
      ms: number,
      method: (...args: [...Args, AbortSignal]) => Promise<T>,
    ): typeof method =>
    (...args) =>
      limit(name, ms, args.at(-1) as AbortSignal, (signal) => method(...(args.slice(0, -1) as Args), signal));

  const { holder, locate, logs, findMachines, findAddress, idleAddresses } = platform;
  const { removeMachine, removeRemains, removeAddress } = platform;
  return {
    ...platform,
    preflight: bound("preflight", CALL_MS, platform.preflight),
    machineInputs: (context) => limit("machineInputs", LONG_CALL_MS, undefined, () => platform.machineInputs(context)),
    // An `up` has the engine's time limit.
    move: platform.movesByUp
      ? platform.move
      : (request, signal) =>
          bound(
            "move",
            CALL_MS,
            platform.move,
          )(request, signal).catch((error: unknown) => {
            signal.throwIfAborted();
            return { outcome: "unknown", reason: messageOf(error) };
          }),
    holder: holder && bound("holder", CALL_MS, holder),
    locate: locate && bound("locate", CALL_MS, locate),
    logs: logs && ((id) => limit("logs", CALL_MS, undefined, () => logs(id))),
    findMachines: findMachines && bound("findMachines", CALL_MS, findMachines),
    findAddress: findAddress && bound("findAddress", CALL_MS, findAddress),
    idleAddresses: idleAddresses && bound("idleAddresses", CALL_MS, idleAddresses),
    removeMachine: removeMachine && bound("removeMachine", LONG_CALL_MS, removeMachine),
    removeRemains: removeRemains && bound("removeRemains", LONG_CALL_MS, removeRemains),
    removeAddress: removeAddress && bound("removeAddress", CALL_MS, removeAddress),
  };
}

const QUESTIONS: Record<Lookup, string> = {
  holder: "who has the address",
  locate: "where a machine is",
  find: "which machines there are",
};

/** A lookup, for no longer than the command has patience for. */
export async function ask<T>(
  { world: { clock }, patience, signal }: Reader,
  lookup: Lookup,
  call: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const leftMs = patience.forLookup(lookup);
  const startedAt = clock.now();
  const late = (): Error => overdue(QUESTIONS[lookup], clock.now() - startedAt);
  if (leftMs && leftMs() <= 0) throw late();
  try {
    const answer = await (leftMs ? byDeadline(clock, { leftMs, overdue: late, signal }, call) : call(signal));
    patience.note(lookup, true);
    return answer;
  } catch (error) {
    signal.throwIfAborted();
    patience.note(lookup, false);
    throw error;
  }
}
