// What a command can do while it has the lease.
import type { CutoverError } from "../../contracts/errors.js";
import type { AcquireOptions } from "../../contracts/lock.js";
import { PRODUCTION_TROUBLE } from "../health/production.js";
import type { Entry } from "../model/entries.js";
import type { State } from "../model/state.js";
import type { Holds } from "../traffic/hold/holds.js";
import type { Reader, World } from "../world.js";
import { Driver } from "./driver.js";
import { drive } from "./loop.js";
import { failRun } from "./perform.js";
import { Session } from "./session.js";
import type { Conclusion } from "./step.js";
import type { Timeline } from "./timeline.js";
import type { Goal } from "./view.js";

export interface Owner extends Reader {
  /** For a result: what the store has, and where the traffic was last seen. */
  readonly standing: State;
  /** Whether the last `drive` ended by looking at production. */
  readonly hasLookedAtProduction: boolean;
  readonly record: (entry: Entry) => Promise<void>;
  /** Runs the loop until the goal is reached. */
  readonly drive: (goal: Goal) => Promise<Conclusion>;
  /** Has the open run unwind at the next `drive`. */
  readonly failRun: (error: CutoverError) => Promise<void>;
  readonly show: Timeline["show"];
  readonly leaseLeftMs: () => number;
  /** Text from the journal, with what it quotes if this command has that. */
  readonly inFull: (text: string) => string;
}

export function withLease<T>(
  world: World,
  holds: Holds,
  options: AcquireOptions,
  body: (owner: Owner) => Promise<T>,
): Promise<T> {
  return Session.run(world, options, (session) => {
    const driver = new Driver(world, session, holds);
    return body({
      ...driver.reader(session.signal),
      get state() {
        return session.state;
      },
      get signal() {
        return session.signal;
      },
      get limits() {
        return driver.limits;
      },
      get standing() {
        return standingOf(session);
      },
      get hasLookedAtProduction() {
        return driver.seen.has(PRODUCTION_TROUBLE);
      },
      record: driver.record,
      drive: (goal) => drive(driver, goal),
      failRun: (error) => failRun(driver, error),
      show: driver.timeline.show,
      leaseLeftMs: () => session.lease.leftMs(),
      inFull: (text) => driver.diagnostics.inFull(text),
    });
  });
}

function standingOf({ stored, state }: Session): State {
  return { ...stored, traffic: state.traffic };
}
