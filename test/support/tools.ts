import { join } from "node:path";
import { installCommand, toolDirectory } from "../../scripts/tools.js";

/** The path of one of a tool's programs. Use it inside `describeWith`. */
export function toolPath(tool: string, program: string): string {
  return join(toolDirectory(tool), program);
}

/** `describe` for a suite that needs a tool from conda-forge. Without the tool it is skipped, or under CI=true fails. */
export function describeWith(tool: string, title: string, body: () => void): void {
  if (toolDirectory(tool)) return describe(title, body);
  const reason = `${title}: ${tool} is missing. The tests install it with: ${installCommand(tool).join(" ")}`;
  if (process.env.CI === "true") {
    test(title, () => {
      throw new Error(reason);
    });
  } else {
    process.stderr.write(`Skipped ${reason}\n`);
    test.skip(reason, () => {});
  }
}
