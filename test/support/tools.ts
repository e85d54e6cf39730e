import { join } from "node:path";
import { installCommand, toolDirectory } from "../../scripts/tools.js";

/** The path of one of a tool's programs. Use it inside `describeWith`. */
export function toolPath(tool: string, program: string): string {
  return join(toolDirectory(tool), program);
}

/** Without the tool the suite is skipped, or under CI=true fails. */
function describeMissing(title: string, reason: string): void {
  if (process.env.CI === "true") {
    test(title, () => {
      throw new Error(`${title}: ${reason}`);
    });
  } else {
    process.stderr.write(`Skipped ${title}: ${reason}\n`);
    test.skip(`${title}: ${reason}`, () => {});
  }
}

/** `describe` for a suite that needs a tool from conda-forge. */
export function describeWith(tool: string, title: string, body: () => void): void {
  if (toolDirectory(tool)) describe(title, body);
  else describeMissing(title, `${tool} is missing. The tests install it with: ${installCommand(tool).join(" ")}`);
}

export function describeWithHaproxy(title: string, body: () => void): void {
  if (process.env.TEST_HAS_HAPROXY === "true") describe(title, body);
  else describeMissing(title, "HAProxy is missing. Install it with your system's package manager.");
}
