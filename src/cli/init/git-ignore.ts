// Keeps the .env beside a config out of git.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { ifPossible } from "../../system/attempts.js";

/** What to add to the end of a .gitignore. Empty if it ignores .env already. */
export function missingRule(gitignore: string): string {
  const text = ifPossible(() => readFileSync(gitignore, "utf8")) ?? "";
  // The last rule that matches is the one that counts.
  const rule = text.match(/^\uFEFF?!?(\/|\*\*\/)?\*?\.env\*? *$/gm)?.at(-1);
  if (rule !== undefined && !rule.includes("!")) return "";
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  return `${text === "" || text.endsWith("\n") ? "" : newline}.env${newline}`;
}

/** No rule helps a file that git has already. */
export function isEnvFileTracked(directory: string): boolean {
  const { stdout } = spawnSync("git", ["ls-files", "--", ".env"], { cwd: directory, encoding: "utf8", timeout: 5000 });
  return stdout === ".env\n";
}
