import { invalid } from "../contracts/errors.js";
import { literalSpellings, SecretFinder, type Span } from "./secret-finder.js";
import { ABOUT_ENV_FILES, newPlaceholder, placeholdersIn } from "./unset-secrets.js";

const MASK = "[secret]";

interface Registry {
  values: Set<string>;
  /** The literal spellings of every value, longest first. */
  spellings: string[];
}

// On the global object, because a config file may import another copy of this module than the one that prints.
const REGISTRY = Symbol.for("cutover.secrets");
const registry = ((globalThis as { [REGISTRY]?: Registry })[REGISTRY] ??= { values: new Set(), spellings: [] });

let latest = { count: 0, finder: new SecretFinder([]) };

export function registerSecret(value: string): void {
  if (value.trim() === "" || registry.values.has(value)) return;
  registry.values.add(value);
  const spellings = new Set([...registry.spellings, ...literalSpellings(value)]);
  registry.spellings = [...spellings].sort((a, b) => b.length - a.length);
}

/**
 * Returns the value, and has it masked in all output. An empty value is usually an unset variable: whatever needs it is
 * refused.
 */
export function secret(value: string | undefined): string {
  if (typeof value !== "string" || value.trim() === "") {
    const placeholder = newPlaceholder(secret);
    if (placeholder !== null) return placeholder;
    throw invalid(
      "empty-secret",
      "secret() was given an empty value.",
      `Set the environment variable that it reads. ${ABOUT_ENV_FILES}`,
    );
  }
  // A placeholder is not registered, or it would seem to be needed by every function in the config that calls `secret`.
  if (placeholdersIn(value).length === 0) registerSecret(value);
  return value;
}

export function knownSecrets(): string[] {
  return [...registry.values];
}

/** For the secrets that are known by now. */
export function secretFinder(): SecretFinder {
  const count = registry.values.size;
  if (count !== latest.count) latest = { count, finder: new SecretFinder(knownSecrets()) };
  return latest.finder;
}

/** A secret such as "cret" is also found in the mask itself. */
function cutsIntoMask(text: string, span: Span): boolean {
  return span.some((edge) => text.slice(Math.max(0, edge - MASK.length + 1), edge + MASK.length - 1).includes(MASK));
}

/** A part of the text, with one mask for each run of overlapping spans. */
export function hide(text: string, spans: Span[], [from, to]: Span = [0, text.length]): string {
  let shown = "";
  let done = from;
  for (const [start, end] of spans.filter((span) => !cutsIntoMask(text, span)).sort(([a], [b]) => a - b)) {
    if (end <= done || start >= to) continue;
    if (start >= done || shown === "") shown += text.slice(done, Math.max(done, start)) + MASK;
    done = end;
  }
  return shown + text.slice(done, Math.max(done, to));
}

/** Whether `mask` would hide any of it. */
export function containsSecret(text: string): boolean {
  return secretFinder()
    .find(text)
    .some((span) => !cutsIntoMask(text, span));
}

/**
 * Hides every known secret: whole, line by line, and in JSON escapes, URL escapes and base64. Masking twice changes
 * nothing. Output that comes in chunks or lines needs a MaskedStream.
 */
export function mask(text: string): string {
  const spans = secretFinder().find(text);
  return spans.length === 0 ? text : hide(text, spans);
}

/** A shorter secret, such as "false" or "5432", is a setting, and plain values equal it by chance. */
const SHORTEST_CREDENTIAL = 6;

/** Not for output: two texts that give the same differ only in credentials, as after a rotation. */
export function withoutCredentials(text: string): string {
  const credentials = knownSecrets().filter(({ length }) => length >= SHORTEST_CREDENTIAL);
  return hide(text, new SecretFinder(credentials).find(text));
}

/** Hides literal spellings only. For hashes that are stored, which must not change when `mask` learns a spelling. */
export function maskForHash(text: string): string {
  let pieces = text.split(MASK);
  for (const spelling of registry.spellings) pieces = pieces.flatMap((piece) => piece.split(spelling));
  return pieces.join(MASK);
}
