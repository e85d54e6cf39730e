// The ways in which programs escape text, and how each is undone.

export interface Decoding {
  /** Matches one escape. It must have the `g` flag and no capture groups. */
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

/**
 * Decodes one UTF-8 character at a time, because `decodeURIComponent` refuses a whole text if one "%" starts no escape.
 */
export const URL_ESCAPES: Decoding = {
  pattern: /%(?:[0-7][\da-f]|[cd][\da-f]%[89ab][\da-f]|e[\da-f](?:%[89ab][\da-f]){2}|f[0-4](?:%[89ab][\da-f]){3})/gi,
  decode: (escape) => Buffer.from(escape.replaceAll("%", ""), "hex").toString(),
};

const LETTERS: Record<string, string> = { ...JSON_LETTERS, a: "\x07", e: "\x1b", E: "\x1b", v: "\v", 0: "\0" };

function characterOf(code: number): string {
  return code <= 0x10ffff ? String.fromCodePoint(code) : "\ufffd";
}

/** One character of UTF-8, as its bytes in hex or in octal. */
const HEX_BYTES = String.raw`\\x(?:[cdCD]\w|[eE]\w\\x[89abAB]\w|[fF][0-4](?:\\x[89abAB]\w){2})\\x[89abAB]\w`;
const OCTAL_BYTES = String.raw`\\3(?:[0-3]\d|[45]\d\\2\d\d|6[0-4](?:\\2\d\d){2})\\2\d\d`;
const ONE_ESCAPE = String.raw`\\(?:x[\dA-Fa-f]{2}|u[\dA-Fa-f]{4}|u\{[\dA-Fa-f]{1,6}\}|U[\dA-Fa-f]{8}|[0-3][0-7]{2}|[abeEfnrtv0]|[^\dA-Za-z\r\n])`;

/** The escapes of JSON, and of string literals in Python, Ruby, Go, JavaScript, Rust and shells. */
export const BACKSLASH_ESCAPES: Decoding = {
  pattern: new RegExp([HEX_BYTES, OCTAL_BYTES, ONE_ESCAPE].join("|"), "g"),
  decode(escape) {
    if (escape.length === 2) return LETTERS[escape.charAt(1)] ?? escape.charAt(1);
    const codes = escape
      .split("\\")
      .slice(1)
      .map((one) => (/^\d/.test(one) ? parseInt(one, 8) : parseInt(one.replace(/^.\{?/, ""), 16)));
    return codes.length > 1 ? Buffer.from(codes).toString() : characterOf(codes[0] ?? 0);
  },
};

const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'" };

export const HTML_ESCAPES: Decoding = {
  pattern: /&(?:amp|lt|gt|quot|apos|#\d{1,7}|#[xX][\dA-Fa-f]{1,6});/g,
  decode: (escape) => ENTITIES[escape.slice(1, -1)] ?? characterOf(Number(`0${escape.slice(2, -1)}`)),
};
