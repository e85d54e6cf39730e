// From a config file to one environment's checked config.
import { dirname } from "node:path";
import type { EnvironmentConfig, Notification } from "../contracts/config.js";
import type { OpenOptions } from "../contracts/environment.js";
import { CutoverError, invalid, messageOf } from "../contracts/errors.js";
import { isCi } from "../system/ci.js";
import { unsetIn } from "../system/placeholders.js";
import { registerSecret, secret } from "../system/secrets.js";
import { maskCredentialsIn } from "../system/unmarked-secrets.js";
import { perhapsFromUnset } from "../system/unset-secrets.js";
import { placed } from "./checks.js";
import { withDefaults } from "./defaults.js";
import { resolveService } from "./endpoint.js";
import { isFields, parseConfig } from "./fields.js";
import { findConfigFile, importConfigFile, type EvaluatedConfig } from "./import-file.js";
import { suggest } from "./issues.js";
import { envFileError } from "./load-env.js";
import { configSchema, timingOf } from "./schema.js";
import { setAside, type Remainder } from "./set-aside.js";
import { resolveState } from "./state.js";

type CheckedConfig = ReturnType<typeof configSchema.parse> & Pick<Remainder, "unsetSecrets" | "unsetChecks">;

function chooseEnvironment<T>(all: Record<string, T>, given: string | undefined): [string, T] {
  const entries = Object.entries(all);
  const names = Object.keys(all);
  const chosen = given === undefined && entries.length === 1 ? entries[0] : entries.find(([name]) => name === given);
  if (chosen) return chosen;
  const hint = "Name one with --env, or set CUTOVER_ENV.";
  if (given === undefined)
    throw invalid("environment-required", `The config has several environments: ${names.join(", ")}.`, hint);
  throw invalid("unknown-environment", `The config has no environment "${given}". ${suggest(given, names)}`, hint);
}

/** Reads and checks the whole file. What needs an unset secret is taken out first. */
async function readConfig(file: string, given: string | undefined, skippedLines?: string[]): Promise<CheckedConfig> {
  const evaluated = await importConfigFile(file, skippedLines);
  const { exported, asWritten } = withDefaults(evaluated.exported);
  try {
    const config = checkConfig({ ...evaluated, exported }, given);
    return { ...config, unsetSecrets: config.unsetSecrets.map((one) => ({ ...one, where: asWritten(one.where) })) };
  } catch (error) {
    if (error instanceof CutoverError) throw invalid(error.code, asWritten(error.message), error.hint ?? undefined);
    throw error;
  }
}

/** The environments' names, in the config's order. */
export async function listEnvironments(options: Pick<OpenOptions, "config" | "cwd">): Promise<string[]> {
  const { exported } = await importConfigFile(findConfigFile(options.config, options.cwd ?? process.cwd()));
  const { environments } = exported;
  const names = typeof environments === "object" && environments !== null ? Object.keys(environments) : [];
  return names.length > 0 ? names : Object.keys(parseConfig(configSchema, exported).environments);
}

function checkConfig(evaluated: EvaluatedConfig, given: string | undefined): CheckedConfig {
  const { exported, calls, skippedVariables } = evaluated;
  const { environments } = exported;
  // Hooks and programs inherit the variables.
  maskCredentialsIn({ exported, env: { ...process.env } });
  // A module that Node has cached may hold a placeholder from an earlier evaluation.
  const isWhole = calls.size + skippedVariables.size === 0 && unsetIn(exported).length === 0;
  if (isWhole || !isFields(environments))
    return { ...parseConfig(configSchema, exported), unsetSecrets: [], unsetChecks: new Map() };
  const [chosen] = chooseEnvironment(environments, given);
  const { config, inNoKey, ...unset } = setAside(evaluated, chosen);
  try {
    return { ...parseConfig(configSchema, config), ...unset };
  } catch (error) {
    throw inNoKey.length > 0 ? perhapsFromUnset(messageOf(error), inNoKey) : error;
  }
}

type LoadOptions = Pick<OpenOptions, "config" | "environment" | "cwd">;

/** Loads the config for going back, which a bad line of a .env file must not stop. `skippedLines` describes each one. */
export async function loadDespiteEnvFile(
  options: LoadOptions,
): Promise<{ config: EnvironmentConfig; skippedLines: string[] }> {
  const skippedLines: string[] = [];
  try {
    return { config: await loadConfig(options, skippedLines), skippedLines };
  } catch (error) {
    throw skippedLines.length > 0 ? envFileError([...skippedLines, messageOf(error)]) : error;
  }
}

export async function loadConfig(options: LoadOptions = {}, skippedLines?: string[]): Promise<EnvironmentConfig> {
  const file = findConfigFile(options.config, options.cwd ?? process.cwd());
  const directory = dirname(file);
  const given = options.environment || process.env.CUTOVER_ENV || undefined;
  const { app, state, pulumi, environments, unsetSecrets, unsetChecks } = await readConfig(file, given, skippedLines);
  const [environment, parsed] = chooseEnvironment(environments, given);
  const { platform, autoPromote, hooks, steps, maxErrorRate, analysis, minRequests, whenInconclusive } = parsed;
  const place = { directory, app, environment };
  const checks = placed(parsed.checks, place).map((check, index) =>
    unsetChecks.has(index) ? { ...check, unset: unsetChecks.get(index) } : check,
  );
  const stacks = parsed.stacks.map((stack) =>
    stack.scope !== "ref" && stack.ready && "checks" in stack.ready
      ? { ...stack, ready: { ...stack.ready, checks: placed(stack.ready.checks, place) } }
      : stack,
  );
  const notify: Notification[] = [];
  for (const [position, { webhook, on }] of parsed.notify.entries()) {
    const key = `environments.${environment}.notify[${position}].webhook`;
    if (webhook !== undefined) notify.push({ webhook, on, position });
    else if (!unsetSecrets.some(({ where }) => where.startsWith(key)))
      unsetSecrets.push({ where: key, neededFor: "nothing" });
  }

  if (isCi() && !state?.url?.trim() && (platform.kind === "digitalocean" || platform.kind === "ec2")) {
    throw invalid(
      "state-required",
      "state is unset, and CI is set: the runner's disk would take the journal with it.",
      'Set state to "s3://bucket/prefix", or to a directory that outlives the job.',
    );
  }
  // Whoever has a webhook's URL can post to it.
  for (const { webhook } of notify) registerSecret(webhook);
  for (const query of analysis) if ("prometheus" in query) registerSecret(new URL(query.prometheus).password);
  for (const stack of stacks) if (stack.scope === "ref" && stack.passphrase?.trim()) secret(stack.passphrase);

  return {
    ...{ file, directory, app, environment, pulumi, platform, autoPromote, hooks, notify, stacks },
    ...{ steps, maxErrorRate, analysis, minRequests, whenInconclusive },
    ...timingOf(parsed),
    spare: parsed.spare,
    unsetSecrets,
    state: resolveState(state, directory),
    ...resolveService(parsed, checks, directory, `environments.${environment}`),
  };
}
