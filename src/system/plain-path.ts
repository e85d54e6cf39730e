import { posix } from "node:path";

/** A path in a container, made absolute, with no dots, no doubled slash and no slash at its end. */
export function plainPath(path: string): string {
  return posix.resolve("/", path);
}
