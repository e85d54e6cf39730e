// The library's entry point: the commands on the real world, and what follows a command once it has its result.
import { resolve } from "node:path";
import { bindCommands, type Call } from "../commands/commands.js";
import { loadConfig, loadDespiteEnvFile } from "../config/load.js";
import type { Environment, OpenOptions } from "../contracts/environment.js";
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

/** The commands that webhooks are told of. */
const ANNOUNCED = [
  "deploy",
  "restart",
  "promote",
  "rollback",
  "prune",
  "abort",
  "resume",
  "adopt",
  "destroy",
  "canary",
];

/** Rejects with a CutoverError if the config is bad. It touches nothing. */
export async function openEnvironment(options: OpenOptions = {}): Promise<Environment> {
  const { config, skippedLines } = options.skipBadEnvLines
    ? await loadDespiteEnvFile(options)
    : { config: await loadConfig(options), skippedLines: [] };
  const store = await openStore(config);
  // A listener that throws must not break the command.
  const emit: EventListener = (event) => ifPossible(() => options.onEvent?.(event));

  async function followUp({ command, version, options: given }: Call, result: Result): Promise<void> {
    const warn = (warning: string): void => {
      result.warnings.push(mask(warning));
      emit({ type: "warning", message: mask(warning) });
    };
    const { dryRun, metricsFile } = given;
    for (const line of skippedLines) warn(`${line} This command went on without that line.`);
    // A spare needs none of the app's secrets, so it is normal for `prepare` to run without them.
    for (const { where } of command === "prepare" ? [] : config.unsetSecrets) warn(describeUnset(where));
    if (command === "canary" && metricsFile !== undefined) {
      const path = resolve(options.cwd ?? ".", metricsFile);
      await writeMetrics(path, result as CanaryResult).catch((error: unknown) => warn(messageOf(error)));
    }
    const isDryRun = dryRun && (command === "rollback" || command === "prune");
    if (config.notify.length === 0 || isDryRun || !ANNOUNCED.includes(command)) return;
    const { notify } = await import("../hooks/notify.js");
    (await notify(config.notify, { command, version, by: currentActor(), result })).forEach(warn);
  }

  const commands = bindCommands(({ readOnly }) => realWorld(config, store, emit, readOnly, options.cwd), followUp);
  return { ...commands, app: config.app, name: config.environment };
}
