// The interface of the journal: the numbered records from which an environment's state is worked out.
import type { StateConfig } from "./config.js";

export interface Stamp {
  /** The record's number, from 1. */
  seq: number;
  /** When the record was written, by the writer's wall clock, in ISO format. */
  at: string;
}

/** Tells the journal what its entries mean. The journal itself only keeps them safe and in order. */
export interface Ledger<Entry, State> {
  fold(state: State | null, entry: Entry, stamp: Stamp): State;
  /** Whether to store the whole state with this entry, so that readers need not look at earlier records. */
  isCheckpoint(entry: Entry): boolean;
  /**
   * If this entry is a departure, which completes a `state move`, returns the move's id and the new store. All later
   * records are in that store.
   */
  departureOf?(entry: Entry): { id: string; to: StateConfig } | null;
  /** Converts a state to the current format. It was stored in `format`, in the same record as `entry`. */
  upgradeState(stored: unknown, entry: Entry, format: number): State;
  /** Converts an entry from `format` to the current format. `state` is the state just before that entry. */
  upgradeEntry(stored: unknown, state: State, format: number): Entry;
}

/** The end of the journal, as one process last saw it. */
export interface Position<State> {
  seq: number;
  /** The number of the newest record that carries the whole state. */
  base: number;
  state: State;
}

/** A record that has been prepared, and is not yet known to be in the store. */
export interface Draft<State> {
  /** Where the journal will end once the record is written. */
  position: Position<State>;
  /**
   * Writes the record. Returns false if another process wrote a record with that number first. If it throws, it can be
   * called again.
   */
  write(): Promise<boolean>;
}

export interface Journal<Entry, State> {
  /**
   * Returns null only if the environment has never been written to. Throws if the journal is damaged, or has moved to
   * another store.
   */
  read(): Promise<Position<State> | null>;
  entryAt(seq: number): Promise<Entry>;
  draft(after: Position<State> | null, entry: Entry): Draft<State>;
  /** Writes the record that follows `after`. Returns null if another process wrote a record with that number first. */
  append(after: Position<State> | null, entry: Entry): Promise<Position<State> | null>;
}
