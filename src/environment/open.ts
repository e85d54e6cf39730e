// The library's entry point: the commands on the real world, and what follows a command once it has its result.
import { resolve } from "node:path";
import { bindCommands, type Commands } from "../commands/commands.js";
import { loadConfig } from "../config/load.js";
import type { Environment, OpenOptions } from "../contracts/environment.js";
import { messageOf } from "../contracts/errors.js";
import type { EventListener } from "../contracts/events.js";
import type { Result } from "../contracts/results.js";
import { openStore } from "../state/stores/open.js";
import { mask } from "../system/secrets.js";
import { describeUnset } from "../system/unset-secrets.js";
import { currentActor } from "./actor.js";
import { writeMetrics } from "./metrics.js";
import { realWorld } from "./real-world.js";

function afterEach(commands: Commands, amend: (result: Result) => void): Commands {
  const amended = Object.entries(commands).map(([name, command]: [string, (...args: never[]) => Promise<Result>]) => [
    name,
    async (...args: never[]) => {
      const result = await command(...args);
      amend(result);
      return result;
    },
  ]);
  return Object.fromEntries(amended) as Commands;
}

/** Rejects with a CutoverError if the config is bad. It touches nothing. */
export async function openEnvironment(options: OpenOptions = {}): Promise<Environment> {
  const config = await loadConfig(options);
  const store = await openStore(config);
  const emit: EventListener = (event) => {
    try {
      options.onEvent?.(event);
    } catch {
      // Whoever only watches a deploy must not be able to break it.
    }
  };
  const commands = afterEach(
    bindCommands(({ readOnly }) => realWorld(config, store, emit, readOnly)),
    (result) => config.unsetSecrets.forEach(({ where }) => warn(result, describeUnset(where))),
  );

  function warn(result: Result, warning: string): void {
    const message = mask(warning);
    result.warnings.push(message);
    emit({ type: "warning", message });
  }

  async function announce<R extends Result>(
    command: string,
    version: string | undefined,
    running: Promise<R>,
    isDryRun = false,
  ): Promise<R> {
    const result = await running;
    if (config.notify.length === 0 || isDryRun) return result;
    const { notify } = await import("../hooks/notify.js");
    for (const warning of await notify(config.notify, {
      command,
      version: version ?? null,
      by: currentActor(),
      result,
    }))
      warn(result, warning);
    return result;
  }

  return {
    ...commands,
    app: config.app,
    name: config.environment,
    deploy: (version, given) => announce("deploy", version, commands.deploy(version, given)),
    promote: (version, given) => announce("promote", version, commands.promote(version, given)),
    rollback: (version, given) => announce("rollback", version, commands.rollback(version, given), given?.dryRun),
    prune: (given) => announce("prune", undefined, commands.prune(given), given?.dryRun),
    abort: (given) => announce("abort", undefined, commands.abort(given)),
    resume: (given) => announce("resume", undefined, commands.resume(given)),
    adopt: (given) => announce("adopt", undefined, commands.adopt(given)),
    destroy: (given) => announce("destroy", undefined, commands.destroy(given)),
    async canary(given = {}) {
      const result = await commands.canary(given);
      if (given.metricsFile !== undefined) {
        const path = resolve(options.cwd ?? ".", given.metricsFile);
        await writeMetrics(path, result).catch((error: unknown) => warn(result, messageOf(error)));
      }
      return announce("canary", undefined, Promise.resolve(result));
    },
  };
}
