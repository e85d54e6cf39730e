// What a webhook is sent.
import type { Actor, Result } from "../contracts/results.js";
import { excerpt } from "../system/printable.js";
import { mask } from "../system/secrets.js";

const LONGEST_LINE = 600;

export interface Notice {
  command: string;
  version: string | null;
  by: Actor;
  result: Result;
}

function summary({ command, version, by, result }: Notice): string[] {
  const { app, environment, outcome, serving, url, error, leftovers } = result;
  return [
    `${app ?? "cutover"} ${environment ?? ""}: ${command} ${version ?? ""} → ${outcome}`,
    error?.message,
    serving && `Serving ${serving.version ?? serving.id}${url === null ? "" : ` at ${url}`}`,
    leftovers.length > 0 && `Left over: ${leftovers.map(({ id }) => id).join(", ")}`,
    error?.hint,
    `By ${by.user} on ${by.host} ${by.job ?? ""}`,
  ].filter((line) => typeof line === "string");
}

/** Unescaped, an error that quotes "<!channel>" would call everyone in it. */
function escapeForSlack(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** JSON with `text` for Slack, and the result's fields for programs. */
export function payloadOf(notice: Notice): string {
  const { result, ...run } = notice;
  const lines = summary(notice).map((line) => escapeForSlack(excerpt(line, LONGEST_LINE)));
  const masked = (_key: string, value: unknown): unknown => (typeof value === "string" ? mask(value) : value);
  return JSON.stringify({ text: lines.join("\n"), ...run, ...result }, masked);
}
