// Text from hooks, apps and the engine must not steer a terminal or a CI runner, nor carry a secret.
import { printable } from "../../system/printable.js";
import { mask } from "../../system/secrets.js";

/** Words of our own, which programs compare. A short secret must not mask them. */
const FIXED_FIELDS = ["outcome", "code", "kind", "method", "operation"];

/** Keeps line breaks. GitHub's runner obeys "::" at the start of a line, and "##[" anywhere. */
export function clean(text: string): string {
  return mask(text)
    .split(/\r\n?|\n/)
    .map((line) =>
      printable(line)
        .replace(/^(\s*):(?=:)/, "$1: ")
        .replace(/##(?=(vso)?\[)/g, "## "),
    )
    .join("\n");
}

export function oneLine(text: string): string {
  return clean(text).replace(/\s+/g, " ").trim();
}

/** Masked JSON. What a terminal or a runner would obey is written as escapes, so that the data stays the same. */
export function toJson(value: unknown, indent = 2): string {
  const masked = (key: string, field: unknown): unknown =>
    typeof field === "string" && !FIXED_FIELDS.includes(key) ? mask(field) : field;
  return JSON.stringify(value, masked, indent).replace(
    /[\u007f-\u009f\u2028\u2029]|#(?=#(vso)?\[)/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** As one word of a shell command. */
export function shellWord(text: string): string {
  return /^[\w./@:+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
