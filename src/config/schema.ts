// The config file's schema: from what users write to what contracts/config.ts describes.
import * as z from "zod";
import { HOOK_NAMES } from "../contracts/config.js";
import type { Hook, HookFunction, HookName, PlatformDefinition, Timing } from "../contracts/config.js";
import { EXIT_CODES, type Outcome } from "../contracts/results.js";
import { PLATFORMS } from "../platforms/registry.js";
import { checksSchema } from "./check-schema.js";
import { callable, duration, either, hasKey, keys, period, port, positiveDuration, refuse, text } from "./fields.js";
import { stacksSchema } from "./stack-schema.js";

const SWITCH_HOOK_TIMEOUT_MS = 60_000;
const HOOK_TIMEOUT_MS = 15 * 60_000;

const name = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w.-]{0,39}$/,
    "must be 1 to 40 letters, digits, dots, dashes and underscores, and start with a letter or digit",
  );

const platform = either<PlatformDefinition>((value) => {
  const known = Object.entries(PLATFORMS).find(
    ([kind]) => hasKey(value, "kind") && (value as PlatformDefinition).kind === kind,
  );
  if (!known) return refuse("must be local({…}), digitalocean({…}), ec2({…}) or custom({…})");
  const { kind, options } = value as PlatformDefinition;
  return z.preprocess(() => options, known[1].schema).transform((parsed) => ({ kind, options: parsed }));
});

const connection = {
  protocol: z.enum(["http", "https"]).optional(),
  port: port.optional(),
  host: z
    .string()
    .regex(/^[\w.-]+$/, 'must be a bare host name, such as "shop.example.com"')
    .optional(),
  ca: text.optional(),
};

export const endpointSchema = keys({ ...connection, direct: keys(connection).optional() });

const hookBody = either<HookFunction | string[]>((value) => {
  if (typeof value === "function") return callable<HookFunction>();
  if (Array.isArray(value)) return z.array(z.string()).refine((words) => Boolean(words[0]), "must name a command");
  return refuse('must be a function, or a command as a list such as ["npm", "run", "migrate"]: no shell is used');
});

function hook(hookName: HookName): z.ZodType<Hook> {
  const standard = hookName.endsWith("Switch") ? SWITCH_HOOK_TIMEOUT_MS : HOOK_TIMEOUT_MS;
  return either<Hook>((value) =>
    typeof value === "object" && !Array.isArray(value)
      ? keys({ run: hookBody, timeout: positiveDuration.optional() }).transform(({ run, timeout }) => ({
          run,
          timeoutMs: timeout ?? standard,
        }))
      : hookBody.transform((run) => ({ run, timeoutMs: standard })),
  );
}

const httpUrl = z.url({
  protocol: /^https?$/,
  error: (issue) => (issue.input === undefined ? undefined : "must be an http or https URL"),
});

/** The key must be there, but the variable that it reads may be unset. */
const webhook = either<string | undefined>((value) =>
  value === undefined || value === "" ? z.unknown().transform(() => undefined) : httpUrl,
);

const notification = keys({ webhook, on: z.array(z.enum(Object.keys(EXIT_CODES) as Outcome[])).optional() });

export const environmentKeys = keys({
  platform,
  endpoint: endpointSchema.default({}),
  checks: checksSchema,
  interval: duration.prefault("2s"),
  passes: z.int().min(1).default(5),
  healthyDeadline: positiveDuration.prefault("10m"),
  switchDeadline: positiveDuration.prefault("5m"),
  maxOutage: duration.prefault("30s"),
  watch: duration.prefault("1m"),
  failureLimit: z.int().min(0).default(2),
  drain: duration.prefault("30s"),
  keepBlue: period.prefault("0s"),
  autoPromote: z.boolean().default(true),
  versionProof: z.boolean().default(true),
  lease: duration.refine((ms) => ms >= 500, "must be at least 500ms").prefault("30s"),
  timeouts: keys({ up: positiveDuration.prefault("30m"), destroy: positiveDuration.prefault("10m") }).prefault({}),
  hooks: keys(Object.fromEntries(HOOK_NAMES.map((hookName) => [hookName, hook(hookName).optional()]))).default({}),
  notify: z.array(notification).default([]),
  stacks: stacksSchema.default([]),
});

export type ParsedEnvironment = z.output<typeof environmentKeys>;

const environment = environmentKeys.transform((parsed, context) => {
  const complain = (key: string, message: string): void => context.addIssue({ code: "custom", path: [key], message });
  if (parsed.versionProof && !parsed.checks.some((check) => check.kind === "http" && check.version)) {
    complain(
      "checks",
      'has no check that reads the version, so an old build could pass for the new one. Add one, such as { path: "/version", version: "body" }, or set versionProof: false',
    );
  }
  if ((parsed.passes - 1) * parsed.interval > parsed.healthyDeadline) {
    complain("healthyDeadline", "is shorter than `passes` rounds take at this `interval`, so no release could pass");
  }
  return parsed;
});

export function timingOf(parsed: ParsedEnvironment): Timing {
  return {
    intervalMs: parsed.interval,
    passes: parsed.passes,
    healthyDeadlineMs: parsed.healthyDeadline,
    switchDeadlineMs: parsed.switchDeadline,
    maxOutageMs: parsed.maxOutage,
    watchMs: parsed.watch,
    failureLimit: parsed.failureLimit,
    drainMs: parsed.drain,
    keepBlueMs: parsed.keepBlue,
    leaseMs: parsed.lease,
    upTimeoutMs: parsed.timeouts.up,
    destroyTimeoutMs: parsed.timeouts.destroy,
  };
}

export const stateKeys = keys({
  url: z.string().optional(),
  endpoint: httpUrl.optional(),
  region: text.optional(),
  profile: text.optional(),
});

const backendUrl = z
  .string()
  .regex(/^[a-z][a-z0-9]*:\/\/./, 'must be a URL, such as "https://api.pulumi.com" or "s3://bucket"');

export const pulumiKeys = keys({
  backend: backendUrl.optional(),
  org: text.optional(),
  secretsProvider: text.optional(),
});

export const configSchema = keys({
  app: name,
  state: either<z.output<typeof stateKeys>>((value) =>
    typeof value === "object" ? stateKeys : z.string().transform((url) => ({ url })),
  ).optional(),
  pulumi: pulumiKeys.default({}),
  environments: z
    .record(name, environment)
    .refine((all) => Object.keys(all).length > 0, "must have at least one environment"),
});
