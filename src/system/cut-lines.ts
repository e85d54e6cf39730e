// Lines that were cut before they could be masked.

/** journald breaks a longer line into lines of this length. */
export const JOURNALD_LINE_BYTES = 48 * 1024;

/** For text that has lost its start: its first line may begin in the middle of a secret. */
export function withoutCutLine(text: string): string {
  return text.replace(/^[^\n]*\n?/, "");
}
