import type { StateConfig } from "./config.js";

export interface Stamp {
  /** The record's number, from 1. */
  seq: number;
  /** The writer's wall clock, as ISO time. */
  at: string;
}

/** What the entries mean. The journal itself only keeps them safe and in order. */
export interface Ledger<Entry, State> {
  fold(state: State | null, entry: Entry, stamp: Stamp): State;
  /** Whether the state after this entry is stored with it, so that readers need not look further back. */
  isCheckpoint(entry: Entry): boolean;
  /** The id and the target of the move that this entry completes, if it does. That store has all later records. */
  departureOf?(entry: Entry): { id: string; to: StateConfig } | null;
  /** Today's form of a state that was stored in `format`, with `entry`. */
  upgradeState(stored: unknown, entry: Entry, format: number): State;
  /** Today's form of an entry that was stored in format 1, after `state`. */
  upgradeEntry(stored: unknown, state: State): Entry;
}

/** The end of the journal, as one process last saw it. */
export interface Position<State> {
  seq: number;
  /** The newest record that carries the whole state. */
  base: number;
  state: State;
}

/** A record that is made, and not yet known to be in the store. */
export interface Draft<State> {
  /** The end of the journal once it is. */
  position: Position<State>;
  /** False if another process wrote a record of that number first. After a failure it can be called again. */
  write(): Promise<boolean>;
}

export interface Journal<Entry, State> {
  /** Null only for an environment that has never been written to. A damaged journal throws, as does one that has moved. */
  read(): Promise<Position<State> | null>;
  entryAt(seq: number): Promise<Entry>;
  draft(after: Position<State> | null, entry: Entry): Draft<State>;
  /** Writes the record that follows `after`. Null if another process wrote it first. */
  append(after: Position<State> | null, entry: Entry): Promise<Position<State> | null>;
}
