import type { Operation } from "../../contracts/engine.js";
import { withSignal, type Reader } from "../reader.js";
import type { Session } from "../session.js";

/** What a step works with. Its signal is also aborted by a request to stop, where the step can be cut short. */
export interface StepContext extends Reader {
  readonly session: Session;
}

export function stepContext(session: Session, signal: AbortSignal): StepContext {
  return Object.assign(withSignal(session, signal), { session });
}

export function upOperation({ world, signal }: Reader, timeoutMs?: number | null): Operation {
  return { timeoutMs: timeoutMs ?? world.config.upTimeoutMs, signal };
}

export function destroyOperation({ world, signal }: Reader, timeoutMs?: number | null): Operation {
  return { timeoutMs: timeoutMs ?? world.config.destroyTimeoutMs, signal };
}
