// Listens for another process's request to stop the open run.
import type { StopRequest } from "../../contracts/lock.js";
import { isDoneWithin, persistently } from "../../system/deadline.js";
import { unprovenGreen } from "../model/queries.js";
import type { Reader } from "../world.js";
import type { Driver } from "./driver.js";
import { waitUpTo } from "./limits.js";

const POLL_MS = 500;

/**
 * Reads the mailbox. Null unless it has a request that is not journalled yet, and no rollback or destroy has stopped
 * the run already.
 */
async function readRequest({ world, state }: Pick<Reader, "world" | "state">): Promise<StopRequest | null> {
  if (!state.run || state.run.command === "destroy") return null;
  const request = await world.mailbox.read(state.run.id);
  const known = state.run.stop?.command;
  return known === request?.command || known === "rollback" || known === "destroy" ? null : request;
}

/**
 * The loop calls this before each action. While green is unproven it waits for a store that is down, because the record
 * that proves green cannot be taken back once it is on its way. On the way back it does not wait.
 */
export async function newStopRequest(reader: Reader): Promise<StopRequest | null> {
  const { world, state, limits, signal } = reader;
  if (limits.hurry && state.run?.failure) return null;
  const retryMs = unprovenGreen(state) ? world.config.switchDeadlineMs : 0;
  const reading = persistently(world.clock, retryMs, signal, () => readRequest(reader)).catch(() => null);
  return (await isDoneWithin(world.clock, waitUpTo(reader, Infinity), reading, signal)) ? reading : null;
}

/**
 * Runs `body` with a signal that is aborted by a request to stop, or by the monitor's alarm. If a request stopped it,
 * the request is journalled and the result is undefined.
 */
export async function stoppable<T>(
  driver: Driver,
  isCutShortBy: (request: StopRequest) => boolean,
  body: (signal: AbortSignal) => Promise<T>,
): Promise<T | undefined> {
  const { world, session, monitor } = driver;
  const stop = new AbortController();
  const ended = new AbortController();
  const listen = async (): Promise<void> => {
    while (!stop.signal.aborted) {
      await world.clock.sleep(POLL_MS, ended.signal);
      const request = await readRequest({ world, state: session.state }).catch(() => null);
      if (request && !ended.signal.aborted && isCutShortBy(request)) stop.abort(request);
    }
  };
  listen().catch(() => undefined);
  try {
    return await body(AbortSignal.any([session.signal, monitor.alarm, stop.signal]));
  } catch (error) {
    if (!stop.signal.aborted) throw error;
    await driver.record({ type: "stop-requested", request: stop.signal.reason as StopRequest });
    return undefined;
  } finally {
    ended.abort("the step has ended");
  }
}
