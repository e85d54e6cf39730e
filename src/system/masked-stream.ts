// Masks output that comes in chunks, where a secret may be cut in two by the end of a chunk or of a line.
import { endsInBrokenLine } from "./cut-lines.js";
import type { Span } from "./decoded-text.js";
import { hide, secretFinder } from "./secrets.js";

const LONGEST_LINE = 64 * 1024;
/**
 * A line is passed on without waiting for the next. So if it ends in this many characters of the start of a secret's
 * base64, they are masked in case the rest follows.
 */
const SHORTEST_SUSPECT = 4;

/** Passes on each line as soon as it ends, and a very long line in pieces, so that its memory is bounded. */
export class MaskedStream {
  /** Text that has already been passed on, and is kept because a secret may have begun in it. */
  #before = "";
  #pending = "";

  constructor(private readonly emit: (text: string) => void) {}

  write(chunk: string): void {
    // A lone CR ends a line of a progress bar. A CR at the very end of the chunk may be half of a CRLF, so it does not
    // count.
    const lastBreak = Math.max(chunk.lastIndexOf("\n"), chunk.slice(0, -1).lastIndexOf("\r"));
    if (lastBreak !== -1) {
      this.#pending += chunk.slice(0, lastBreak + 1);
      if (!endsInBrokenLine(this.#pending)) this.passLines();
    }
    this.#pending += chunk.slice(lastBreak + 1);
    if (this.#pending.length > LONGEST_LINE + 2 * secretFinder().longestSpelling) this.passPiece();
  }

  /** Passes on an unfinished line, which a kill or a lost connection may have ended in the middle of a secret. */
  flush(): void {
    if (this.#pending !== "") this.passLines(secretFinder().findCutShort(this.#before + this.#pending));
  }

  private passLines(cutShort: Span[] = []): void {
    const finder = secretFinder();
    const text = this.#before + this.#pending;
    const unfinished = finder.findUnfinished(text);
    const suspects = unfinished.filter(({ length }) => length >= SHORTEST_SUSPECT).map(({ span }) => span);
    const part: Span = [this.#before.length, text.length];
    this.#before = text.slice(unfinished.reduce((first, { span }) => Math.min(first, span[0]), text.length));
    this.#pending = "";
    this.emit(hide(text, [...finder.find(text), ...suspects, ...cutShort], part));
  }

  /**
   * Passes on most of a very long line. Its end is kept back, because that may be the start of a secret, or half of a
   * CRLF.
   */
  private passPiece(): void {
    const finder = secretFinder();
    const text = this.#before + this.#pending;
    let cut = text.length - finder.longestSpelling - 1;
    if (/[\uDC00-\uDFFF]/.test(text.charAt(cut))) cut--;
    const part: Span = [this.#before.length, cut];
    this.#before = text.slice(cut - finder.longestSpelling, cut);
    this.#pending = text.slice(cut);
    this.emit(hide(text, finder.find(text), part));
  }
}

/** A MaskedStream that gives one line at a time, without its line break. */
export function maskedLines(onLine: (line: string) => void): MaskedStream {
  return new MaskedStream((text) => {
    const lines = text.split(/\r\n?|\n/);
    if (lines.at(-1) === "") lines.pop();
    for (const line of lines) onLine(line);
  });
}
