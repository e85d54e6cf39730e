// Listens for another process's request to stop the open run.
import type { StopRequest } from "../contracts/lock.js";
import type { Step } from "./decision/step.js";
import type { Session } from "./session.js";

const POLL_MS = 500;

/** Whether the request is worth cutting the step short for. Going back never is. */
function cutsShort(step: Step, request: StopRequest): boolean {
  // Killing an `up` of something that outlives the run costs a repair, which only a rollback's hurry justifies.
  const isLasting = step.kind === "address" || (step.kind === "create" && step.layer.scope === "shared");
  if (request.command === "rollback") return step.phase === "forward" || step.phase === "clean-up";
  return step.phase === "forward" && !isLasting;
}

/** A request that the journal does not have yet. A store that fails here will fail the next record too. */
export async function newStopRequest({ world, state }: Session): Promise<StopRequest | null> {
  if (!state.run || state.run.command === "destroy") return null;
  const request = await world.mailbox.read(state.run.id).catch(() => null);
  const known = state.run.stop?.command;
  return known === request?.command || known === "rollback" || known === "destroy" ? null : request;
}

/** Runs a step with a signal that a request to stop aborts. */
export async function withStopWatch(
  session: Session,
  step: Step,
  body: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const stop = new AbortController();
  const ended = new AbortController();
  const watch = async (): Promise<void> => {
    while (!stop.signal.aborted) {
      await session.world.clock.sleep(POLL_MS, ended.signal);
      const request = await newStopRequest(session);
      if (request && cutsShort(step, request)) stop.abort(request);
    }
  };
  watch().catch(() => undefined);
  try {
    await body(AbortSignal.any([session.signal, stop.signal]));
  } catch (error) {
    if (!stop.signal.aborted) throw error;
    await session.record({ type: "stop-requested", request: stop.signal.reason as StopRequest });
  } finally {
    ended.abort("the step has ended");
  }
}
