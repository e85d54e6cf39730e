// `--order`, which keeps a slow pipeline from deploying over a later one.
import type { OrderReport } from "../../contracts/results.js";
import { findRelease, hasTraffic, withRole } from "./queries.js";
import type { Run, State } from "./state.js";

/** This and `recordOrder` change the state in place, so only the fold may call them. */
export function raiseOrder(
  state: State,
  order: number | undefined,
  claimant: Omit<NonNullable<State["highest"]>, "order">,
): void {
  const { order: highest = -1, hasOnlyMigrated } = state.highest ?? {};
  if (order !== undefined && (order > highest || (order === highest && hasOnlyMigrated)))
    state.highest = { order, ...claimant };
}

export function recordOrder(state: State, run: Run): void {
  const green = findRelease(state, run.green);
  const order = Math.max(run.options.order ?? -1, green?.order ?? -1);
  if (order < 0 || run.phase !== "clean-up") return;
  if (green && run.outcome === "staged") green.order = order;
  // If a failed release has kept the address, an older one may still replace it, unless the failed one is irreversible.
  if (run.outcome === "attention" && !green?.irreversible) return;
  if (run.outcome === "unchanged" || green?.role === "live") raiseOrder(state, order, { version: run.version });
}

/**
 * The highest `--order` that a deploy has to respect. A release that is staged, or is serving unproven, counts only for
 * as long as that lasts, so an abort withdraws its number.
 */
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
