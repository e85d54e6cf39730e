// Finds the parts of a value that are secret by themselves, such as the password in a URL. They have to be masked too,
// because a program may take a URL or a key file apart and print one piece.
import { unescape } from "node:querystring";
import { parseJson } from "./attempts.js";

const PRIVATE_NAME =
  /(?:pass(?:word|wd|phrase)|(?<![a-z])pass|pwd|secret|token|credentials?|signature|(?<![a-z])(?:sig|auth|jwt)|authorization|(?:account|access|api|app|auth|client|encryption|licen[cs]e|master|private|secret|shared|signing)[_.-]?key(?:[_-]?(?:base|data))?)$/i;
/** These names may also belong to harmless settings, so their value counts only if it looks like a key. */
const DOUBTFUL_NAME = /(?:key|code|salt|pepper)$|password|secret|token/i;
const PUBLIC_NAME =
  /(?:cache|public|publishable|partition|routing|sort|object)[_-]?key$|[_-](?:file|path|dir|ur[il]|endpoint|host|name|id|arn|region|header|type|issuer|audience|ttl|lifetime|expiry|timeout)$/i;
const SETTING = /^(?:true|false|yes|no|on|off|none|null|required?)$/i;

/** How many layers are unpacked. For example, a key may be in JSON that is itself in base64. */
const DEEPEST_NESTING = 3;
const SHORTEST_PIECE = 6;

/** Whether the text changes between digits, small letters and capitals more often than words and names do. */
export function looksRandom(text: string): boolean {
  const changes = text.match(/[a-z](?=[A-Z\d])|[A-Z](?=[a-z\d])|\d(?=[A-Za-z])/g)?.length ?? 0;
  return text.length >= 16 && changes >= text.length / 4 && !/\s/.test(text);
}

/** Whether a variable, a header or a field of this name holds a credential. */
export function isPrivate(name: string, value: string): boolean {
  if (PRIVATE_NAME.test(name)) return !SETTING.test(value);
  const isKeyLike = value.length >= 16 || (value.length >= 8 && /\d/.test(value) && /[a-z]/i.test(value));
  return DOUBTFUL_NAME.test(name) && !PUBLIC_NAME.test(name) && isKeyLike;
}

/**
 * Finds the passwords in URLs. Parsers disagree on a password with an unescaped "@" or "/", so this returns each
 * possibility.
 */
