// Deals with lines that were cut before they could be masked, so that a secret may be split in two.

/** journald breaks a longer line into lines of this length. */
const JOURNALD_LINE_BYTES = 48 * 1024;

/** For text that has lost its start: its first line may begin in the middle of a secret. */
export function withoutCutLine(text: string): string {
  return text.replace(/^[^\n]*\n?/, "");
}

/**
 * A line that journald has broken off has at least this many characters, since a character takes at most three bytes.
 */
export const LONG_LINE = 16_000;

/** A line break that the program may not have written. */
export const AFTER_LONG_LINE = new RegExp(`\\n(?<=[^\\n]{${LONG_LINE}}\\n)`, "g");

/** Whether the text ends in a line that journald has broken off. A character that it cut in two changes the size a little. */
export function endsInBrokenLine(text: string): boolean {
  if (text.length < LONG_LINE) return false;
  const line = text.slice(text.lastIndexOf("\n", text.length - 2) + 1, -1);
  return Math.abs(Buffer.byteLength(line) - JOURNALD_LINE_BYTES) <= 8;
}
