import type { DryRunOptions } from "../contracts/environment.js";
import type { Leftover, PruneResult } from "../contracts/results.js";
import { dueReleases, isSparedNote, stray, straysAmong } from "../rollout/decision/clean-up.js";
import type { Conclusion } from "../rollout/decision/step.js";
import { drive } from "../rollout/loop.js";
import { findRelease, hasTraffic } from "../rollout/model/queries.js";
import { WORKERS_DOWN } from "../rollout/model/service.js";
import { leftoverOf, leftoversOf } from "../rollout/reports.js";
import type { Reader } from "../rollout/world.js";
import { findMachines } from "../rollout/steps/sweep.js";
import { note, type CommandContext } from "./command.js";

/** Machines that carry the environment's tags and that no stack knows: those that a prune removes, and the others. */
export async function findStrays(reader: Reader): Promise<{ strays: Leftover[]; leftAlone: Leftover[] }> {
  const { strays, leftAlone } = straysAmong(await findMachines(reader), reader.state);
  return {
    strays: strays.map(({ id, release }) =>
      stray("machine", id, `It is tagged for ${release}, but no stack knows it.`),
    ),
    leftAlone,
  };
}

async function prunable(reader: Reader): Promise<{ planned: Leftover[]; leftAlone: Leftover[] }> {
  const { world, state } = reader;
  const condemned = state.releases.filter(({ id, role }) => role === "condemned" && !hasTraffic(state, id));
  const releases = [...condemned, ...dueReleases(state, world.clock.date().getTime(), true)].filter(
    ({ adopted }) => !adopted,
  );
  const reports = releases
    .filter(({ note }) => !isSparedNote(note))
    .map((release) => leftoverOf(release, release.role === "standby" ? "The standby has expired." : undefined));
  const { strays, leftAlone } = await findStrays(reader);
  return { planned: [...reports, ...strays], leftAlone };
}

export async function prune(
  context: CommandContext,
  { dryRun }: DryRunOptions,
): Promise<Conclusion & Pick<PruneResult, "pruned"> & { strays?: Leftover[] }> {
  const state = await context.readExisting();
  if (!state) return { outcome: "ok", pruned: [] };
  if (dryRun) {
    const { planned, leftAlone } = await prunable(context.reader(state));
    return { outcome: "ok", pruned: planned, strays: leftAlone };
  }

  return context.locked("prune", async (session) => {
    const startedAt = context.world.clock.date();
    const { planned } = await prunable(session);
    const spared = session.state.releases
      .filter(({ note }) => isSparedNote(note))
      .map((release) => leftoverOf(release));
    const conclusion = await drive(session, "prune");
    const left = leftoversOf(session.state);
    const remains = ({ id }: Leftover): boolean => [...left, ...session.state.releases].some((one) => one.id === id);
    const hasRun = !conclusion.error || conclusion.error.code === WORKERS_DOWN;
    const pruned = hasRun ? [...planned, ...spared].filter((one) => !remains(one)) : [];
    const isSpared = (id: string): boolean => isSparedNote(findRelease(session.state, id)?.note ?? null);
    const stuck = planned.filter((one) => remains(one) && !isSpared(one.id)).map(({ id }) => id);
    const error = {
      code: "prune-incomplete" as const,
      message: `Could not remove ${stuck.join(", ")}.`,
      hint: "Mend the cause given under leftovers, and run `cutover prune` again.",
    };
    const result: Conclusion = !conclusion.error && stuck.length > 0 ? { outcome: "error", error } : conclusion;
    if (pruned.length + stuck.length > 0)
      await note(
        session,
        "prune",
        startedAt,
        result.outcome,
        result.error?.message ?? `Removed ${pruned.map(({ id }) => id).join(", ")}.`,
      );
    return { ...result, pruned };
  });
}
