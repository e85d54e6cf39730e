// The facts that this process has seen for itself. They are not journalled, which is why an interrupted check or watch
// starts again.
import { undecidedRun } from "../model/queries.js";
import { isSameSplit } from "../model/split.js";
import type { State } from "../model/state.js";

/** An event after which a fact may no longer hold. */
export type Expiry =
  | "new-run"
  /** The run has got its outcome. */
  | "run-decided"
  | "traffic-moved"
  /** Another switch has begun, or this one goes on to its next share. */
  | "new-switch"
  | "move-tried"
  /** Another step has begun, so time has passed. */
  | "next-step"
  /** The lease ran out for a while, or the monitor saw green fail between two steps. */
  | "doubt";

/** One kind of thing that the decision can know, such as that a release has passed its checks. */
export interface Fact<Value = true> {
  readonly until: readonly Expiry[];
  /** This field is never set. It only carries the value's type. */
  readonly value?: Value;
}

/** Declares a fact that holds until any of these events. With no events, it holds until the command ends. */
export function fact<Value = true>(...until: Expiry[]): Fact<Value> {
  return { until };
}

/** Sets or clears a fact. `about` says what the fact applies to, and is usually a release's id. */
export interface Note {
  kind: "note";
  fact: Fact<unknown>;
  about: string;
  value: unknown;
}

export function remember(known: Fact, about = ""): Note {
  return { kind: "note", fact: known, about, value: true };
}

export function rememberAs<Value>(known: Fact<Value>, value: NoInfer<Value>, about = ""): Note {
  return { kind: "note", fact: known, about, value };
}

export function forget(known: Fact<unknown>, about = ""): Note {
  return { kind: "note", fact: known, about, value: undefined };
}

export class Seen {
  /**
   * When the traffic was last seen to move, on the monotonic clock. For a move that an earlier owner saw, it is when
   * this process got the lease.
   */
  trafficMovedAt: number;
  /** When each release was seen to lose its traffic. */
  readonly lostTrafficAt = new Map<string, number>();
  private readonly facts = new Map<Fact<unknown>, Map<string, unknown>>();

  constructor(state: State, now: number) {
    this.trafficMovedAt = state.traffic.epoch === 0 ? -Infinity : now;
  }

  get<Value>(known: Fact<Value>, about = ""): Value | undefined {
    return this.facts.get(known)?.get(about) as Value | undefined;
  }

  has(known: Fact<unknown>, about = ""): boolean {
    return this.get(known, about) !== undefined;
  }

  take(note: Note): void {
    const values = this.facts.get(note.fact) ?? new Map<string, unknown>();
    this.facts.set(note.fact, values.set(note.about, note.value));
  }

  expire(event: Expiry): void {
    for (const known of this.facts.keys()) if (known.until.includes(event)) this.facts.delete(known);
  }

  /** Is called after each record, with the states before and after it. Drops the facts that the record has outdated. */
  follow(before: State, state: State, now: number): void {
    const [then, traffic] = [before.traffic, state.traffic];
    for (const id of Object.keys(then.seen)) if (!(id in traffic.seen)) this.lostTrafficAt.set(id, now);
    if (then.epoch !== traffic.epoch) {
      this.trafficMovedAt = now;
      this.expire("traffic-moved");
    }
    if (undecidedRun(before) && !undecidedRun(state)) this.expire("run-decided");
    if (before.switch?.id !== state.switch?.id || !isSameSplit(then.wanted, traffic.wanted)) this.expire("new-switch");
  }
}
