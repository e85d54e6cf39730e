import * as z from "zod";
import type { Check, CheckFunction, HttpCheck, VersionSource } from "../contracts/config.js";
import { callable, either, hasKey, keys, period, positiveDuration, text } from "./fields.js";

const headerName = z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/, "is not a valid header name");
const headerValue = z.string().regex(/^[\t\x20-\x7e\x80-\xff]*$/, "must be Latin-1 text on one line");

const statusCode = z.int().min(100).max(599);
const statuses = either<number[]>((value) =>
  Array.isArray(value) ? z.array(statusCode).min(1, "must not be empty") : statusCode.transform((code) => [code]),
);

const versionSource = either<VersionSource>((value) => {
  if (hasKey(value, "header")) return keys({ header: headerName });
  if (hasKey(value, "json")) return keys({ json: text });
  return z.custom<"body">((given) => given === "body", 'must be { json: "a.b" }, { header: "x-version" } or "body"');
});

const timeout = positiveDuration.prefault("5s");

export const httpCheckKeys = keys({
  name: text.optional(),
  path: z.string().startsWith("/", 'must start with "/"').default("/"),
  method: z
    .string()
    .regex(/^[A-Za-z]+$/, 'must be an HTTP method, such as "GET"')
    .toUpperCase()
    .default("GET"),
  headers: z.record(headerName, headerValue).optional(),
  body: z.string().optional(),
  timeout,
  status: statuses.optional(),
  fatalStatus: statuses.optional(),
  contains: text.optional(),
  json: z.record(text, z.json()).optional(),
  maxLatency: positiveDuration.optional(),
  certValidFor: period.optional(),
  version: versionSource.optional(),
});

const httpCheck = httpCheckKeys.transform(
  ({ name, timeout: timeoutMs, maxLatency, certValidFor, ...rest }): HttpCheck => {
    // The query is left out of the name, because it may carry a token.
    const standardName = `${rest.method} ${rest.path.replace(/\?.*/s, "")}`;
    return {
      kind: "http",
      name: name ?? standardName,
      timeoutMs,
      maxLatencyMs: maxLatency,
      certValidForMs: certValidFor,
      ...rest,
    };
  },
);

const functionCheck = keys({ run: callable<CheckFunction>(), name: text.optional(), timeout }).transform(
  ({ run, name, timeout: timeoutMs }): Check => {
    const ownName = ["", "run"].includes(run.name) ? "function check" : run.name;
    return { kind: "function", name: name ?? ownName, run, timeoutMs };
  },
);

const check = either<Check>((value) => {
  if (typeof value === "function") return z.preprocess((run) => ({ run }), functionCheck);
  return hasKey(value, "run") ? functionCheck : httpCheck;
});

export const checksSchema = z.array(check).min(1, 'must have at least one check, such as { path: "/healthz" }');
