import type { DestroyOptions, Environment } from "../contracts/environment.js";
import type { CommandName, CommandResult, Invocation } from "./invocation.js";

type LockAction = Parameters<Environment["lock"]>[0];

/** Calls the library's method for a command. The parser has made sure of the required arguments. */
export function dispatch(
  environment: Environment,
  command: Exclude<CommandName, "init">,
  { args, flags }: Invocation,
  { signal, confirm }: Pick<DestroyOptions, "signal" | "confirm">,
): Promise<CommandResult> {
  const [first = "", ...rest] = args;
  const common = { signal, lockWait: flags.lockWait };
  const { promote, replace, keepFailed, irreversible, allowDelete, dryRun, rollback, viaDns, metricsFile } = flags;
  switch (command) {
    case "plan":
    case "deploy":
      return environment[command](first, { ...common, promote, replace, keepFailed, irreversible, allowDelete });
    case "promote":
      return environment.promote(args[0], common);
    case "rollback":
      return environment.rollback(args[0], {
        ...common,
        dryRun,
        keepFailed,
        from: flags.from,
        currentConfig: flags.currentConfig,
      });
    case "abort":
    case "status":
    case "resume":
    case "adopt":
      return environment[command](common);
    case "canary":
      return environment.canary({ ...common, rollback, viaDns, metricsFile });
    case "history":
      return environment.history({ ...common, limit: flags.limit });
    case "pulumi":
      return environment.pulumi(first, rest, common);
    case "prune":
      return environment.prune({ ...common, dryRun });
    case "lock":
      return environment.lock(first as LockAction, { ...common, message: flags.message });
    case "destroy":
      return environment.destroy({ ...common, yes: flags.yes, confirm });
  }
}
