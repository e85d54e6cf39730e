// The schema of `checks`: requests, functions and commands.
import { types } from "node:util";
import * as z from "zod";
import type { Check, CheckFunction, EnvironmentConfig, HttpCheck, VersionSource } from "../contracts/config.js";
import { ifPossible } from "../system/attempts.js";
import { containsSecret } from "../system/secrets.js";
import { callable, either, hasKey, headers, keys, period, positiveDuration, text } from "./fields.js";
import { commandWords } from "./platforms/inputs.js";

const statusCode = z.int().min(100).max(599);
const statuses = either<number[]>((value) =>
  Array.isArray(value) ? z.array(statusCode).min(1, "must not be empty") : statusCode.transform((code) => [code]),
);

const pattern = z.unknown().transform((given, context) => {
  const expression = typeof given === "string" || types.isRegExp(given) ? ifPossible(() => new RegExp(given)) : null;
  // With an empty alternative it matches anything, and the match has a place for each group.
  const groups = expression && new RegExp(`${expression.source}|`, expression.flags).exec("")?.slice(1);
  if (expression && groups?.length === 1)
    return { source: expression.source, flags: expression.flags.replace(/[gy]/g, "") };
  context.addIssue({ code: "custom", message: "must be a regular expression with one group, such as /build (\\w+)/" });
  return z.NEVER;
});

const versionSource = either<VersionSource>((value) => {
  const reading = { pattern: pattern.optional(), short: z.boolean().optional() };
  if (hasKey(value, "header")) return keys({ header: headers.keyType, ...reading });
  if (hasKey(value, "json")) return keys({ json: text, ...reading });
  if (hasKey(value, "pattern") || hasKey(value, "short")) return keys(reading);
  return z.custom<"body">(
    (given) => given === "body",
    'must be { json: "a.b" }, { header: "x-version" }, { pattern: /build (\\w+)/ } or "body"',
  );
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
  headers: headers.optional(),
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

const commandCheck = keys({
  command: commandWords.refine(
    (words) => !words.some(containsSecret),
    "holds a secret, which `ps` would show to every user. Have the command read it from a variable",
  ),
  name: text.optional(),
  timeout,
}).transform(({ command, name, timeout: timeoutMs }): Check => ({
  kind: "command",
  name: name ?? command.join(" "),
  command,
  directory: ".",
  variables: {},
  timeoutMs,
}));

const check = either<Check>((value) => {
  if (typeof value === "function") return z.preprocess((run) => ({ run }), functionCheck);
  if (hasKey(value, "command")) return commandCheck;
  return hasKey(value, "run") ? functionCheck : httpCheck;
});

/** Commands get the config's folder and the environment's name, which the schema does not know. */
export function placed(checks: Check[], place: Pick<EnvironmentConfig, "directory" | "app" | "environment">): Check[] {
  const { directory, app, environment } = place;
  const variables = { CUTOVER_APP: app, CUTOVER_ENV: environment, CUTOVER_ENVIRONMENT: environment };
  return checks.map((one) => (one.kind === "command" ? { ...one, directory, variables } : one));
}

export const checksSchema = z.array(check).min(1, 'must have at least one check, such as { path: "/healthz" }');
