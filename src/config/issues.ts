// The sentences that say which key of a config is wrong.
import { closest, distance } from "fastest-levenshtein";
import type * as z from "zod";

export type Path = readonly PropertyKey[];

function formatPath(path: Path): string {
  const parts = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`));
  return parts.join("").replace(/^\./, "") || "The config";
}

/** `Did you mean "x"?` where one of `known` is near, else the whole list. */
export function suggest(given: string, known: string[]): string {
  const lower = known.map((name) => name.toLowerCase());
  const word = given.toLowerCase();
  const nearest = lower.length > 0 ? closest(word, lower) : "";
  const match =
    distance(word, nearest) <= Math.max(2, Math.floor(word.length / 3))
      ? nearest
      : lower.find((name) => word.length > 2 && (name.includes(word) || word.includes(name)));
  const name = known[lower.indexOf(match ?? "")];
  return name === undefined ? `Choose from: ${known.join(", ")}.` : `Did you mean "${name}"?`;
}

/** Only the kind of value, since the value itself may be a secret. */
function kindOf(value: unknown): string {
  if (value === null || Number.isNaN(value)) return String(value);
  if (Array.isArray(value)) return "a list";
  return typeof value === "object" ? "an object" : `a ${typeof value}`;
}

const EXPECTED: Record<string, string> = {
  array: "a list",
  boolean: "true or false",
  int: "a whole number",
  object: "an object",
  record: "an object",
};

export function describeIssue(issue: z.core.$ZodIssue, prefix: Path): string[] {
  const path = [...prefix, ...issue.path];
  const key = formatPath(path);
  if (issue.code === "unrecognized_keys") {
    // `keys` in fields.ts puts the known keys there, since zod gives an issue no other place for data.
    const known = issue.message.split(",");
    return issue.keys.map((name) => `${formatPath([...path, name])} is not a known key. ${suggest(name, known)}`);
  }
  if (issue.code === "invalid_key") return issue.issues.flatMap((inner) => describeIssue(inner, path));
  if (issue.input === undefined && (issue.code === "invalid_type" || issue.code === "invalid_value")) {
    return [`${key} is required, but is missing or undefined.`];
  }
  if (issue.code === "invalid_type") {
    const isQuoted = typeof issue.input === "string" && /^(\d+|true|false)$/.test(issue.input);
    const expected = EXPECTED[issue.expected] ?? `a ${issue.expected}`;
    return [`${key} must be ${expected}, not ${kindOf(issue.input)}.${isQuoted ? " Write it without quotes." : ""}`];
  }
  if (issue.code === "invalid_value") {
    const given = typeof issue.input === "string" ? issue.input : "";
    return [`${key} is not an allowed value. ${suggest(given, issue.values.map(String))}`];
  }
  if (issue.code === "too_small" && issue.origin === "number") return [`${key} must be at least ${issue.minimum}.`];
  if (issue.code === "too_big" && issue.origin === "number") return [`${key} must be at most ${issue.maximum}.`];
  const sentence = /^[a-z]/.test(issue.message) ? `${key} ${issue.message}` : `${key}: ${issue.message}`;
  return [/[.?]$/.test(sentence) ? sentence : `${sentence}.`];
}