function urlPasswords(text: string): string[] {
  return text
    .split("://")
    .slice(1)
    .flatMap((rest) => [
      /^[^\s:/?#[]*:([^\s/?#]+)@(?!sha256:)/.exec(rest)?.[1],
      /^[^\s:/?#[]*:(?!\d+[\s/?,;"'])((?:(?!\?\w+=).){1,1000})@(?!sha256:)/.exec(rest)?.[1],
    ])
    .filter((password) => password !== undefined);
}

/**
 * Splits a password at the characters that end a part of a URL. A parser that stops at one may quote the piece before
 * or after it in its error.
 */
function piecesOf(password: string): string[] {
  const pieces = password.split(/[/?#@]/);
  return pieces.length > 1 ? pieces.filter(({ length }) => length >= SHORTEST_PIECE) : [];
}

/** Finds tokens that stand in a URL as its user name, as in https://TOKEN@host and https://TOKEN:x-oauth-basic@host. */
function tokenUsers(text: string): string[] {
  const users = text.match(/(?<=:\/\/)[\w.~+%-]{16,1000}(?=(?::(?:x-oauth-basic|api_token|[xX])?)?@)/g) ?? [];
  return users.filter((user) => /\d/.test(user) || looksRandom(user));
}

/** Go's `user:password@tcp(host)/db`, and Oracle's `jdbc:oracle:thin:user/password@host`. */
const DSN_PASSWORDS = [/^[^\s:/]*:(?!\/\/)(.+)@(?:tcp[46]?\(|unix\(|\/)/, /^jdbc:oracle:\w+:[^\s/@]+\/"?(.+?)"?@/];

/**
 * What ends the value of a `name=value` pair, depending on the character before the pair. After "?", for example, the
 * value ends at "&".
 */
const ENDS: Record<string, RegExp> = { "?": /[&#\s]/, "&": /[&#\s]/, ";": /;/, ",": /,/, " ": /\s/ };
const NEXT_PAIR = /[;,&] ?[\w .-]{1,40}=|\s[\w.-]{1,40} ?=|;?\s*$/;
const QUOTED = /^(?:'((?:\\.|''|[^'])*)'|"((?:\\.|""|[^"])*)"|\{((?:\}\}|[^}])*)\})/;
const LONGEST_VALUE = 8192;

/**
 * Returns each way to read the value at the start of `rest`, since formats differ in how they quote and end a value.
 */
function valuesAt(rest: string, delimiter: string): string[] {
  const [, single, double, braced] = QUOTED.exec(rest) ?? [];
  const quoted = single ?? double ?? braced;
  if (quoted !== undefined) return [quoted, quoted.replace(/\\(.)/g, "$1"), quoted.replace(/(['"}])\1/g, "$1")];
  const own = ENDS[delimiter];
  const isInQuery = delimiter === "?" || delimiter === "&";
  const values = [own, isInQuery ? undefined : NEXT_PAIR].flatMap((end) => (end ? rest.split(end, 1) : []));
  return isInQuery ? values.flatMap((value) => [value, value.replaceAll("+", " ")]) : values;
}

/**
 * Finds the values whose names mark them as credentials, in a URL's query, a connection string or a file of settings.
 */
function namedValues(text: string, pair: RegExp): string[] {
  return [...text.matchAll(pair)].flatMap(({ 0: match, 1: name = "", index }) => {
    if (!PRIVATE_NAME.test(name) && !DOUBTFUL_NAME.test(name)) return [];
    const start = index + match.length;
    const [rest = ""] = text.slice(start, start + LONGEST_VALUE).split(/[\r\n]/, 1);
    const delimiter = text.endsWith("; ", index) ? ";" : text.charAt(index - 1);
    return valuesAt(rest, delimiter).filter((value) => isPrivate(name, value));
  });
}

const PAIR = /(?<![\w.-])([\w.-]{1,60}) ?= ?/g;
const PAIR_OR_YAML = /(?<![\w.-])([\w.-]{1,60})(?: ?= ?|: +)/g;

function withDecoded(parts: string[]): string[] {
  return [...new Set(parts.flatMap((part) => [part, unescape(part)]))].filter((part) => part.trim() !== "");
}

function logins(text: string): string[] {
  const inUrls = urlPasswords(text).flatMap((password) => [password, ...piecesOf(password)]);
  return [...inUrls, ...tokenUsers(text), ...DSN_PASSWORDS.flatMap((pattern) => pattern.exec(text)?.[1] ?? [])];
}

/**
 * Finds obvious credentials in a text that was not marked as a secret. A script's `$VARIABLE` and a path do not count.
 */
export function credentialsIn(text: string): string[] {
  if (!/[@=]/.test(text)) return [];
  const named = namedValues(text, PAIR).filter((value) => !value.startsWith("/"));
  return withDecoded([...logins(text), ...named].filter((value) => !/^["']?\$[({A-Z_]/.test(value)));
}

/** Finds long random words, such as the token in a webhook's path. Parts of a host name and commit ids do not count. */
function randomWords(text: string): string[] {
  const words = text.match(/(?<![\w+.@-])[\w+-]{20,}(?![\w+.-])/g) ?? [];
  return words.filter((word) => looksRandom(word) && !/^[\da-f]{40}$/.test(word));
}

function jsonParts(value: unknown, name: string, depth: number): string[] {
  if (typeof value === "object" && value !== null) {
    const inherits = Array.isArray(value);
    return Object.entries(value).flatMap(([key, inner]) => jsonParts(inner, inherits ? name : key, depth));
  }
  if (typeof value !== "string" && typeof value !== "number") return [];
  const text = String(value);
  const isOwn = isPrivate(name, text) || (looksRandom(text) && /^[\w+/=-]+$/.test(text));
  return [...(isOwn ? [text] : []), ...secretParts(text, depth + 1)];
}

function fromBase64(text: string): string[] {
  if (!/^[\w+/-]{8,}={0,2}$/.test(text)) return [];
  const decoded = Buffer.from(text, "base64").toString();
  return /^[ -~\r\n\t]+$/.test(decoded) && /[:=]/.test(decoded) ? [decoded] : [];
}

/**
 * Returns the parts of a secret that are secret by themselves. Its host, its user and the like are left out, because an
 * error is of little use without them.
 */
export function secretParts(secret: string, depth = 0): string[] {
  const text = secret.trim();
  if (depth > DEEPEST_NESTING) return [];
  const json = /^[{[]/.test(text) ? parseJson(text) : undefined;
  if (typeof json === "object" && json !== null) return [...new Set(jsonParts(json, "", depth))];
  const wrapped = [
    ...(/^(?:[\w-]+: *)?(?:Bearer|Basic|Token|Bot|ApiKey|Key) +(\S+)$/i.exec(text)?.slice(1) ?? []),
    ...fromBase64(text),
  ];
  const parts = [
    ...logins(text),
    ...namedValues(text, PAIR_OR_YAML),
    // `user:password`, with or without a host after it. A host and its port look much the same.
    ...(/^(?!jdbc:|arn:)[\w.@+-]+:(?!\/\/|\d{1,5}(?:$|[,/]))((\S+)@[\w.:/-]+|\S+)$/.exec(text)?.slice(1) ?? []),
    ...(/:\/\/|,/.test(text) && !/\s/.test(text) ? randomWords(text) : []),
    ...wrapped.flatMap((inner) => [inner, ...secretParts(inner, depth + 1)]),
  ];
  return withDecoded(parts.filter(Boolean)).filter((part) => part !== text);
}

const COMMON_WORD =
  /^(?:password|passwd|secret|postgres(?:ql)?|mariadb|mongodb|rabbitmq|database|default|example|production|staging|development|testing|docker|localhost)$/i;

const PUBLIC_PAIR = /\b(?:user(?:name| id)?|uid|host|server|database|dbname)"? ?[=:] ?"?([\w.-]+)/gi;

/** The user, the scheme, the host and the database that a URL or a connection string names. */
export function namesIn(text: string): Set<string> {
  const [, login = "", place = ""] = /^([\w+:.-]*:(?:\/\/[^:@/]*)?)(?:.*@([^?]*))?/.exec(text) ?? [];
  const named = [...text.matchAll(PUBLIC_PAIR)].map(([, value]) => value ?? "");
  return new Set([login, place, ...named].flatMap((name) => name.split(/[+:/.,()]/)));
}

/** Whether ordinary output would contain this part by chance, like the password in postgres://app:app@db. */
export function isOrdinary(part: string, names: Set<string>): boolean {
  const isShort = part.length < 4 || /^(?:[A-Za-z][a-z]{0,4}|\d{1,5})$/.test(part);
  const isKeyLike = looksRandom(part) || (part.length >= 16 && /\d/.test(part));
  return isShort || COMMON_WORD.test(part) || (names.has(part) && !isKeyLike);
}
