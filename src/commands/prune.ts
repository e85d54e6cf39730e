import type { DryRunOptions } from "../contracts/environment.js";
import type { Leftover, PruneResult } from "../contracts/results.js";
import { dueReleases } from "../rollout/decision/clean-up.js";
import { drive, type Conclusion } from "../rollout/loop.js";
import { leftoverOf, leftoversOf } from "../rollout/reports.js";
import type { Reader } from "../rollout/session.js";
import { stray, straysAmong } from "../rollout/steps/sweep.js";
import { note, type Invocation } from "./command.js";

/** Machines that carry the environment's tags, and that neither a stack nor the journal's leftovers know. */
export async function findStrays({ world, state, signal }: Reader): Promise<Leftover[]> {
  const machines = straysAmong((await world.platform.findMachines?.(signal)) ?? [], state);
  return machines.map(({ id, release }) => stray("machine", id, `It is tagged for ${release}, but no stack knows it.`));
}

async function prunable(reader: Reader): Promise<Leftover[]> {
  const { world, state } = reader;
  const condemned = state.releases.filter(({ id, role }) => role === "condemned" && id !== state.holder);
  const releases = [...condemned, ...dueReleases(state, world.clock.date().getTime(), true)].filter(
    ({ adopted }) => !adopted,
  );
  const reports = releases.map((release) =>
    leftoverOf(release, release.role === "standby" ? "The standby has expired." : undefined),
  );
  return [...reports, ...(await findStrays(reader))];
}

export async function prune(
  call: Invocation,
  { dryRun }: DryRunOptions,
): Promise<Conclusion & Pick<PruneResult, "pruned">> {
  const state = await call.readExisting();
  if (!state || dryRun) return { outcome: "ok", pruned: state ? await prunable(call.reader(state)) : [] };

  return call.locked("prune", async (session) => {
    const startedAt = call.world.clock.date();
    const planned = await prunable(session);
    const conclusion = await drive(session, "prune");
    const left = leftoversOf(session.state);
    const remains = ({ id }: Leftover): boolean => [...left, ...session.state.releases].some((one) => one.id === id);
    const pruned = conclusion.error ? [] : planned.filter((one) => !remains(one));
    const stuck = planned.filter(remains).map(({ id }) => id);
    const error = {
      code: "prune-incomplete",
      message: `Could not remove ${stuck.join(", ")}.`,
      hint: "Mend the cause given under leftovers, and run `cutover prune` again.",
    };
    const result: Conclusion = !conclusion.error && stuck.length > 0 ? { outcome: "error", error } : conclusion;
    if (planned.length > 0)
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
