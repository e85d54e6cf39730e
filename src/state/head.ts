// Reads and writes the head, the object that says where the journal ends. While a `state move` is filling a store, the
// head also marks that store as not yet usable.
import type { StateConfig } from "../contracts/config.js";
import type { Store } from "../contracts/store.js";
import { assertKnownFormat, FORMAT } from "./record.js";
import { parseObject } from "./write.js";

export const HEAD_KEY = "head.json";

/** The `state move` that is filling this store. */
export interface Arrival {
  /** The move's id. The departure, which is the record that completes the move, has the same id. */
  id: string;
  from: StateConfig;
}

export interface Head {
  /** The number of a recent record. With `arriving`, it is the number that the departure will have. */
  seq: number;
  arriving?: Arrival | undefined;
}

export function encodeHead(head: Head): string {
  return `${JSON.stringify({ format: FORMAT, ...head })}\n`;
}

/** The result's `head` is null if the object is missing or damaged. */
export async function readHead(store: Store): Promise<{ head: Head | null; version: string | null }> {
  const stored = await store.read(HEAD_KEY);
  const head = stored && parseObject(stored.body);
  assertKnownFormat(head, store.location, HEAD_KEY);
  return { head: typeof head?.seq === "number" ? (head as unknown as Head) : null, version: stored?.version ?? null };
}
