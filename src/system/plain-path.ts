import { posix } from "node:path";

/**
 * Normalises a path in a container. The result is absolute, with no "." or "..", no doubled slash and no slash at its
 * end.
 */
export function plainPath(path: string): string {
  return posix.resolve("/", path);
}
