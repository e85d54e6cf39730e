// What the built-in release programs share.
import type { CountInput } from "../src/platforms/common.js";

/** Calls `make` for each machine. `suffix` tells their names apart, and is empty where there is only one. */
export function eachMachine<T>({ count = 1 }: CountInput, make: (suffix: string, index: number) => T): T[] {
  return Array.from({ length: count }, (_, index) => make(count > 1 ? `-${index + 1}` : "", index));
}
