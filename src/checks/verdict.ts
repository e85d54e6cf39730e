// Compares an HTTP reply with what a check expects. Each function named "…Flaw" returns why the reply fails, or null.
import { isDeepStrictEqual } from "node:util";
import type { HttpCheck, VersionSource } from "../contracts/config.js";
import type { Json } from "../contracts/json.js";
import type { CheckResult } from "../contracts/results.js";
import { parseJson } from "../system/attempts.js";
import { systemClock } from "../system/clock.js";
import { formatDuration } from "../system/durations.js";
import { excerpt } from "../system/printable.js";
import { mask } from "../system/secrets.js";
import { isShortFor, isVersion } from "../system/versions.js";
import type { HttpReply } from "./exchange.js";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Like `parseJson`, but numbers become strings as they were written: version 1.10 is not version 1.1. */
function parseJsonAsText(text: string): Json | undefined {
  if (parseJson(text) === undefined) return undefined;
  return parseJson(text.replace(STRING_OR_NUMBER, (token) => (token.startsWith('"') ? token : `"${token}"`)));
}

/** Finds the value at a path such as "a.b" or "items.0.id". A key may itself contain dots. */
function valueAt(value: Json | undefined, path: string): Json | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  const child = (key: string): Json | undefined =>
    Object.hasOwn(value, key) ? (value as Record<string, Json>)[key] : undefined;
  let found = child(path);
  for (let dot = path.indexOf("."); found === undefined && dot !== -1; dot = path.indexOf(".", dot + 1)) {
    found = valueAt(child(path.slice(0, dot)), path.slice(dot + 1));
  }
  return found;
}

const LONGEST_QUOTE = 80;
const NOT_JSON = "the reply is not JSON";

function quote(value: Json): string {
  return typeof value === "string"
    ? `"${excerpt(value, LONGEST_QUOTE)}"`
    : excerpt(JSON.stringify(value), LONGEST_QUOTE);
}

function statusFlaw(
  { status: expected }: HttpCheck,
  { status, headers, body }: HttpReply,
  fatal: boolean,
): string | null {
  if (status === null) return null;
  if (!fatal && (expected ? expected.includes(status) : status >= 200 && status < 300)) return null;
  const flaw = fatal
    ? `saw the fatal status ${status}`
    : `expected status ${expected?.join(" or ") ?? "2xx"}, saw ${status}`;
  if (headers.location) return `${flaw}, a redirect to ${quote(mask(headers.location).replace(/\?.*/, ""))}`;
  return /^\s*(<|$)/.test(body) ? flaw : `${flaw}: ${quote(body)}`;
}

type VersionRule = Exclude<VersionSource, "body">;

/** The text where the rule expects the version: in a header, in a JSON field, or the whole body. */
function textAt({ header, json }: VersionRule, { headers, body }: HttpReply): string {
  if (header === undefined && json === undefined) return body.trim();
  const value =
    header === undefined ? valueAt(parseJsonAsText(body), json ?? "") : valueAt(headers, header.toLowerCase());
  return typeof value === "string" ? value.trim() : "";
}

function versionText(rule: VersionRule, reply: HttpReply): string {
  const text = textAt(rule, reply);
  return rule.pattern ? (new RegExp(rule.pattern.source, rule.pattern.flags).exec(text)?.[1]?.trim() ?? "") : text;
}

function versionFlaw(rule: VersionRule, reply: HttpReply, seen: string, expected: string): string | null {
  if (seen === expected) return null;
  const flaw = `expected version "${expected}"`;
  if (isShortFor(seen, expected))
    return rule.short
      ? null
      : `${flaw}, saw its start ${quote(seen)}. To accept that, add short: true to the check's version`;
  if (seen !== "") return `${flaw}, saw ${quote(seen)}`;
  const text = textAt(rule, reply);
  if (text !== "") return `${flaw}, but the pattern finds none in ${quote(text)}`;
  if (rule.header !== undefined) return `${flaw}, but the reply has no ${rule.header} header`;
  if (rule.json === undefined) return `${flaw}, but the reply is empty`;
  return `${flaw}, but ${parseJson(reply.body) === undefined ? NOT_JSON : `the reply has none at ${rule.json}`}`;
}

function contentFlaw({ contains, json }: HttpCheck, { body }: HttpReply): string | null {
  if (contains !== undefined && !body.includes(contains)) return `the reply does not contain ${quote(contains)}`;
  if (!json) return null;
  const document = parseJson(body);
  if (document === undefined) return `${NOT_JSON}: ${quote(body)}`;
  for (const [path, expected] of Object.entries(json)) {
    const seen = valueAt(document, path);
    if (isDeepStrictEqual(seen, expected)) continue;
    return `expected ${path} to be ${quote(expected)}, ${seen === undefined ? "but it is missing" : `saw ${quote(seen)}`}`;
  }
  return null;
}

function latencyFlaw({ maxLatencyMs = Infinity }: HttpCheck, { latencyMs }: HttpReply): string | null {
  return latencyMs > maxLatencyMs ? `took ${latencyMs}ms, more than the ${maxLatencyMs}ms allowed` : null;
}

/** Plain HTTP passes, because the same checks also run where there is no certificate yet. */
function certificateFlaw({ certValidForMs }: HttpCheck, { certExpiresAt }: HttpReply): string | null {
  if (certValidForMs === undefined || certExpiresAt === null) return null;
  const leftMs = certExpiresAt.getTime() - systemClock.date().getTime();
  if (leftMs >= certValidForMs) return null;
  return `the certificate expires in ${formatDuration(leftMs)}, sooner than the ${formatDuration(certValidForMs)} required`;
}

export function checkReply(
  check: HttpCheck,
  reply: HttpReply,
  expected: string | null,
): Pick<CheckResult, "reason" | "fatal" | "version"> {
  const fatal = reply.status !== null && (check.fatalStatus?.includes(reply.status) ?? false);
  const wrongStatus = statusFlaw(check, reply, fatal);
  const rule = check.version === "body" ? {} : check.version;
  const seen = rule ? versionText(rule, reply) : "";
  const reason =
    wrongStatus ??
    reply.fault ??
    (rule && expected !== null ? versionFlaw(rule, reply, seen, expected) : null) ??
    contentFlaw(check, reply) ??
    latencyFlaw(check, reply) ??
    certificateFlaw(check, reply);
  if (seen === expected) return { reason, fatal, version: seen };
  // The whole body of an error reply may be one word, such as "Unauthorized". That must not be reported as a version.
  const isErrorWord = seen === reply.body.trim() && wrongStatus !== null && /^[A-Za-z]*$/.test(seen);
  return { reason, fatal, version: isVersion(seen) && !isErrorWord ? mask(seen) : null };
}
