// Turns an expected failure, such as a missing file or text that is not JSON, into a value.
import { codeOf } from "../contracts/errors.js";
import type { Json } from "../contracts/json.js";

/** Returns undefined if `work` throws. */
export function ifPossible<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** Returns undefined if the text is not JSON. */
export function parseJson(text: string): Json | undefined {
  return ifPossible(() => JSON.parse(text) as Json);
}

/** Resolves to `fallback` if the operation fails with that system error code, such as "ENOENT". */
export async function unless<T, F>(code: string, fallback: F, operation: Promise<T>): Promise<T | F> {
  try {
    return await operation;
  } catch (error) {
    if (codeOf(error) === code) return fallback;
    throw error;
  }
}
