import type { Result } from "../contracts/results.js";
import type { CommandName, CommandResult } from "./invocation.js";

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

const NOTHING_KNOWN: Result = {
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
