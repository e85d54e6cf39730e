// The text of a config file for tests, with timings that waste no time.

class Code {
  constructor(readonly text: string) {}
}

/** Source text to put in the config as it is, such as a function or `secret(process.env.TOKEN)`. */
export function code(text: string): Code {
  return new Code(text);
}

export const CHECKS = [
  { path: "/healthz", timeout: "20s" },
  { path: "/version", version: { json: "version" }, timeout: "20s" },
];

/** Waits are short, and deadlines long enough for a machine under load. A test that runs into one shortens it. */
export const FAST = {
  interval: "50ms",
  passes: 2,
  healthyDeadline: "60s",
  switchDeadline: "30s",
  maxOutage: "10s",
  watch: "100ms",
  drain: "0s",
  lease: "20s",
};

export interface ConfigParts {
  /** Default: "shop". */
  app?: string;
  /** The environment's name. Default: "test". */
  name?: string;
  /** Source text, such as `ec2({ … })`. Default: the local platform with the test app. */
  platform?: string;
  /** Overrides for the options of `local`. */
  local?: Record<string, unknown>;
  /** Overrides for the environment's keys. */
  environment?: Record<string, unknown>;
  /** Top-level keys, such as `state`. */
  top?: Record<string, unknown>;
  /** Source text before the config: imports and functions. All of "cutover" is imported already. */
  preamble?: string;
}

/** A value as source text. Keys with an undefined value are left out. */
export function source(value: unknown): string {
  if (value instanceof Code) return value.text;
  if (Array.isArray(value)) return `[${value.map(source).join(", ")}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const entries = Object.entries(value).filter(([, field]) => field !== undefined);
  return `{ ${entries.map(([key, field]) => `${JSON.stringify(key)}: ${source(field)}`).join(", ")} }`;
}

export function configText(port: number, parts: ConfigParts = {}): string {
  const platform = parts.platform ?? `local(${source({ port, command: ["node", "app.mjs"], ...parts.local })})`;
  const environment = { platform: code(platform), checks: CHECKS, ...FAST, ...parts.environment };
  const config = { app: parts.app ?? "shop", ...parts.top, environments: { [parts.name ?? "test"]: environment } };
  return [
    'import { custom, defineConfig, digitalocean, ec2, local, secret } from "cutover";',
    parts.preamble ?? "",
    `export default defineConfig(${source(config)});`,
    "",
  ].join("\n");
}
