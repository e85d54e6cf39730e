import type { Clock } from "../contracts/clock.js";
import { hasCode } from "../contracts/errors.js";
import type { Store, WriteOptions } from "../contracts/store.js";
import { parseJson } from "../system/attempts.js";

const TRIES = 3;
const RETRY_MS = 200;

export interface Write extends WriteOptions {
  key: string;
  /** The version to replace, or null to create. */
  replacing: string | null;
  /** Must contain a nonce, so that no other writer's body can equal it. */
  body: string;
}

export function isBusy(error: unknown): boolean {
  return hasCode(error, "store-busy");
}

export function writeOnce(store: Store, { key, replacing, body, ...options }: Write): Promise<string | null> {
  return replacing === null ? store.create(key, body, options) : store.swap(key, replacing, body, options);
}

/**
 * Makes a conditional write, and finds out for certain how it ended. Returns the new version, or null if another writer
 * won. A lost reply looks like an error, or like a conflict with the client's own retry, so both are settled by reading
 * the key back.
 */
export async function writeSurely(store: Store, clock: Clock, write: Write): Promise<string | null> {
  const { key, body, isOptional } = write;
  for (let tries = 1; ; tries++) {
    try {
      const version = await writeOnce(store, write);
      if (version !== null) return version;
      const stored = await store.read(key);
      return stored?.body === body ? stored.version : null;
    } catch (error) {
      if (tries === TRIES || (isOptional && isBusy(error))) throw error;
      await clock.sleep(RETRY_MS);
    }
  }
}

/** Null for text that is not a JSON object. */
export function parseObject(body: string): Record<string, unknown> | null {
  const value = parseJson(body);
  return typeof value === "object" ? (value as Record<string, unknown> | null) : null;
}
