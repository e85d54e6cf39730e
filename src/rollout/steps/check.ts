// Checks at a release's own machines, before the address goes to it.
import { CutoverError } from "../../contracts/errors.js";
import { formatDuration } from "../../system/durations.js";
import { ABORTED } from "../model/fold-run.js";
import { label, runOf } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { findDeath, firstPass, probeMachines, type Verdict } from "../probe.js";
import { examFor } from "../proof.js";
import type { Reader } from "../session.js";
import type { StepContext } from "./context.js";

/** A release's own fault, with its machines' last output. */
export async function rejection(
  { world }: Reader,
  release: Release,
  code: string,
  message: string,
): Promise<CutoverError> {
  const logs = await Promise.all(release.machines.map(async ({ id }) => world.platform.logs?.(id).catch(() => "")));
  const hint = "Mend the release and deploy again. Add --keep-failed to keep a failed machine for debugging.";
  return new CutoverError(code, message, {
    outcome: "rejected",
    hint,
    diagnostics: logs.join("\n").trim() || undefined,
  });
}

function notePass({ session, state }: StepContext, release: Release): void {
  session.facts.add(`checked ${release.id} ${state.moves}`).add(`just passed ${release.id} ${state.moves}`);
}

export async function check(context: StepContext, green: Release): Promise<void> {
  const { session, world, state, signal } = context;
  const { clock, config, platform } = world;
  const { passes, healthyDeadlineMs, intervalMs } = config;
  const exam = examFor(config, state, green);
  await session.step("check", `Check ${label(green)} at its own address`, async (progress) => {
    const startedAt = clock.now();
    let lastFailure = "too few rounds were completed";
    for (let streak = 0; ;) {
      const { kind, reason } = await probeMachines(context, green, exam);
      const elapsedMs = clock.now() - startedAt;
      streak = kind === "passed" ? streak + 1 : 0;
      if (streak >= passes) return `${streak}/${passes} rounds passed`;
      if (kind !== "passed") lastFailure = reason;
      progress(kind === "passed" ? `${streak}/${passes} rounds passed` : reason);
      // A cloud may not yet list a machine that it has just created.
      if (kind === "fatal" || (kind === "dead" && elapsedMs >= platform.readLagMs)) {
        throw await rejection(
          context,
          green,
          kind === "dead" ? "machine-died" : "checks-failed",
          `${label(green)} failed: ${reason}.`,
        );
      }
      if (elapsedMs >= healthyDeadlineMs) {
        const message = `${label(green)} did not pass its checks within ${formatDuration(healthyDeadlineMs)}. Last failure: ${lastFailure}.`;
        throw await rejection(context, green, "checks-failed", message);
      }
      await clock.sleep(intervalMs, signal);
    }
  });
  notePass(context, green);
}

/**
 * One passing round. An instance that has just lost an Elastic IP has no address for a while; being proven and running
 * then has to do, but not for a canary, which acts only on what it has seen.
 */
export async function probeStandby(reader: Reader, standby: Release, isAutomatic: boolean): Promise<Verdict> {
  const verdict = await firstPass(reader, () =>
    probeMachines(reader, standby, examFor(reader.world.config, reader.state, standby)),
  );
  return verdict.kind === "unreachable" && !isAutomatic ? { ...verdict, kind: "passed" } : verdict;
}

export async function recheck(context: StepContext, green: Release): Promise<void> {
  const { session, world, state } = context;
  const run = runOf(state);
  const isStandby = green.role === "standby";
  await session.step("check", `Check ${label(green)} once more`, async () => {
    const { kind, reason } = isStandby
      ? await probeStandby(context, green, run.options.automatic)
      : await firstPass(context, () => probeMachines(context, green, examFor(world.config, state, green)));
    if (kind === "passed") {
      notePass(context, green);
      return reason || null;
    }
    if (!isStandby || run.options.automatic || run.handedOver || green.version === null) {
      throw await rejection(
        context,
        green,
        "checks-failed",
        `${label(green)} failed just before the switch: ${reason}.`,
      );
    }
    await session.record({ type: "green-dropped", condemn: kind === "dead" });
    return `it cannot serve, so ${green.version} will be rebuilt: ${reason}`;
  });
}

/** Going back to a dead machine would end whatever service is left. */
export async function findWayBack(context: StepContext, blue: Release): Promise<void> {
  const { session, world, state } = context;
  let obstacle = await findDeath(context, blue);
  // After an abort, green is not known to be bad, so blue has to show that it is no worse.
  if (obstacle === null && state.run?.failure?.code === ABORTED && blue.proven && state.holder !== null) {
    const { kind, reason } = await firstPass(context, () =>
      probeMachines(context, blue, examFor(world.config, state, blue)),
    );
    if (kind !== "passed" && kind !== "unreachable") obstacle = reason;
  }
  if (obstacle !== null)
    throw new CutoverError("no-way-back", `The address cannot go back to ${label(blue)}: ${obstacle}.`);
  session.facts.add(`can return to ${blue.id} ${state.moves}`);
}
