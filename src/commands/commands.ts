// Every command, bound to a world. The library and the simulation differ only in the world that they supply.
import type { CommandOptions, Environment } from "../contracts/environment.js";
import type {
  CanaryResult,
  DestroyResult,
  HistoryResult,
  PlanResult,
  PruneResult,
  PulumiResult,
  Result,
  RollbackResult,
  StatusResult,
} from "../contracts/results.js";
import type { World } from "../rollout/world.js";
import { abort } from "./abort.js";
import { adopt } from "./adopt.js";
import { canary } from "./canary.js";
import { deploy } from "./deploy.js";
import { destroy } from "./destroy.js";
import { execute, type Command } from "./execute.js";
import { history } from "./history.js";
import { lock } from "./lock.js";
import { plan } from "./plan.js";
import { promote } from "./promote.js";
import { prune } from "./prune.js";
import { pulumi } from "./pulumi.js";
import { resume } from "./resume.js";
import { rollback } from "./rollback.js";
import { status } from "./status.js";

export type Commands = Omit<Environment, "app" | "name">;

type Own<R> = Omit<R, keyof Result>;

/** Makes the world for one command. A read-only one writes nothing, not even a key. */
export type WorldSource = (options: { readOnly: boolean }) => Promise<World>;

export function bindCommands(newWorld: WorldSource): Commands {
  const run = async <Fields extends object>(
    options: CommandOptions,
    blank: Fields,
    command: Command<Fields>,
    readOnly = false,
  ): Promise<Result & Fields> => {
    const world = await newWorld({ readOnly });
    try {
      return await execute(world, options, blank, command);
    } finally {
      await world.engine.close();
    }
  };
  const noLock = { lock: null, interrupted: null, running: null };
  return {
    plan: (version, options = {}) =>
      run<Own<PlanResult>>(options, { plan: null }, (call) => plan(call, version, options), true),
    deploy: (version, options = {}) => run(options, {}, (call) => deploy(call, version, options)),
    promote: (version, options = {}) => run(options, {}, (call) => promote(call, version)),
    abort: (options = {}) => run(options, {}, (call) => call.outlastingStore(() => abort(call))),
    rollback: (version, options = {}) =>
      run<Own<RollbackResult>>(options, { rollback: null }, (call) =>
        options.dryRun
          ? rollback(call, version, options)
          : call.outlastingStore(() => rollback(call, version, options)),
      ),
    canary: (options = {}) =>
      run<Own<CanaryResult>>(options, { checks: [], drifted: false, interrupted: null }, (call) =>
        canary(call, options),
      ),
    status: (options = {}) => run<Own<StatusResult>>(options, noLock, status),
    history: (options = {}) => run<Own<HistoryResult>>(options, { runs: [] }, (call) => history(call, options)),
    resume: (options = {}) => run(options, {}, resume),
    adopt: (options = {}) => run(options, {}, adopt),
    pulumi: (stack, args, options = {}) =>
      run<Own<PulumiResult>>(options, { exitCode: null, stdout: "" }, (call) => pulumi(call, stack, args)),
    prune: (options = {}) => run<Own<PruneResult>>(options, { pruned: [] }, (call) => prune(call, options)),
    lock: (action, options = {}) => run<Own<StatusResult>>(options, noLock, (call) => lock(call, action, options)),
    destroy: (options = {}) => run<Own<DestroyResult>>(options, { owned: [] }, (call) => destroy(call, options)),
  };
}
