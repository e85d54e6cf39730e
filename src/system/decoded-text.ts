// Undoes the escapes in a text, so that it can be searched for secrets. A secret can be escaped in countless ways, but
// a text can be decoded in only a few. Each decoded form is called a reading.
import type { Decoding } from "./escapes.js";

/** A range of characters, which includes `start` and excludes `end`. */
export type Span = [start: number, end: number];

/** Text with its escapes or its line wrapping undone, which still knows where each character came from. */
export class DecodedText {
  #origins: Origins | undefined;

  constructor(
    readonly text: string,
    private readonly source?: { encoded: DecodedText; decoding: Decoding },
  ) {}

  decode(decoding: Decoding): DecodedText {
    return new DecodedText(this.text.replace(decoding.pattern, decoding.decode), { encoded: this, decoding });
  }

  without(pattern: RegExp): DecodedText {
    return new DecodedText(this.text.replace(pattern, ""), { encoded: this, decoding: { pattern, decode: () => "" } });
  }

  /** Maps a span of this text, which must not be empty, back to the original text before any decoding. */
  original([start, end]: Span): Span {
    if (!this.source) return [start, end];
    const { encoded, decoding } = this.source;
    // The origins are worked out only when they are needed, because nearly all text contains no secret.
    const { starts, ends } = (this.#origins ??= originsOf(encoded.text, decoding, this.text.length));
    return encoded.original([starts[start] ?? 0, ends[end - 1] ?? 0]);
  }
}

/** For each character of a decoded text, the span of the encoded text that it came from. */
type Origins = Record<"starts" | "ends", Uint32Array>;

function originsOf(encoded: string, { pattern, decode }: Decoding, length: number): Origins {
  const [starts, ends] = [new Uint32Array(length), new Uint32Array(length)];
  let [read, written] = [0, 0];
  const copyUpTo = (end: number): void => {
    for (; read < end; read++, written++) {
      starts[written] = read;
      ends[written] = read + 1;
    }
  };
  for (const { 0: match, index } of encoded.matchAll(pattern)) {
    copyUpTo(index);
    read += match.length;
    const next = written + decode(match).length;
    starts.fill(index, written, next);
    ends.fill(read, written, next);
    written = next;
  }
  copyUpTo(encoded.length);
  return { starts, ends };
}

/** How many layers of escapes are undone. A URL in JSON in JSON has three. */
const DEEPEST_NESTING = 4;

/** Returns the text itself, and each different text that comes from undoing its escapes in some order. */
export function readingsOf(text: DecodedText, decodings: Decoding[]): DecodedText[] {
  const readings = [text];
  if (!/[%\\&]/.test(text.text)) return readings;
  for (let depth = 0, done = 0; depth < DEEPEST_NESTING; depth++) {
    const latest = readings.slice(done);
    done = readings.length;
    for (const next of latest.flatMap((reading) => decodings.map((decoding) => reading.decode(decoding)))) {
      if (readings.every((known) => known.text !== next.text)) readings.push(next);
    }
  }
  return readings;
}
