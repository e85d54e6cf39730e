// From a config file to one environment's checked config.
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { Connection, Endpoint, EnvironmentConfig, StateConfig } from "../contracts/config.js";
import type { OpenOptions } from "../contracts/environment.js";
import { invalid, messageOf } from "../contracts/errors.js";
import { isCi } from "../system/ci.js";
import { registerSecret } from "../system/secrets.js";
import { findConfigFile, importConfigFile } from "./import-file.js";
import { parseConfig, suggest } from "./issues.js";
import { configSchema, timingOf, type ParsedEnvironment } from "./schema.js";

type ParsedState = ReturnType<typeof configSchema.parse>["state"];

const DEFAULT_PORTS = { http: 80, https: 443 };

function chooseEnvironment(
  all: Record<string, ParsedEnvironment>,
  given: string | undefined,
): [string, ParsedEnvironment] {
  const entries = Object.entries(all);
  const names = Object.keys(all);
  const chosen = given === undefined && entries.length === 1 ? entries[0] : entries.find(([name]) => name === given);
  if (chosen) return chosen;
  const hint = "Name one with --env, or set CUTOVER_ENV.";
  if (given === undefined)
    throw invalid("environment-required", `The config has several environments: ${names.join(", ")}.`, hint);
  throw invalid("unknown-environment", `The config has no environment "${given}". ${suggest(given, names)}`, hint);
}

function resolveState(state: ParsedState, directory: string): StateConfig {
  const { url: given, ...s3 } = state ?? {};
  const url = given?.trim() || ".cutover";
  const [, bucket, prefix = ""] = /^s3:\/\/([^/?#@\s]+)(?:\/([^?#]*))?$/.exec(url) ?? [];
  if (bucket) return { kind: "s3", bucket, prefix: prefix.split("/").filter(Boolean).join("/"), ...s3 };
  if (url.startsWith("file:///")) return { kind: "directory", path: fileURLToPath(url) };
  if (/^[a-z][a-z0-9]*:\//i.test(url)) {
    const hint =
      "For another S3 service, write state: { url, endpoint, region }. For another Pulumi backend, set pulumi.backend.";
    throw invalid("invalid-config", 'state must be "s3://bucket/prefix", with no query, or a directory.', hint);
  }
  return { kind: "directory", path: resolve(directory, url.replace(/^~(?=\/)/, homedir())) };
}

function readAuthority(ca: string | undefined, directory: string, key: string): string | undefined {
  if (ca === undefined || ca.includes("-----BEGIN")) return ca;
  try {
    return readFileSync(resolve(directory, ca), "utf8");
  } catch (error) {
    throw invalid("invalid-config", `${key} is neither PEM text nor a file that can be read: ${messageOf(error)}`);
  }
}

function resolveEndpoint(
  { direct = {}, ...given }: ParsedEnvironment["endpoint"],
  directory: string,
  key: string,
): Endpoint {
  const protocol = given.protocol ?? "http";
  const ca = readAuthority(given.ca, directory, `${key}.ca`);
  const outer: Connection = { protocol, port: given.port ?? DEFAULT_PORTS[protocol], host: given.host, ca };
  const directProtocol = direct.protocol ?? protocol;
  return {
    ...outer,
    direct: {
      protocol: directProtocol,
      port: direct.port ?? (directProtocol === protocol ? outer.port : DEFAULT_PORTS[directProtocol]),
      host: direct.host ?? outer.host,
      ca: readAuthority(direct.ca, directory, `${key}.direct.ca`) ?? ca,
    },
  };
}

export async function loadConfig(options: Omit<OpenOptions, "onEvent"> = {}): Promise<EnvironmentConfig> {
  const file = findConfigFile(options.config, options.cwd ?? process.cwd());
  const directory = dirname(file);
  const { app, state, pulumi, environments } = parseConfig(configSchema, await importConfigFile(file));
  const [environment, parsed] = chooseEnvironment(
    environments,
    options.environment || process.env.CUTOVER_ENV || undefined,
  );
  const { platform, checks, autoPromote, hooks, notify, stacks } = parsed;

  if (isCi() && !state?.url?.trim() && (platform.kind === "digitalocean" || platform.kind === "ec2")) {
    throw invalid(
      "state-required",
      "state is unset, and CI is set: the runner's disk would take the journal with it.",
      'Set state to "s3://bucket/prefix", or to a directory that outlives the job.',
    );
  }
  // Whoever has a webhook's URL can post to it.
  for (const { webhook } of notify) registerSecret(webhook);
  for (const stack of stacks) if (stack.scope === "ref" && stack.passphrase) registerSecret(stack.passphrase);

  return {
    ...{ file, directory, app, environment, pulumi, platform, checks, autoPromote, hooks, notify, stacks },
    ...timingOf(parsed),
    unsetSecrets: [],
    state: resolveState(state, directory),
    endpoint: resolveEndpoint(parsed.endpoint, directory, `environments.${environment}.endpoint`),
  };
}
