// Finds secrets however they are spelled. A secret has countless spellings and a text only a few readings, so the text
// is decoded and then searched for fixed strings, which takes time in proportion to its length.

/** From `start` up to, but without, `end`. */
export type Span = [start: number, end: number];

interface Decoding {
  /** Global, and without groups. */
  pattern: RegExp;
  decode: (match: string) => string;
}

const JSON_LETTERS: Record<string, string> = { b: "\b", f: "\f", n: "\n", r: "\r", t: "\t" };

const JSON_ESCAPES: Decoding = {
  pattern: /\\(?:u[\dA-Fa-f]{4}|["\\/bfnrt])/g,
  decode: (escape) =>
    escape.length > 2
      ? String.fromCharCode(parseInt(escape.slice(2), 16))
      : (JSON_LETTERS[escape.charAt(1)] ?? escape.charAt(1)),
};

/** One UTF-8 character at a time, because `decodeURIComponent` refuses a whole text over one stray "%". */
const URL_ESCAPES: Decoding = {
  pattern: /%(?:[0-7][\da-f]|[cd][\da-f]%[89ab][\da-f]|e[\da-f](?:%[89ab][\da-f]){2}|f[0-4](?:%[89ab][\da-f]){3})/gi,
  decode: (escape) => Buffer.from(escape.replaceAll("%", ""), "hex").toString(),
};

/** Text with its escapes or its line wrapping undone, which still knows where each character came from. */
class DecodedText {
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

/** Shorter lines of a multi-line secret, such as a lone brace, would mask innocent text. */
const SHORTEST_LINE = 8;
/** Five bytes. Less would turn up by chance in hashes and ids. */
const SHORTEST_BASE64 = 6;
/** Escapes within escapes, such as a URL in JSON in JSON. */
const DEEPEST_NESTING = 4;
/** The most characters that a byte of a secret is expected to take: "\u003c" at the deepest nesting has 13. */
const WIDEST_BYTE = 16;

const WHITESPACE = /\s+/g;
/** A line break, and what a logger put before the next line's last word. */
const LINE_PREFIX = /\r?\n(?:.*[ \t](?=\S))?/g;

/** The base64 characters that depend on the secret alone. The one before, and the one after, may hold a few of its bits. */
interface Base64Core {
  text: string;
  sharesFirst: boolean;
  sharesLast: boolean;
}

function plainForms(value: string): string[] {
  const lines = value.split(/\r?\n/).map((line) => line.trim());
  return [value, value.trim(), ...lines.filter((line) => line.length >= SHORTEST_LINE)];
}

function escapedForms(value: string): string[] {
  return [JSON.stringify(value).slice(1, -1), encodeURIComponent(Buffer.from(value).toString())];
}

/** The spellings that need no decoding. Stored hashes depend on this very list, and on its order. */
export function literalSpellings(value: string): string[] {
  const [whole = "", trimmed = "", ...lines] = plainForms(value);
  const base64 = [Buffer.from(value).toString("base64")].filter((text) => text.length >= SHORTEST_LINE);
  return [whole, trimmed, ...escapedForms(value), ...base64, ...lines];
}

/** Base64 takes three bytes at a time, so what comes before a secret gives it one of three spellings. */
function base64Cores(value: string): Base64Core[] {
  return [0, 1, 2].flatMap((offset) => {
    const bytes = Buffer.concat([Buffer.alloc(offset), Buffer.from(value)]);
    const [start, end] = [Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3)];
    if (end - start < SHORTEST_BASE64) return [];
    return (["base64", "base64url"] as const).map((alphabet) => ({
      text: bytes.toString(alphabet).slice(start, end),
      sharesFirst: offset > 0,
      sharesLast: bytes.length % 3 > 0,
    }));
  });
}

/** The text itself, and what each order of undoing its escapes makes of it. */
function readingsOf(text: string): DecodedText[] {
  const readings = [new DecodedText(text)];
  if (!/[%\\]/.test(text)) return readings;
  for (let depth = 0, done = 0; depth < DEEPEST_NESTING; depth++) {
    const latest = readings.slice(done);
    done = readings.length;
    for (const next of latest.flatMap((reading) => [reading.decode(JSON_ESCAPES), reading.decode(URL_ESCAPES)])) {
      if (readings.every((known) => known.text !== next.text)) readings.push(next);
    }
  }
  return readings;
}

function unwrapped(reading: DecodedText): DecodedText[] {
  const joined = reading.without(WHITESPACE);
  return reading.text.includes("\n") ? [joined, reading.without(LINE_PREFIX)] : [joined];
}

function eachMatch(text: string, wanted: string, found: (span: Span) => void): void {
  for (let at = text.indexOf(wanted); at !== -1; at = text.indexOf(wanted, at + wanted.length)) {
    found([at, at + wanted.length]);
  }
}

function withSharedCharacters(text: string, [start, end]: Span, { sharesFirst, sharesLast }: Base64Core): Span {
  const before = sharesFirst && /[\w+/-]/.test(text.charAt(start - 1)) ? 1 : 0;
  const after = sharesLast ? (/^[\w+/-]={0,2}/.exec(text.slice(end, end + 3))?.[0].length ?? 0) : 0;
  return [start - before, end + after];
}

export class SecretFinder {
  /** How many characters the longest secret can take. */
  readonly reach: number;
  readonly #literals: string[];
  /** The secrets that have spaces, with "+" for each, as in a web form. */
  readonly #spaced: string[];
  /** Some encoders leave "%" alone, so a "%41" in a secret is decoded along with the escapes around it. */
  readonly #overdecoded: string[];
  readonly #cores: Base64Core[];
  readonly #shortest: number;
  /** A line is masked by each layer that it passes on its way out, and only the first needs to search it. */
  #lastInnocent = "";

  constructor(values: string[]) {
    const plain = [...new Set(values.flatMap(plainForms))];
    const overdecoded = plain.map((form) => new DecodedText(form).decode(URL_ESCAPES).text);
    const encodable = values.flatMap((value) => [value, value.trim(), ...escapedForms(value)]);
    this.reach = values.reduce((most, value) => Math.max(most, Buffer.byteLength(value) * WIDEST_BYTE), 0);
    this.#literals = [...new Set(values.flatMap(literalSpellings))];
    this.#spaced = plain.filter((form) => form.includes(" ")).map((form) => form.replaceAll(" ", "+"));
    this.#overdecoded = overdecoded.filter((form, i) => form !== plain[i]).map((form) => form.replaceAll(" ", "+"));
    this.#cores = [...new Map(encodable.flatMap(base64Cores).map((core) => [core.text, core])).values()];
    const wanted = [...this.#literals, ...this.#overdecoded, ...this.#cores.map(({ text }) => text)];
    this.#shortest = wanted.reduce((least, { length }) => Math.min(least, length), Infinity);
  }

  /** In no order, and they may overlap. */
  find(text: string): Span[] {
    const spans: Span[] = [];
    if (text.length < this.#shortest || text === this.#lastInnocent) return spans;
    for (const reading of readingsOf(text)) {
      const add = (span: Span): void => void spans.push(reading.original(span));
      for (const literal of this.#literals) eachMatch(reading.text, literal, add);

      const asForm = this.#spaced.length + this.#overdecoded.length > 0 ? reading.text.replaceAll(" ", "+") : "";
      for (const form of this.#spaced) eachMatch(asForm, form, add);
      for (const form of this.#overdecoded) {
        eachMatch(asForm, form, (span) => {
          const [start, end] = reading.original(span);
          if (end - start > form.length) add(span);
        });
      }

      for (const joined of unwrapped(reading)) {
        for (const core of this.#cores) {
          eachMatch(joined.text, core.text, (span) => {
            spans.push(joined.original(withSharedCharacters(joined.text, span, core)));
          });
        }
      }
    }
    if (spans.length === 0) this.#lastInnocent = text;
    return spans;
  }

  /** Where the text ends in the start of a secret's base64, which a later line may finish. `length` is that start's. */
  findUnfinished(text: string): { span: Span; length: number }[] {
    if (this.#cores.length === 0) return [];
    const offset = Math.max(0, text.length - this.reach);
    return unwrapped(new DecodedText(text.slice(offset))).flatMap((joined) =>
      this.#cores.flatMap((core) => {
        const { length } = joined.text;
        const first = core.text.charAt(0);
        let at = joined.text.indexOf(first, length - core.text.length);
        while (at !== -1 && !core.text.startsWith(joined.text.slice(at))) at = joined.text.indexOf(first, at + 1);
        if (at === -1) return [];
        const [start, end] = joined.original(withSharedCharacters(joined.text, [at, length], core));
        return [{ span: [offset + start, offset + end] satisfies Span, length: length - at }];
      }),
    );
  }
}
