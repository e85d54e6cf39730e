// What the journal knows of migrations, which no rejection and no rollback undoes.
import type { Aftermath } from "../../contracts/results.js";
import { raiseOrder } from "./order.js";
import { releaseOf, withRole } from "./queries.js";
import type { MigrationRecord, Run, State } from "./state.js";

/** Changes the fold's own copy of the state. */
export function beginMigration(state: State, release: string): void {
  const { id, version, irreversible } = releaseOf(state, release);
  state.migration = { id, version, run: state.run?.id ?? "", isFinished: false };
  raiseOrder(state, state.run?.options.order, { version, hasOnlyMigrated: true });
  const live = state.past.find((past) => past.id === withRole(state, "live")?.id);
  if (live && irreversible) live.barrier = { id, version };
}

export function finishMigration({ migration }: State, release: string): void {
  if (migration?.id === release) migration.isFinished = true;
}

/** That of the run's release, also where an earlier run staged it. A rollback has none. */
export function migrationOf({ migration }: State, run: Pick<Run, "id" | "green" | "command">): Aftermath["migration"] {
  if (!migration || run.command === "rollback" || (migration.run !== run.id && migration.id !== run.green))
    return undefined;
  return migration.isFinished ? "ran" : "unfinished";
}

/** An earlier run's, which may have left the database between two schemas. */
export function halfRunMigration({ migration, run }: State): MigrationRecord | undefined {
  return migration && !migration.isFinished && migration.run !== run?.id ? migration : undefined;
}
