import { join } from "node:path";
import { buildReleased, SECOND_RELEASE } from "../compat/released.js";
import { scratchFolder } from "../support/scratch.js";

/** The CLI of the last release, built from git. It closed no door, and put no init into containers. */
export function buildEarlier(): string {
  const folder = scratchFolder();
  buildReleased(folder, SECOND_RELEASE);
  return join(folder, "dist/cutover.js");
}
