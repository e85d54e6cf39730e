// What a command can do while it has the lease.
import type { CutoverError } from "../../contracts/errors.js";
import type { AcquireOptions } from "../../contracts/lock.js";
import { PRODUCTION_TROUBLE } from "../health/production.js";
import type { Entry } from "../model/entries.js";
import type { State } from "../model/state.js";
import type { Holds } from "../traffic/hold/holds.js";
import type { Reader, World } from "../world.js";
import { strand } from "./decide/failure.js";
import { Driver } from "./driver.js";
import { drive } from "./loop.js";
import { failRun } from "./perform.js";
import { Session } from "./session.js";
import { startOfRun, type Intent } from "./start.js";
import type { Conclusion } from "./step.js";
import type { Timeline } from "./timeline.js";
import type { Goal } from "./view.js";

export interface Owner extends Reader {
  /** The state to report in a result: what the store has, but with the traffic as this process last saw it. */
  readonly standing: State;
  /** Whether the last `drive` ended by looking at production. */
  readonly hasLookedAtProduction: boolean;
  /** When the address was first seen to answer as each release. */
  readonly firstServedAt: ReadonlyMap<string, number>;
  readonly record: (entry: Entry) => Promise<void>;
  /** Runs the loop until the goal is reached. */
  readonly drive: (goal: Goal) => Promise<Conclusion>;
  /** Records the start of a run, and drives it to its end or its first pause. */
  readonly startRun: (intent: Intent) => Promise<Conclusion>;
  /** Fails the open run, so that the next `drive` unwinds it. */
  readonly failRun: (error: CutoverError) => Promise<void>;
  /** Gives up going back, so that the next `drive` ends the open run where it stands. */
  readonly strandRun: (reason: string) => Promise<void>;
  readonly show: Timeline["show"];
  readonly leaseLeftMs: () => number;
  /** Replaces the markers in text from the journal with the output that they stand for, if this command has it. */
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
        return stateToReport(session);
      },
      get hasLookedAtProduction() {
        return driver.seen.has(PRODUCTION_TROUBLE);
      },
      firstServedAt: driver.monitor.firstServedAt,
      record: driver.record,
      drive: (goal) => drive(driver, goal),
      async startRun(intent) {
        await driver.record(startOfRun(world, session.state, intent, world.clock.randomId(6)));
        return drive(driver, "run");
      },
      failRun: (error) => failRun(driver, error),
      strandRun: (reason) => driver.record(strand({ state: session.state, config: world.config }, reason)),
      show: driver.timeline.show,
      leaseLeftMs: () => session.lease.leftMs(),
      inFull: (text) => driver.diagnostics.inFull(text),
    });
  });
}

function stateToReport({ stored, state }: Session): State {
  return { ...stored, traffic: state.traffic };
}
