// What a command answers with.
import type * as results from "../contracts/results.js";
import type { CommandName } from "./program.js";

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

const LOCK_FIELDS = { lock: null, interrupted: null, running: null };

const OWN_FIELDS: Partial<Record<CommandName, Partial<CommandResult>>> = {
  init: { files: [], next: [] },
  plan: { plan: null },
  rollback: { rollback: null },
  canary: { checks: [], drifted: false, interrupted: null },
  status: LOCK_FIELDS,
  lock: LOCK_FIELDS,
  history: { runs: [] },
  pulumi: { exitCode: null, stdout: "" },
  prune: { pruned: [] },
  destroy: { owned: [] },
};

const NOTHING_KNOWN: results.Result = {
  outcome: "ok",
  app: null,
  environment: null,
  url: null,
  live: null,
  staged: null,
  standby: null,
  serving: null,
  leftovers: [],
  warnings: [],
  error: null,
};

/** The base of a result that the library did not make, so that a pipeline finds every field on failure too. */
export function blankResult(command: CommandName | null): CommandResult {
  return { ...NOTHING_KNOWN, ...(command === null ? {} : OWN_FIELDS[command]) };
}
