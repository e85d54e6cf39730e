// The head says where the journal ends. While a store is being filled by a move, it says so instead, and keeps it closed.
import type { StateConfig } from "../contracts/config.js";
import type { Store } from "../contracts/store.js";
import { assertKnownFormat, FORMAT } from "./record.js";
import { parseObject } from "./write.js";

export const HEAD_KEY = "head.json";

export interface Arrival {
  /** The move's id, which its departure has too. */
  id: string;
  from: StateConfig;
}

export interface Head {
  /** With `arriving`, the number that the departure will have. */
  seq: number;
  arriving?: Arrival | undefined;
}

export function encodeHead(head: Head): string {
  return `${JSON.stringify({ format: FORMAT, ...head })}\n`;
}

/** `head` is null if it is missing or damaged. */
export async function readHead(store: Store): Promise<{ head: Head | null; version: string | null }> {
  const stored = await store.read(HEAD_KEY);
  const head = stored && parseObject(stored.body);
  assertKnownFormat(head, store.location, HEAD_KEY);
  return { head: typeof head?.seq === "number" ? (head as unknown as Head) : null, version: stored?.version ?? null };
}
