// Keeps the secrets beside a config out of git, and out of the app's image.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ifPossible } from "../../system/attempts.js";
import { execa } from "../../system/execa.js";

/** Each rule to add, with a pattern that finds the existing rules about the same file. */
type Rules = Record<string, RegExp>;

const ENV_FILE: Rules = { ".env": /^\uFEFF?!?(\/|\*\*\/)?\*?\.env\*? *$/gm };
/** The store has the key to its secrets, so it must stay out of images. It has a .gitignore of its own. */
const STORE: Rules = { ".cutover": /^\uFEFF?!?(\/|\*\*\/)?\.cutover[/*]? *$/gm };

function missingRules(path: string, wanted: Rules): string {
  const text = ifPossible(() => readFileSync(path, "utf8")) ?? "";
  // The last rule that matches is the one that counts.
  const missing = Object.entries(wanted).filter(([, rules]) => text.match(rules)?.at(-1)?.includes("!") ?? true);
  if (missing.length === 0) return "";
  const newline = text.includes("\r\n") ? "\r\n" : "\n";
  return (text === "" || text.endsWith("\n") ? "" : newline) + missing.map(([rule]) => rule + newline).join("");
}

/** Docker prefers `<Dockerfile>.dockerignore` to the plain one, and Podman `.containerignore`. */
function imageIgnoreFiles(directory: string, hasImage: boolean): string[] {
  const names = ifPossible(() => readdirSync(directory)) ?? [];
  const isBuiltHere = hasImage || names.some((name) => /(^|\.)(Docker|Container)file(\.|$)/i.test(name));
  const found = names.filter((name) => /\.(docker|container)ignore$/.test(name));
  return [...new Set([...(isBuiltHere ? [".dockerignore"] : []), ...found])];
}

/** The ignore files beside a config, each with what to add to its end. With `hasImage`, a Dockerfile need not exist yet. */
export function ignoreRules(directory: string, hasImage: boolean): { path: string; text: string }[] {
  const additionTo = (name: string, rules: Rules): { path: string; text: string } => {
    const path = join(directory, name);
    return { path, text: missingRules(path, rules) };
  };
  return [
    additionTo(".gitignore", ENV_FILE),
    ...imageIgnoreFiles(directory, hasImage).map((name) => additionTo(name, { ...ENV_FILE, ...STORE })),
  ];
}

/** Whether git already tracks the .env file, in which case an ignore rule does not keep it out. */
export async function isEnvFileTracked(directory: string): Promise<boolean> {
  const { stdout } = await execa("git", ["ls-files", "--", ".env"], { cwd: directory, timeout: 5000 });
  return stdout === ".env\n";
}
