// Makes text from servers and from users' programs safe for a terminal, a log and the journal.
import { stripVTControlCharacters } from "node:util";
import { mask } from "./secrets.js";

/** Masks secrets, and removes colours and all control characters except tabs. */
export function printable(text: string): string {
  // The text is masked both before and after, because a secret may contain such characters, or be broken up by them.
  return mask(stripVTControlCharacters(mask(text)).replace(/[^\P{Cc}\t]|[\p{Zl}\p{Zp}\p{Bidi_Control}]/gu, " "));
}

/**
 * Makes one printable line of at most `length` characters. It is masked before it is cut, so that no part of a secret
 * is left.
 */
export function excerpt(text: string, length: number): string {
  const line = mask(printable(text).replace(/\s+/g, " ").trim());
  return line.length <= length ? line : `${line.slice(0, length - 1).replace(/\p{Surrogate}$/u, "")}…`;
}

/** Quotes the text, if necessary, so that a shell reads it as one word. */
export function shellWord(text: string): string {
  return /^[\w./@:+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

const LONGEST_LINE = 1000;

/** The last `count` lines of some output, printable and limited in length. The output is masked before it is cut. */
export function lastLines(text: string, count: number): string {
  const lines = mask(text)
    .trimEnd()
    .split(/\r\n?|\n/);
  return lines
    .slice(-count)
    .map((line) => printable(line).slice(0, LONGEST_LINE))
    .join("\n");
}
