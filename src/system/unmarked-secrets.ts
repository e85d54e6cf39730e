// Finds credentials that the user has not wrapped in `secret()`, and has them masked in output. That changes nothing
// that is stored.
import { credentialsIn, isPrivate, looksRandom, secretParts } from "./secret-parts.js";
import { secretFinder } from "./secrets.js";

/** Under these keys, a name such as DB_PASSWORD says what its value is. */
const NAMED_VALUES = ["env", "headers"];

const known = new Set<string>();

function maskParts(parts: string[], whole: string): void {
  const newParts = parts.filter((part) => part.trim() !== "" && !known.has(part));
  for (const part of newParts) known.add(part);
  if (newParts.length > 0) secretFinder().addParts(newParts, whole);
}

/** Has the secret parts of a value masked, without registering the value itself as a secret. */
export function maskPartsOf(secret: string): void {
  maskParts(secretParts(secret), secret);
}

/** A path is no credential, even under a name such as PWD. It only says where something is. */
function isPath(name: string, value: string): boolean {
  return /^(?:OLD)?PWD$/.test(name) || (/^[.~]?\//.test(value) && !looksRandom(value));
}

function isData(value: unknown): value is object {
  return Array.isArray(value) || Object.prototype.toString.call(value) === "[object Object]";
}

/**
 * Searches the data for credentials to mask: passwords in URLs and connection strings, and variables and headers whose
 * names mark them as credentials.
 */
export function maskCredentialsIn(data: unknown): void {
  const seen = new Set<object>();
  const visit = (value: unknown, key: string, parent: string): void => {
    if (typeof value === "string") {
      maskParts(credentialsIn(value), value);
      if (NAMED_VALUES.includes(parent) && isPrivate(key, value) && !isPath(key, value))
        maskParts([value, ...secretParts(value)], value);
    } else if (isData(value) && !seen.has(value)) {
      seen.add(value);
      // Descriptors are read so that no getter runs, because a getter is the user's code.
      for (const [name, field] of Object.entries(Object.getOwnPropertyDescriptors(value)))
        visit(field.value, name, key);
    }
  };
  visit(data, "", "");
}
