import type { EventListener } from "./events.js";
import type { CanaryResult, DestroyResult, HistoryResult, PlanResult, PruneResult } from "./results.js";
import type { MachineResult, PulumiResult, Result, RollbackResult, StateResult, StatusResult } from "./results.js";

export interface OpenOptions {
  /** Default: the nearest orchestrator.config.ts, .mts, .js or .mjs, from `cwd` upward. */
  config?: string | undefined;
  /** Default: CUTOVER_ENV, else the only one. */
  environment?: string | undefined;
  cwd?: string | undefined;
  onEvent?: EventListener | undefined;
  /** For `rollback` and `abort`: a line that `loadEnv()` cannot read stops only what needs its variable. */
  skipBadEnvLines?: boolean | undefined;
}

export interface CommandOptions {
  /** Stops the command cleanly, with the outcome "interrupted". */
  signal?: AbortSignal | undefined;
  /** How long to queue for the lock, such as "10m". */
  lockWait?: string | undefined;
}

export interface PromoteOptions extends CommandOptions {
  /** Leaves out the `steps` that remain. */
  full?: boolean | undefined;
}

export interface DeployOptions extends PromoteOptions {
  /** false stops with green staged. Default: the environment's `autoPromote`. */
  promote?: boolean | undefined;
  replace?: boolean | undefined;
  keepFailed?: boolean | undefined;
  irreversible?: boolean | undefined;
  allowDelete?: boolean | undefined;
  /** Grows with each commit or pipeline. If a higher one has gone live or been staged, the outcome is "superseded". */
  order?: number | undefined;
}

export interface DryRunOptions extends CommandOptions {
  dryRun?: boolean | undefined;
}

export interface RollbackOptions extends DryRunOptions {
  /** Acts only if this version is live or has traffic. */
  from?: string | undefined;
  /** Rebuilds from today's config, instead of using the standby or the release's own inputs. */
  currentConfig?: boolean | undefined;
  /** Keeps the release that is left, until a `prune`. */
  keepFailed?: boolean | undefined;
}

export interface CanaryOptions extends CommandOptions {
  rollback?: boolean | undefined;
  viaDns?: boolean | undefined;
  metricsFile?: string | undefined;
}

export interface HistoryOptions extends CommandOptions {
  /** Default: 20. */
  limit?: number | undefined;
}

export interface LockOptions extends CommandOptions {
  /** Why deploys are frozen. "acquire" needs one. */
  message?: string | undefined;
}

export interface StateOptions extends CommandOptions {
  /** Of the new store's S3 service. */
  endpoint?: string | undefined;
  region?: string | undefined;
}

export interface LogsOptions extends CommandOptions {
  /** Goes on until the signal is aborted. */
  follow?: boolean | undefined;
  /** Default: the release's first. */
  machine?: string | undefined;
}

export interface SshCommandOptions extends CommandOptions, Pick<LogsOptions, "machine"> {
  /** Passes on this process's standard input. If that and its output are a terminal, output goes straight there. */
  attach?: boolean | undefined;
}

export interface ExecOptions extends SshCommandOptions {
  /** Default: "live". */
  release?: string | undefined;
  /** Its standard output comes only as the `bytes` of "command-output" events, and is not masked. */
  raw?: boolean | undefined;
}

export interface DestroyOptions extends CommandOptions {
  yes?: boolean | undefined;
  /** Without `yes`: is shown what would go, and answers whether to go on. With neither, `destroy` refuses. */
  confirm?: ((owned: string[]) => Promise<boolean>) | undefined;
}

/** One method for each command. They do not throw: a failure is a result with an `error`. */
export interface Environment {
  readonly app: string;
  readonly name: string;
  plan(version: string, options?: DeployOptions): Promise<PlanResult>;
  deploy(version: string, options?: DeployOptions): Promise<Result>;
  promote(version?: string, options?: PromoteOptions): Promise<Result>;
  abort(options?: CommandOptions): Promise<Result>;
  rollback(version?: string, options?: RollbackOptions): Promise<RollbackResult>;
  canary(options?: CanaryOptions): Promise<CanaryResult>;
  status(options?: CommandOptions): Promise<StatusResult>;
  history(options?: HistoryOptions): Promise<HistoryResult>;
  resume(options?: CommandOptions): Promise<Result>;
  adopt(options?: CommandOptions): Promise<Result>;
  /** `stack` is a full name, or "address", "live", "staged", "standby", a release's id, or a name from `stacks`. */
  pulumi(stack: string, args: string[], options?: CommandOptions): Promise<PulumiResult>;
  /** `release` is "live" (the default), "staged", "standby", an id, a version, or "failed". */
  logs(release?: string, options?: LogsOptions): Promise<MachineResult>;
  exec(command: string[], options?: ExecOptions): Promise<MachineResult>;
  ssh(release?: string, options?: SshCommandOptions): Promise<MachineResult>;
  prune(options?: DryRunOptions): Promise<PruneResult>;
  lock(action: "status" | "acquire" | "release", options?: LockOptions): Promise<StatusResult>;
  /** `url` is "s3://bucket/prefix", or a directory. Afterwards, set `state` in the config and open the environment again. */
  state(action: "move", url: string, options?: StateOptions): Promise<StateResult>;
  destroy(options?: DestroyOptions): Promise<DestroyResult>;
}
