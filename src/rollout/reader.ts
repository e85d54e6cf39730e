// What it takes to look at an environment, with or without its lease.
import type { StackOutputs } from "../contracts/engine.js";
import type { State } from "./model/state.js";
import type { Patience } from "./patience.js";
import type { World } from "./world.js";

/** Enough to read: a session is one, and so is a command that takes no lock. */
export interface Reader {
  readonly world: World;
  readonly state: State;
  readonly signal: AbortSignal;
  readonly patience: Patience;
  /** Stacks' outputs and what was unsealed, which may hold secrets and so live only in memory. */
  readonly outputs: Map<string, StackOutputs>;
  readonly unsealed: Map<string, unknown>;
}

/** The same reader, with another signal. */
export function withSignal(reader: Reader, signal: AbortSignal): Reader {
  const { world, patience, outputs, unsealed } = reader;
  return {
    ...{ world, patience, outputs, unsealed, signal },
    get state() {
      return reader.state;
    },
  };
}
