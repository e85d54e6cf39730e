// Makes text fit to print. What comes from hooks, apps and the engine must not show a secret, nor give orders to a
// terminal or a CI runner.
import { stripVTControlCharacters } from "node:util";
import { printable } from "../system/printable.js";
import { mask } from "../system/secrets.js";

/** These fields hold cutover's own words, which programs compare. They are not masked, even if a secret is "ok". */
const FIXED_FIELDS = ["outcome", "code", "kind", "method", "operation"];

/**
 * Masks secrets, and removes control characters other than line breaks. It also breaks up "::" at the start of a line and
 * "##[" anywhere, which GitHub's runner would take for commands.
 */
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

/** In narrower space than this, a hanging indent costs more than it helps. */
const NARROWEST_COLUMN = 24;

export function widthOf(text: string): number {
  return Array.from(stripVTControlCharacters(text)).length;
}

export function truncate(text: string, width: number): string {
  if (widthOf(text) <= width) return text;
  return width < 1
    ? ""
    : `${Array.from(text)
        .slice(0, width - 1)
        .join("")}…`;
}

/** `prefix`, then `text` wrapped beneath itself. A command in backticks is never broken, so that it can be copied. */
export function hang(prefix: string, text: string, width: number): string {
  const indent = " ".repeat(
    width - widthOf(prefix) < NARROWEST_COLUMN ? Math.min(4, widthOf(prefix)) : widthOf(prefix),
  );
  const lines: string[] = [];
  for (const paragraph of text.split("\n")) {
    let line = lines.length === 0 ? prefix : indent;
    let isEmpty = true;
    for (const [word] of paragraph.matchAll(/ *(?:`[^`]*`|[^ ])+/g)) {
      if (!isEmpty && width !== Infinity && widthOf(line + word) > width) {
        lines.push(line);
        line = indent + word.trimStart();
      } else {
        line += word;
      }
      isEmpty = false;
    }
    lines.push(line.trimEnd());
  }
  return `${lines.join("\n")}\n`;
}
