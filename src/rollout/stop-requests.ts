// Listens for another process's request to stop the open run.
import type { StopRequest } from "../contracts/lock.js";
import { isDoneWithin, persistently } from "../system/deadline.js";
import type { Decision, Phase } from "./decision/step.js";
import { greenOnTrial } from "./model/queries.js";
import type { Session } from "./session.js";

const POLL_MS = 500;

/** A step, or reading the router before one. */
type Work = Decision | { kind: "look"; phase: Phase };

/** Whether the request is worth cutting the step short for. Going back never is. */
function cutsShort(step: Work, request: StopRequest): boolean {
  // Killing an `up` of something that outlives the run costs a repair, which only a rollback's hurry justifies.
  const isLasting = step.kind === "address" || (step.kind === "create" && step.layer.scope === "shared");
  if (request.command === "rollback") return step.phase === "forward" || step.phase === "clean-up";
  return step.phase === "forward" && !isLasting;
}

/** A request that the journal does not have yet. */
async function readRequest({ world, state }: Session): Promise<StopRequest | null> {
  if (!state.run || state.run.command === "destroy") return null;
  const request = await world.mailbox.read(state.run.id);
  const known = state.run.stop?.command;
  return known === request?.command || known === "rollback" || known === "destroy" ? null : request;
}

/**
 * Before each step. With green on trial this waits for a store that is down, since the record that proves green cannot
 * be taken back while it is on its way. The way back does not wait. Any other step's own record will meet the fault.
 */
export async function newStopRequest(session: Session, signal: AbortSignal): Promise<StopRequest | null> {
  const { world, state, patience } = session;
  if (patience.isHurried && state.run?.failure) return null;
  const patienceMs = greenOnTrial(state) ? world.config.switchDeadlineMs : 0;
  const reading = persistently(world.clock, patienceMs, signal, () => readRequest(session)).catch(() => null);
  return (await isDoneWithin(world.clock, patience.upTo(Infinity), reading, signal)) ? reading : null;
}

/** Does the work with a signal that a request to stop aborts, as does the session's alarm. Undefined if it was stopped. */
export async function stoppable<T>(
  session: Session,
  work: Work,
  body: (signal: AbortSignal) => Promise<T>,
): Promise<T | undefined> {
  const stop = new AbortController();
  const ended = new AbortController();
  const watch = async (): Promise<void> => {
    while (!stop.signal.aborted) {
      await session.world.clock.sleep(POLL_MS, ended.signal);
      const request = await readRequest(session).catch(() => null);
      if (request && !ended.signal.aborted && cutsShort(work, request)) stop.abort(request);
    }
  };
  watch().catch(() => undefined);
  try {
    return await body(AbortSignal.any([session.signal, session.alarm, stop.signal]));
  } catch (error) {
    if (!stop.signal.aborted) throw error;
    await session.record({ type: "stop-requested", request: stop.signal.reason as StopRequest });
    return undefined;
  } finally {
    ended.abort("the step has ended");
  }
}
