// The `sh` tag: a boot script as people indent it, in which every value stays text.
import { invalid } from "../contracts/errors.js";
import { containsSecret, registerSecret } from "./secrets.js";

export type Value = string | number | boolean | readonly (string | number)[];

/** What the shell is in the middle of reading. No quoting is reliable inside the last four. */
type Context = "(" | "'" | '"' | "{" | "`" | "comment" | "here-document";

/** Text like this needs no quotes: it means the same in every context, and has neither `=` nor `~`. */
const PLAIN = /^[\w./@:+,-]+$/;
const HERE_DOCUMENT = /^<<-?\s*\\?(["']?)([\w.-]+)\1/;
const CLOSERS: Partial<Record<Context, string>> = { "(": ")", "{": "}" };
const PLACES = { "{": "${…}", "`": "backquotes", comment: "a comment", "here-document": "a here-document" };

/** Follows the shell's quoting to the end of `script`. */
function contextAfter(script: string): Context | undefined {
  const open: Context[] = [];
  let delimiter: string | undefined;
  for (let at = 0; at < script.length; at++) {
    const [character, inside] = [script.charAt(at), open.at(-1)];
    const isBare = inside === undefined || inside === "(";
    if (character === "\n" && (isBare || inside === "comment")) {
      if (inside === "comment") open.pop();
      if (delimiter === undefined) continue;
      const end = new RegExp(`^\\t*${delimiter.replaceAll(".", "\\.")}\\n`, "m").exec(script.slice(at));
      if (!end) return "here-document";
      [at, delimiter] = [at + end.index + end[0].length - 1, undefined];
    } else if (inside && character === (CLOSERS[inside] ?? inside)) open.pop();
    else if (inside === "'" || inside === "comment") continue;
    else if (character === "\\") at++;
    else if (character === "`") open.push("`");
    else if (character === "{" && script.charAt(at - 1) === "$" && script.charAt(at - 2) !== "\\") open.push("{");
    else if (inside === "{" && (character === '"' || (character === "'" && !open.includes('"')))) open.push(character);
    else if (character === "(" && (isBare || script.charAt(at - 1) === "$")) open.push("(");
    else if (isBare && (character === "'" || character === '"')) open.push(character);
    else if (isBare && character === "#" && /^[\s;]?$/.test(script.charAt(at - 1))) open.push("comment");
    else if (isBare && character === "<") delimiter = HERE_DOCUMENT.exec(script.slice(at))?.[2] ?? delimiter;
  }
  return open.find((context) => context === "{" || context === "`") ?? open.at(-1);
}

function quote(value: unknown, context: Context | undefined, place: number): string {
  if (Array.isArray(value)) return value.map((item) => quote(item, context, place)).join(" ");
  const refuse = (fault: string, hint: string): Error =>
    invalid("invalid-input", `Value ${place} of sh\`…\` ${fault}.`, hint);
  if (!["string", "number", "boolean"].includes(typeof value))
    throw refuse(
      `is ${value == null ? String(value) : "not text"}`,
      "Set the environment variable that it reads, or give text.",
    );
  const text = String(value);
  if (PLAIN.test(text)) return text;
  if (text.includes("\0")) throw refuse("has a NUL character", "Encode it, for example in base64.");
  if (context === "{" || context === "`" || context === "comment" || context === "here-document")
    throw refuse(`cannot be quoted inside ${PLACES[context]}`, "Assign it to a variable first, and use that.");
  const escaped = text.replaceAll("'", "'\\''");
  if (escaped !== text && containsSecret(text)) registerSecret(escaped);
  return context === "'" ? escaped : context === '"' ? `"'${escaped}'"` : `'${escaped}'`;
}

/** Puts each value between two texts, quoted as the place where it stands requires. */
export function joinQuoted([first = "", ...rest]: string[], values: unknown[]): string {
  return rest.reduce(
    (script, text, index) => script + quote(values[index], contextAfter(script), index + 1) + text,
    first,
  );
}

/** Removes the first blank lines and the common indent, and quotes each value for a POSIX shell. A list gives words. */
export function sh(strings: TemplateStringsArray, ...values: Value[]): string {
  // Backslashes belong to the shell, but for the two that a template cannot do without.
  const whole = strings.raw
    .map((part) => part.replace(/\\(`|\$\{|\\)/g, (all, next: string) => (next === "\\" ? all : next)))
    .join("\0");
  const [first = "", ...rest] = whole.split("\n");
  const indent = Math.min(...rest.filter((line) => line.trim() !== "").map((line) => line.search(/[^ \t]/)));
  const text = [first, ...rest.map((line) => line.slice(indent))].join("\n").trim();
  return `${joinQuoted(text.split("\0"), values)}\n`;
}
