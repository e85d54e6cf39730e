import { invalid } from "../contracts/errors.js";
import { newPlaceholder, placeholdersIn } from "./unset-secrets.js";

const MASK = "[secret]";
/** Shorter lines of a multi-line secret, such as a lone brace, would mask innocent text. */
const SHORTEST_MASKED_LINE = 8;

interface Registry {
  values: Set<string>;
  /** Every spelling of every value, longest first. */
  spellings: string[];
}

// On the global object, because a config file may import another copy of this module than the one that prints.
const REGISTRY = Symbol.for("cutover.secrets");
const registry = ((globalThis as { [REGISTRY]?: Registry })[REGISTRY] ??= { values: new Set(), spellings: [] });

function spellingsOf(value: string): string[] {
  const lines = value.split(/\r?\n/).map((line) => line.trim());
  const wellFormed = Buffer.from(value).toString();
  return [
    value,
    value.trim(),
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(wellFormed),
    ...[Buffer.from(value).toString("base64"), ...lines].filter((text) => text.length >= SHORTEST_MASKED_LINE),
  ];
}

export function registerSecret(value: string): void {
  if (value.trim() === "" || registry.values.has(value)) return;
  registry.values.add(value);
  registry.spellings = [...new Set([...registry.spellings, ...spellingsOf(value)])].sort((a, b) => b.length - a.length);
}

/**
 * Returns the value, and has it masked in all output. An empty value is usually an unset variable: whatever needs it is
 * refused.
 */
export function secret(value: string | undefined): string {
  if (typeof value !== "string" || value.trim() === "") {
    const placeholder = newPlaceholder(secret);
    if (placeholder !== null) return placeholder;
    throw invalid("empty-secret", "secret() was given an empty value.", "Set the environment variable that it reads.");
  }
  // Tracing would find a registered placeholder from every function that calls this one.
  if (placeholdersIn(value).length === 0) registerSecret(value);
  return value;
}

export function knownSecrets(): string[] {
  return [...registry.values];
}

export function containsSecret(text: string): boolean {
  return registry.spellings.some((spelling) => text.includes(spelling));
}

/** Hides every known secret: whole, line by line, and in its JSON, URL and base64 forms. Masking twice changes nothing. */
export function mask(text: string): string {
  let pieces = text.split(MASK);
  for (const spelling of registry.spellings) pieces = pieces.flatMap((piece) => piece.split(spelling));
  return pieces.join(MASK);
}
