// Finds secrets however they are spelled, in time that grows with the text and not with the number of secrets.
import { DecodedText, readingsOf, type Span } from "./decoded-text.js";
import { JSON_ESCAPES, URL_ESCAPES } from "./escapes.js";
import { StringIndex } from "./string-index.js";

/** Shorter lines of a multi-line secret, such as a lone brace, would mask innocent text. */
const SHORTEST_LINE = 8;
/** Six characters of base64 come from five bytes of a secret. Fewer would turn up by chance in hashes and ids. */
const SHORTEST_BASE64 = 6;
/**
 * The most characters that one byte of a secret is expected to take once escaped. "<" as "\u003c", escaped three more
 * times, takes 13.
 */
const WIDEST_BYTE = 16;

/** After more white space than this, the text is not taken for a continuation of wrapped base64. */
const WIDEST_GAP = 1000;

const WHITESPACE = /\s+/g;
/**
 * Matches a line break and all of the next line but its last word, which removes a logger's prefix from wrapped base64.
 */
const LINE_PREFIX = /\r?\n(?:.*[ \t](?=\S))?/g;

/**
 * The part of a secret's base64 that does not depend on the text around the secret. The character before it and the one
 * after it may each hold a few more of the secret's bits.
 */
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

/**
 * The spellings of a secret that can be found without decoding the text. Stored hashes depend on this exact list and
 * its order, so do not change it.
 */
export function literalSpellings(value: string): string[] {
  const [whole = "", trimmed = "", ...lines] = plainForms(value);
  const base64 = [Buffer.from(value).toString("base64")].filter((text) => text.length >= SHORTEST_LINE);
  return [whole, trimmed, ...escapedForms(value), ...base64, ...lines];
}

/**
 * Base64 encodes three bytes at a time, so a secret has three spellings, depending on how many bytes come before it.
 */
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

function unwrapped(reading: DecodedText): DecodedText[] {
  const joined = reading.without(WHITESPACE);
  return reading.text.includes("\n") ? [joined, reading.without(LINE_PREFIX)] : [joined];
}

function withSharedCharacters(text: string, [start, end]: Span, { sharesFirst, sharesLast }: Base64Core): Span {
  const before = sharesFirst && /[\w+/-]/.test(text.charAt(start - 1)) ? 1 : 0;
  const after = sharesLast ? (/^[\w+/-]={0,2}/.exec(text.slice(end, end + 3))?.[0].length ?? 0) : 0;
  return [start - before, end + after];
}

/** One spelling, and the secrets that it belongs to. */
interface Spelling {
  text: string;
  owners: string[];
}

export interface Match {
  span: Span;
  owners: string[];
}

/** Stored hashes depend on what `matches` finds, so add any new spelling to OutputFinder and not here. */
export class SecretFinder {
  /** The most characters that any secret can take up in a text, once it is escaped. */
  longestSpelling = 0;
  readonly #literals = new StringIndex<Spelling>();
  /** The secrets that contain spaces, with "+" for each space, as a web form encodes them. */
  readonly #spaced = new StringIndex<Spelling>();
  /**
   * The secrets that contain something like "%41", with that decoded. Some encoders leave "%" alone, so decoding the
   * text also decodes that part of the secret.
   */
  readonly #overdecoded = new StringIndex<Spelling>();
  readonly #cores = new StringIndex<Spelling & Base64Core>();

  constructor(values: string[] = []) {
    for (const value of values) this.add(value);
  }

  /** Adds a value to search for. Its matches name `owner` as the secret that they belong to. */
  add(value: string, owner = value): void {
    this.longestSpelling = Math.max(this.longestSpelling, Buffer.byteLength(value) * WIDEST_BYTE);
    for (const text of new Set(literalSpellings(value))) this.addLiteral(text, owner);
    for (const form of new Set(plainForms(value))) {
      const decoded = new DecodedText(form).decode(URL_ESCAPES).text;
      if (form.includes(" ")) this.#spaced.add({ text: form.replaceAll(" ", "+"), owners: [] }).owners.push(owner);
      if (decoded !== form)
        this.#overdecoded.add({ text: decoded.replaceAll(" ", "+"), owners: [] }).owners.push(owner);
    }
    for (const core of [...new Set([value, value.trim(), ...escapedForms(value)])].flatMap(base64Cores))
      this.#cores.add({ ...core, owners: [] }).owners.push(owner);
  }

  /** Adds one spelling, which is searched for exactly as it is in each reading of a text. */
  addLiteral(text: string, owner: string): void {
    this.#literals.add({ text, owners: [] }).owners.push(owner);
  }

  /** Returns the spans of all matches. They are in no order, and may overlap. */
  find(text: string): Span[] {
    return this.matches(text).map(({ span }) => span);
  }

  matches(text: string): Match[] {
    return this.longestSpelling === 0
      ? []
      : this.matchesIn(readingsOf(new DecodedText(text), [JSON_ESCAPES, URL_ESCAPES]));
  }

  matchesIn(readings: DecodedText[]): Match[] {
    const matches: Match[] = [];
    for (const reading of readings) {
      const add = ({ text, owners }: Spelling, at: number): void =>
        void matches.push({ span: reading.original([at, at + text.length]), owners });
      this.#literals.search(reading.text, add);

      const asForm = this.#spaced.isEmpty && this.#overdecoded.isEmpty ? "" : reading.text.replaceAll(" ", "+");
      this.#spaced.search(asForm, add);
      this.#overdecoded.search(asForm, (form, at) => {
        const [start, end] = reading.original([at, at + form.text.length]);
        if (end - start > form.text.length) add(form, at);
      });

      for (const joined of this.#cores.isEmpty ? [] : unwrapped(reading)) {
        this.#cores.search(joined.text, (core, at) => {
          const span = joined.original(withSharedCharacters(joined.text, [at, at + core.text.length], core));
          matches.push({ span, owners: core.owners });
        });
      }
    }
    return matches;
  }

  /**
   * Finds the start of a secret's base64 at the end of the text, where a later line may continue it. `length` is how
   * many characters of the base64 are there.
   */
  findUnfinished(text: string): { span: Span; length: number }[] {
    if (this.#cores.isEmpty || text.length - text.trimEnd().length > WIDEST_GAP) return [];
    const offset = Math.max(0, text.length - this.longestSpelling);
    return unwrapped(new DecodedText(text.slice(offset))).flatMap((joined) => {
      const { length } = joined.text;
      const begun = this.#cores.begunAtEnd(joined.text);
      if (!begun) return [];
      const [start, end] = joined.original(withSharedCharacters(joined.text, [begun.at, length], begun.entry));
      return [{ span: [offset + start, offset + end] satisfies Span, length: length - begun.at }];
    });
  }

  /** If the text ends in the middle of a secret, returns where that secret begins. */
  startOfCutSecret(text: string): number | undefined {
    return this.#literals.begunAtEnd(text)?.at;
  }
}
