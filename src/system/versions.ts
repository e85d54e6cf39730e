import { invalid } from "../contracts/errors.js";

/** Only characters that are safe in a boot script. */
export function isVersion(text: unknown): boolean {
  return typeof text === "string" && /^[A-Za-z0-9][A-Za-z0-9._+:@/-]{0,127}$/.test(text);
}

export function assertVersion(text: unknown): void {
  if (isVersion(text)) return;
  throw invalid(
    "invalid-version",
    `${JSON.stringify(text)} is not a valid version.`,
    "A version is 1 to 128 of A-Z a-z 0-9 . _ + : @ / - and starts with a letter or a digit.",
  );
}
