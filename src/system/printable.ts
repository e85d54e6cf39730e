// Text from servers and from users' programs, made safe for a terminal, a log and the journal.
import { stripVTControlCharacters } from "node:util";
import { mask } from "./secrets.js";

/** Masked, and without colours or control characters other than tabs. */
export function printable(text: string): string {
  // Masked twice, because a secret may contain such characters, or be broken up by them.
  return mask(stripVTControlCharacters(mask(text)).replace(/[^\P{Cc}\t]|[\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, " "));
}

/** One short, printable line. It is masked before it is cut, so that no part of a secret is left. */
export function excerpt(text: string, length: number): string {
  const line = mask(printable(text).replace(/\s+/g, " ").trim());
  return line.length <= length ? line : `${line.slice(0, length - 1).replace(/\p{Surrogate}$/u, "")}…`;
}

/** As one word of a shell command. */
export function shellWord(text: string): string {
  return /^[\w./@:+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

const LONGEST_LINE = 1000;

/** The end of some output, printable and bounded. It is masked before it is cut. */
export function lastLines(text: string, count: number): string {
  const lines = mask(text)
    .trimEnd()
    .split(/\r\n?|\n/);
  return lines
    .slice(-count)
    .map((line) => printable(line).slice(0, LONGEST_LINE))
    .join("\n");
}
