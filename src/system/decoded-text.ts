// Text with its escapes or its line wrapping undone, which still knows where each character came from.

/** From `start` up to, but without, `end`. */
export type Span = [start: number, end: number];

export interface Decoding {
  /** Global, and without groups. */
  pattern: RegExp;
  decode: (match: string) => string;
}

const JSON_LETTERS: Record<string, string> = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t" };

export const JSON_ESCAPES: Decoding = {
  pattern: /\\(?:u[\dA-Fa-f]{4}|["\\/bfnrt])/g,
  decode: (escape) =>
    escape.length > 2
      ? String.fromCharCode(parseInt(escape.slice(2), 16))
      : (JSON_LETTERS[escape.charAt(1)] ?? escape.charAt(1)),
};

/** One UTF-8 character at a time, because `decodeURIComponent` refuses a whole text over one stray "%". */
export const URL_ESCAPES: Decoding = {
  pattern: /%(?:[0-7][\da-f]|[cd][\da-f]%[89ab][\da-f]|e[\da-f](?:%[89ab][\da-f]){2}|f[0-4](?:%[89ab][\da-f]){3})/gi,
  decode: (escape) => Buffer.from(escape.replaceAll("%", ""), "hex").toString(),
};

export class DecodedText {
  #origins: { starts: Uint32Array; ends: Uint32Array } | undefined;

  constructor(
    readonly text: string,
    private readonly source?: { encoded: DecodedText; decoding: Decoding | RegExp },
  ) {}

  decode(decoding: Decoding): DecodedText {
    return new DecodedText(this.text.replace(decoding.pattern, decoding.decode), { encoded: this, decoding });
  }

  without(pattern: RegExp): DecodedText {
    return new DecodedText(this.text.replace(pattern, ""), { encoded: this, decoding: pattern });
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

function originsOf(
  encoded: string,
  decoding: Decoding | RegExp,
  length: number,
): { starts: Uint32Array; ends: Uint32Array } {
  const { pattern, decode } = decoding instanceof RegExp ? { pattern: decoding, decode: () => "" } : decoding;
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
