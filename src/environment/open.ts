// The library's entry point: the commands on the real world, and what follows a command once it has its result.
import { resolve } from "node:path";
import { bindCommands } from "../commands/commands.js";
import { loadConfig, loadDespiteEnvFile } from "../config/load.js";
import type { Commands } from "../contracts/blank-results.js";
import type { CanaryOptions, DryRunOptions, Environment, OpenOptions } from "../contracts/environment.js";
import { messageOf } from "../contracts/errors.js";
import type { EventListener } from "../contracts/events.js";
import type { CanaryResult, Result } from "../contracts/results.js";
import { openStore } from "../state/stores/open.js";
import { ifPossible } from "../system/attempts.js";
import { mask } from "../system/secrets.js";
import { describeUnset } from "../system/unset-secrets.js";
import { currentActor } from "./actor.js";
import { writeMetrics } from "./metrics.js";
import { realWorld } from "./real-world.js";

export { listEnvironments } from "../config/load.js";

type Command = (...args: unknown[]) => Promise<Result>;

/** The commands that webhooks are told of. */
const ANNOUNCED = ["deploy", "promote", "rollback", "prune", "abort", "resume", "adopt", "destroy", "canary"];

/** Rejects with a CutoverError if the config is bad. It touches nothing. */
export async function openEnvironment(options: OpenOptions = {}): Promise<Environment> {
  const { config, skippedLines } = options.skipBadEnvLines
    ? await loadDespiteEnvFile(options)
    : { config: await loadConfig(options), skippedLines: [] };
  const store = await openStore(config);
  // A listener that throws must not break the command.
  const emit: EventListener = (event) => ifPossible(() => options.onEvent?.(event));

  async function followUp(command: string, args: unknown[], result: Result): Promise<void> {
    const warn = (warning: string): void => {
      result.warnings.push(mask(warning));
      emit({ type: "warning", message: mask(warning) });
    };
    const { dryRun, metricsFile } = (args.at(-1) ?? {}) as DryRunOptions & CanaryOptions;
    for (const line of skippedLines) warn(`${line} This command went on without that line.`);
    for (const { where } of config.unsetSecrets) warn(describeUnset(where));
    if (command === "canary" && metricsFile !== undefined) {
      const path = resolve(options.cwd ?? ".", metricsFile);
      await writeMetrics(path, result as CanaryResult).catch((error: unknown) => warn(messageOf(error)));
    }
    const isDryRun = dryRun && (command === "rollback" || command === "prune");
    if (config.notify.length === 0 || isDryRun || !ANNOUNCED.includes(command)) return;
    const { notify } = await import("../hooks/notify.js");
    const version = typeof args[0] === "string" ? args[0] : null;
    (await notify(config.notify, { command, version, by: currentActor(), result })).forEach(warn);
  }

  const commands = bindCommands(({ readOnly }) => realWorld(config, store, emit, readOnly, options.cwd));
  const followed = Object.entries(commands as Record<string, Command>).map(([name, command]) => [
    name,
    async (...args: unknown[]) => {
      const result = await command(...args);
      await followUp(name, args, result);
      return result;
    },
  ]);
  return { ...(Object.fromEntries(followed) as Commands), app: config.app, name: config.environment };
}
