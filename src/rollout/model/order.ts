// `--order`, which keeps a slow pipeline from deploying over a later one.
import type { OrderReport } from "../../contracts/results.js";
import { findRelease, hasTraffic, withRole } from "./queries.js";
import type { Run, State } from "./state.js";

/** Changes the fold's own copy of the state, as `noteOrder` does. */
export function raiseOrder(
  state: State,
  order: number | undefined,
  holder: Omit<NonNullable<State["highest"]>, "order">,
): void {
  const { order: highest = -1, hasOnlyMigrated } = state.highest ?? {};
  if (order !== undefined && (order > highest || (order === highest && hasOnlyMigrated)))
    state.highest = { order, ...holder };
}

export function noteOrder(state: State, run: Run): void {
  const green = findRelease(state, run.green);
  const order = Math.max(run.options.order ?? -1, green?.order ?? -1);
  if (order < 0 || run.phase !== "clean-up") return;
  if (green && run.outcome === "staged") green.order = order;
  // An older release may mend a failed one that has kept the address, unless it cannot run after it.
  if (run.outcome === "attention" && !green?.irreversible) return;
  if (run.outcome === "unchanged" || green?.role === "live") raiseOrder(state, order, { version: run.version });
}

/** A release that is staged or on trial counts only for as long as it is, so an abort takes its number back. */
export function highestOrder(state: State): OrderReport | undefined {
  const { run, highest } = state;
  const staged = withRole(state, "staged");
  const isServing = run?.phase === "forward" && hasTraffic(state, run.green);
  const claims = [
    highest && ({ ...highest, because: highest.hasOnlyMigrated ? "migrated" : "deployed" } as const),
    staged && ({ ...staged, because: "staged" } as const),
    isServing && ({ order: run.options.order, version: run.version, because: "on-trial" } as const),
  ].flatMap((one) =>
    one && one.order !== undefined ? { order: one.order, version: one.version, because: one.because } : [],
  );
  return claims.sort((a, b) => b.order - a.order)[0];
}
