import type { Json } from "../contracts/json.js";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Undefined if the text is not JSON. */
export function parseJson(text: string): Json | undefined {
  try {
    return JSON.parse(text) as Json;
  } catch {
    return undefined;
  }
}

/** Like `parseJson`, but numbers become strings as they were written: version 1.10 is not version 1.1. */
export function parseJsonAsText(text: string): Json | undefined {
  if (parseJson(text) === undefined) return undefined;
  return parseJson(text.replace(STRING_OR_NUMBER, (token) => (token.startsWith('"') ? token : `"${token}"`)));
}

/** Follows "a.b" or "items.0.id". A key may itself contain dots. */
export function valueAt(value: Json | undefined, path: string): Json | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  const child = (key: string): Json | undefined =>
    Object.hasOwn(value, key) ? (value as Record<string, Json>)[key] : undefined;
  let found = child(path);
  for (let dot = path.indexOf("."); found === undefined && dot !== -1; dot = path.indexOf(".", dot + 1)) {
    found = valueAt(child(path.slice(0, dot)), path.slice(dot + 1));
  }
  return found;
}
