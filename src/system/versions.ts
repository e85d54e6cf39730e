// The rules for a release's version, and for shortening one.
import { invalid } from "../contracts/errors.js";

/** A version may contain only characters that are safe in a boot script. */
export function isVersion(text: unknown): boolean {
  return typeof text === "string" && /^[A-Za-z0-9][A-Za-z0-9._+:@/-]{0,127}$/.test(text);
}

const SHORTEST_PREFIX = 7;

/** Whether `text` is a shortened `version`, as Git shortens a commit's id. */
export function isShortFor(text: string, version: string | null): boolean {
  return text.length >= SHORTEST_PREFIX && version !== null && version !== text && version.startsWith(text);
}

/** Shortens a version for display. If it ends in a full commit id, that id is cut to 12 characters. */
export function shortVersion(version: string): string {
  return version.replace(/(?<![0-9a-f])([0-9a-f]{12})[0-9a-f]{28,}$/, "$1");
}

export function assertVersion(text: unknown): void {
  if (isVersion(text)) return;
  throw invalid(
    "invalid-version",
    `${JSON.stringify(text)} is not a valid version.`,
    "A version is 1 to 128 of A-Z a-z 0-9 . _ + : @ / - and starts with a letter or a digit.",
  );
}
