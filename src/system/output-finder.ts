// Finds everything that is masked in output. That is more than SecretFinder finds: it adds the secret parts of secrets,
// further spellings, and the pieces that remain when a secret is cut.
import { AFTER_LONG_LINE, LONG_LINE } from "./cut-lines.js";
import { DecodedText, readingsOf, type Span } from "./decoded-text.js";
import { BACKSLASH_ESCAPES, HTML_ESCAPES, URL_ESCAPES } from "./escapes.js";
import { SecretFinder, type Match } from "./secret-finder.js";
import { isOrdinary, looksRandom, namesIn, secretParts } from "./secret-parts.js";
import { PieceIndex } from "./string-index.js";

const DECODINGS = [BACKSLASH_ESCAPES, URL_ESCAPES, HTML_ESCAPES];

/**
 * The owner given to a part that is an ordinary word, such as the password "postgres". Such a part is masked only where
 * the text around it shows that it is a password.
 */
const ORDINARY = "";
const NAMED_PASSWORD =
  /(?:pass(?:word|wd)?|pwd|secret|token|key|bearer)(?:\\*["']|&quot;)?(?: ?(?:=>|[:=]) ?b?(?:\\*["']|&quot;)?| \\*["'])$/i;
const LONGEST_NAME = 40;

function standsAsPassword(text: string, [start, end]: Span): boolean {
  if (text.charAt(start - 1) === ":" && text.charAt(end) === "@") return true;
  return !/\w/.test(text.charAt(end)) && NAMED_PASSWORD.test(text.slice(Math.max(0, start - LONGEST_NAME), start));
}

/** The ways in which `set -x`, Python's shlex, SQL and CSV write a value that contains quotes. */
function quotedSpellings(value: string): string[] {
  const inShell = (text: string): string[] => [`'\\''`, `'"'"'`].map((quote) => text.replaceAll("'", quote));
  if (!/['"]/.test(value)) return [];
  return [
    ...inShell(value),
    ...inShell(value).flatMap(inShell),
    value.replaceAll("'", "''"),
    value.replaceAll('"', '""'),
  ];
}

function hexSpellings(value: string): string[] {
  const hex = value.length >= 8 ? Buffer.from(value).toString("hex") : "";
  return hex ? [hex, hex.toUpperCase()] : [];
}

/** Text this long with no spaces, in the characters of a token, is taken for a key even if it does not look random. */
const LONG_KEY = 128;
/** A piece of a key is not masked if it may be plain words, like the start of "shop-production-8fK2x9Qm4Tz7". */
const WORDS = /^[a-z_.-]+\d?$/;

/** The lines of a value that look like keys. Even a piece of such a line is masked. */
function keysIn(value: string, hasParts: boolean): string[] {
  return value
    .split(/\s*\n\s*/)
    .filter((line) =>
      /^[\w+/=.~-]+$/.test(line)
        ? line.length >= LONG_KEY || looksRandom(line)
        : !hasParts && !line.includes("://") && looksRandom(line),
    );
}

export class OutputFinder {
  readonly #whole = new SecretFinder();
  readonly #pieces = new PieceIndex();
  /**
   * The last text in which nothing was found. Several layers mask a line on its way out, and only the first has to
   * search it.
   */
  #lastWithoutSecrets = "";

  /** The most characters that any secret can take up in a text, once it is escaped. */
  get longestSpelling(): number {
    return this.#whole.longestSpelling;
  }

  addSecret(value: string): void {
    const parts = secretParts(value);
    this.add(value, value, parts.length > 0);
    this.addParts(parts, value);
  }

  /** Adds the secret parts that were found in the text `whole`. */
  addParts(parts: string[], whole: string): void {
    if (parts.length === 0) return;
    const names = namesIn(whole);
    for (const part of parts) this.add(part, isOrdinary(part, names) ? ORDINARY : whole, secretParts(part).length > 0);
  }

  private add(value: string, owner: string, hasParts: boolean): void {
    this.#lastWithoutSecrets = "";
    this.#whole.add(value, owner);
    const trimmed = value.trim();
    const lines = trimmed.includes("\n") ? trimmed.split(/\s*\n\s*/).filter(({ length }) => length >= 8) : [];
    for (const text of [...[trimmed, ...lines].flatMap(quotedSpellings), ...hexSpellings(trimmed)])
      this.#whole.addLiteral(text, owner);
    for (const key of keysIn(trimmed, hasParts)) this.#pieces.add(key);
  }

  /** If a match is only a piece of a secret, or an ordinary word, its `owners` name no secret. */
  matches(text: string): Match[] {
    if (this.longestSpelling === 0 || text === this.#lastWithoutSecrets) return [];
    const plain = new DecodedText(text);
    const rejoined = text.length > LONG_LINE ? plain.without(AFTER_LONG_LINE) : plain;
    const readings = (rejoined.text === text ? [plain] : [plain, rejoined]).flatMap((one) =>
      readingsOf(one, DECODINGS),
    );
    const matches = this.#whole
      .matchesIn(readings)
      .filter(({ span, owners }) => owners.some((owner) => owner !== ORDINARY) || standsAsPassword(text, span));
    for (const reading of readings) {
      this.#pieces.search(reading.text, (start, end, key) => {
        if (key.length >= LONG_KEY || !WORDS.test(reading.text.slice(start, end)))
          matches.push({ span: reading.original([start, end]), owners: [] });
      });
    }
    if (matches.length === 0) this.#lastWithoutSecrets = text;
    return matches;
  }

  /** Returns the spans to mask. They are in no order, and may overlap. */
  find(text: string): Span[] {
    return this.matches(text).map(({ span }) => span);
  }

  findUnfinished(text: string): ReturnType<SecretFinder["findUnfinished"]> {
    return this.#whole.findUnfinished(text);
  }

  /**
   * For a text that may have been cut short. Returns the span at its end that is the start of a secret, unless that
   * could just be a short word or a number.
   */
  findCutShort(text: string): Span[] {
    const start = this.#whole.startOfCutSecret(text) ?? text.length;
    return /^(?:.{0,3}|[A-Za-z][a-z]{0,11}|\d{0,8})$/s.test(text.slice(start)) ? [] : [[start, text.length]];
  }
}
