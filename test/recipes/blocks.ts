import { executablePath } from "../../src/system/paths.js";
import { read } from "../docs/pages.js";
import { putOnPath } from "../support/plugins/shim.js";
import type { Project } from "../support/project.js";

/** The text of a page's fenced blocks whose language matches the pattern. */
export function blocksOf(page: string, language: string): string[] {
  return Array.from(
    read(page).matchAll(new RegExp(`^\`\`\`(?:${language})\n([^]*?)^\`\`\``, "gm")),
    ([, text]) => text,
  );
}

/** A function that runs shell text with `cutover` on PATH. A line that fails, fails the test. */
export function shellIn(project: Project) {
  putOnPath(project, "cutover", `exec "${process.execPath}" "${executablePath("cutover")}" "$@"`);
  return async (script: string, env = {}): Promise<string> => {
    const { code, stdout, stderr } = await project.spawn(["sh", "-ec", script], { env }).finished;
    if (code !== 0) throw new Error(`${script}\nexited ${code}:\n${stderr}${stdout}`);
    return stdout + stderr;
  };
}
