// A secret has countless spellings and a text only a few readings, so the text is decoded and then searched.
import type { Decoding } from "./escapes.js";

/** From `start` up to, but without, `end`. */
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

  /** Where a part of this text, which is not empty, stands in the text that no decoding had touched. */
  original([start, end]: Span): Span {
    if (!this.source) return [start, end];
    const { encoded, decoding } = this.source;
    // Worked out only now, because nearly all text holds nothing that is looked for.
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

/** Escapes within escapes, such as a URL in JSON in JSON. */
const DEEPEST_NESTING = 4;

/** The text itself, and what each order of undoing its escapes makes of it. */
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
