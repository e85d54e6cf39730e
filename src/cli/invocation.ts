import type { CommandOptions, Environment, OpenOptions } from "../contracts/environment.js";
import type * as results from "../contracts/results.js";

export type Opener = (options: OpenOptions) => Promise<Environment>;

export const INIT_PLATFORMS = ["local", "digitalocean", "ec2"] as const;

export type InitPlatform = (typeof INIT_PLATFORMS)[number];

export type CommandName = Exclude<keyof Environment, "app" | "name"> | "init";

/** Every command's flags, under the names that commander gives them. */
export interface Flags extends Pick<CommandOptions, "lockWait"> {
  config?: string;
  env?: string;
  json?: boolean;
  verbose?: boolean;
  promote?: boolean;
  replace?: boolean;
  keepFailed?: boolean;
  irreversible?: boolean;
  allowDelete?: boolean;
  dryRun?: boolean;
  from?: string;
  currentConfig?: boolean;
  rollback?: boolean;
  viaDns?: boolean;
  metricsFile?: string;
  limit?: number;
  message?: string;
  yes?: boolean;
  platform?: InitPlatform;
  ci?: "github";
}

/** What the command line asks for. The command is null where it names none that exists. */
export interface Invocation {
  command: CommandName | null;
  args: string[];
  flags: Flags;
  /** The answer, where the command line alone gives it: a usage error, the help or the version. */
  answer?: { error: results.ErrorReport } | { text: string };
}

export interface InitResult extends results.Result {
  files: { path: string; written: boolean }[];
  /** What to do now, one sentence each. */
  next: string[];
}

/** The result of any command. */
export type CommandResult = results.Result &
  Partial<
    results.StatusResult &
      results.HistoryResult &
      results.PlanResult &
      results.RollbackResult &
      results.PruneResult &
      results.DestroyResult &
      results.CanaryResult &
      results.PulumiResult &
      InitResult & { text: string }
  >;
