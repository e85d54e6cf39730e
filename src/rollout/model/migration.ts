// What the journal knows of migrations. Neither a rejected release nor a rollback undoes one.
import type { Aftermath } from "../../contracts/results.js";
import { raiseOrder } from "./order.js";
import { releaseOf, withRole } from "./queries.js";
import type { MigrationRecord, Run, State } from "./state.js";

/** This and `finishMigration` change the state in place, so only the fold may call them. */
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

/** How far the migration of the run's release got, even if an earlier run staged that release. A rollback has none. */
export function migrationOf({ migration }: State, run: Pick<Run, "id" | "green" | "command">): Aftermath["migration"] {
  if (!migration || run.command === "rollback" || (migration.run !== run.id && migration.id !== run.green))
    return undefined;
  return migration.isFinished ? "ran" : "unfinished";
}

/** A migration that an earlier run began and did not finish. It may have left the database between two schemas. */
export function halfRunMigration({ migration, run }: State): MigrationRecord | undefined {
  return migration && !migration.isFinished && migration.run !== run?.id ? migration : undefined;
}
