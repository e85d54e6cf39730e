// All that the decision may look at: what the journal says was meant, and what this process has seen for itself.
import type { EnvironmentConfig } from "../../contracts/config.js";
import type { CutoverError } from "../../contracts/errors.js";
import type { Router } from "../../contracts/platform.js";
import type { Run, State } from "../model/state.js";

export type Holder =
  /** `machineId` is unset where the holder cannot be read, and the journal stands in for it. */
  | { kind: "release"; id: string; machineId?: string }
  | { kind: "nobody" }
  | { kind: "stranger"; machineId: string }
  | { kind: "unknown"; error: CutoverError };

/**
 * What this process has done or seen. Facts are not journalled, which is why an interrupted check or watch starts again.
 * A number is the state's `moves`: the fact lapses when the address moves.
 */
export type Fact =
  | "preflight passed"
  | `repair failed ${number}`
  | "address attempt looked into"
  | `${"sealed" | "seen running" | "partly checked"} ${string}`
  | `swept ${"before" | "after"}`
  | `${"same" | "differs"} ${string}`
  | `${"can return to" | "checked" | "just passed" | "confirmed" | "told apart" | "watched"} ${string} ${number}`
  | `sent in switch ${number}${"" | " beside a pin"}`
  | `${"another machine for" | "hook overdue in" | "sent again in"} switch ${number}`
  | `postponed ${string}`;

/** Moments on the monotonic clock that waits are counted from. */
export type Moment = `${"sent to" | "lost address"} ${string}` | `switch ${number}`;

export interface Seen {
  /** Monotonic, and taken just before `holder` was read. */
  now: number;
  wallTime: number;
  /** When this process got the lease. No earlier owner can have begun a step since. */
  leasedAt: number;
  holder: Holder;
  facts: ReadonlySet<Fact>;
  moments: ReadonlyMap<Moment, number>;
  /** For each condemned release that has been looked into, the machines that destroying it would delete. */
  doomed: ReadonlyMap<string, string[]>;
  /** Ids are made outside, so that the decision stays pure. */
  random: string;
  /** The hash of the address program's call, as the config has it today. */
  addressCall: string;
}

export type Goal =
  /** Take the open run to its end, and clean up. */
  | "run"
  /** The same, but leave the clean-up to the command that is waiting. */
  | "settle"
  /** Only clean up, leaving any open run as it is. */
  | "tidy"
  /** Also remove kept failures and an expired standby. */
  | "prune";

export interface View {
  state: State;
  seen: Seen;
  goal: Goal;
  config: EnvironmentConfig;
  router: Pick<Router, "readLagMs" | "lateMoveMs" | "routesByUp" | "read">;
}

/** Only a new move can settle where the address is. */
export function isInTheDark({ state, router }: View): boolean {
  return state.isHolderInDoubt && !router.read;
}

/** The open run, unless the goal is to leave it be. */
export function runInHand(state: State, goal: Goal): Run | null {
  return goal === "run" || goal === "settle" ? state.run : null;
}
