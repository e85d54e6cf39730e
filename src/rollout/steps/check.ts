// Checks at a release's own machines, before the address goes to it.
import { CutoverError } from "../../contracts/errors.js";
import type { Machine } from "../../contracts/platform.js";
import { isDoneWithin } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { ABORTED } from "../model/fold-run.js";
import { label, runOf, withRole } from "../model/queries.js";
import type { Release } from "../model/state.js";
import {
  deathsAmong,
  firstPass,
  probeForAny,
  probeMachines,
  quotesOf,
  rejection,
  wasNotAsked,
  type Verdict,
} from "../probe.js";
import { BRIEF_MS } from "../patience.js";
import { examFor, needsSealing, proofFor, sealedForm } from "../proof.js";
import { sealOrWarn, unseal } from "../sealed.js";
import type { Reader } from "../reader.js";
import type { StepContext } from "./context.js";

export async function sealChecks(context: StepContext, green: Release): Promise<void> {
  const { session, world, state } = context;
  if (needsSealing(proofFor(world.config, state, green))) {
    const { checks, endpoint, rotated } = await examFor(context, green);
    // A release that is rebuilt with today's secrets answers to today's.
    const own = green.hasOwnInputs ? checks : checks.map((check) => rotated?.get(check) ?? check);
    await sealOrWarn(context, green, "checks", sealedForm({ checks: own, endpoint }));
  }
  const blue = withRole(state, "live");
  if (blue && needsSealing(blue.proof)) await unseal(context, blue.id, "checks");
  session.facts.add(`sealed ${green.id}`);
}

function notePass({ session, state }: StepContext, release: Release): void {
  session.facts.add(`checked ${release.id} ${state.moves}`).add(`just passed ${release.id} ${state.moves}`);
}

function unaskable(release: Release, reason: string): CutoverError {
  return new CutoverError(
    "cloud-unreachable",
    `${label(release)} could not be checked, because the cloud did not say where it is: ${reason}.`,
    {
      hint: "Check the cloud's status and the credentials, and run the command again.",
    },
  );
}

export async function check(context: StepContext, green: Release): Promise<void> {
  const { session, world, signal } = context;
  const { clock, config, router } = world;
  const { passes, healthyDeadlineMs, intervalMs } = config;
  const exam = await examFor(context, green);
  await session.step("check", `Check ${label(green)} at its own address`, async (progress) => {
    const startedAt = clock.now();
    let lastFailure: Verdict | undefined;
    for (let streak = 0; ;) {
      const verdict = await probeMachines(context, green, exam);
      const { kind, reason } = verdict;
      const elapsedMs = clock.now() - startedAt;
      if (kind === "passed")
        session.slowestPassMs = Math.max(
          session.slowestPassMs ?? 0,
          ...verdict.results.map(({ latencyMs }) => latencyMs),
        );
      if (kind !== "unknown") streak = kind === "passed" ? streak + 1 : 0;
      if (streak >= passes) return `${streak}/${passes} rounds passed`;
      if (kind !== "passed") lastFailure = verdict;
      progress(kind === "passed" ? `${streak}/${passes} rounds passed` : reason);
      // A cloud may not yet list a machine that it has just created.
      if (kind === "fatal" || (kind === "dead" && elapsedMs >= router.readLagMs))
        throw rejection(
          kind === "dead" ? "machine-died" : "checks-failed",
          `${label(green)} failed: ${reason}.`,
          verdict,
        );
      if (elapsedMs >= healthyDeadlineMs) {
        if (lastFailure?.kind === "unknown") throw unaskable(green, lastFailure.reason);
        const last = lastFailure?.reason ?? "too few rounds were completed";
        const message = `${label(green)} did not pass its checks within ${formatDuration(healthyDeadlineMs)}. Last failure: ${last}.`;
        throw rejection("checks-failed", message, lastFailure ?? verdict);
      }
      await clock.sleep(intervalMs, signal);
    }
  });
  notePass(context, green);
}

/**
 * One passing round at any of its machines. An instance that has just lost an Elastic IP has no address for a while, and
 * the cloud may not say where a machine is. Having been proven then has to do, until the address itself can be asked. But
 * not for a canary, which acts only on what it has seen.
 */
export async function probeStandby(
  reader: Reader,
  standby: Release,
  isAutomatic: boolean,
): Promise<Verdict & { machine?: Machine; canServe: boolean }> {
  const exam = await examFor(reader, standby);
  const verdict = await firstPass(reader, () => probeForAny(reader, standby, exam));
  return { ...verdict, canServe: verdict.kind === "passed" || (wasNotAsked(verdict) && !isAutomatic) };
}

/** The address goes to a release's first machine. */
async function choose({ session }: StepContext, release: Release, machine: Machine | undefined): Promise<void> {
  if (machine && machine.id !== release.machines[0]?.id)
    await session.record({ type: "machine-chosen", release: release.id, machine: machine.id });
}

async function recheckStandby(context: StepContext, standby: Release): Promise<string | null> {
  const run = runOf(context.state);
  // A canary that had begun to switch has seen what it needs to.
  const verdict = await probeStandby(context, standby, run.options.automatic && !run.handedOver);
  const { kind, reason, machine, canServe } = verdict;
  if (canServe) {
    await choose(context, standby, machine);
    notePass(context, standby);
    return reason ? `it could not be asked, so it is checked through the address: ${reason}` : null;
  }
  if (run.options.automatic || run.handedOver || standby.version === null)
    throw rejection("checks-failed", `${label(standby)} failed just before the switch: ${reason}.`, verdict);
  await context.session.record({ type: "green-dropped", condemn: kind === "dead" });
  return `it cannot serve, so ${standby.version} will be rebuilt: ${reason}`;
}

export async function recheck(context: StepContext, green: Release): Promise<void> {
  const { session, world, signal } = context;
  const { clock, config } = world;
  await session.step("check", `Check ${label(green)} once more`, async (progress) => {
    if (green.role === "standby") return recheckStandby(context, green);
    const exam = await examFor(context, green);
    for (const deadline = clock.now() + config.switchDeadlineMs; ;) {
      const verdict = await firstPass(context, () => probeMachines(context, green, exam));
      if (verdict.kind === "passed") break;
      if (verdict.kind !== "unknown")
        throw rejection("checks-failed", `${label(green)} failed just before the switch: ${verdict.reason}.`, verdict);
      if (clock.now() >= deadline) throw unaskable(green, verdict.reason);
      progress(verdict.reason);
      await clock.sleep(config.intervalMs, signal);
      session.patience.renewGrace();
    }
    notePass(context, green);
    return null;
  });
}

/** Going back to a dead machine would end whatever service is left. One that is not known to be dead will do. */
export async function findWayBack(context: StepContext, blue: Release): Promise<void> {
  const { session, world, state, patience, signal } = context;
  const noWay = (obstacle: string, quotes: string[] = []): CutoverError =>
    new CutoverError("no-way-back", `The address cannot go back to ${label(blue)}: ${obstacle}.`, { quotes });
  const deaths = await deathsAmong(context, blue.machines);
  let machine: Machine | undefined = blue.machines[deaths.indexOf(null)];
  if (!machine) throw noWay(deaths.join(", and "));
  // After an abort, green is not known to be bad, so blue has to show that it is no worse.
  if (state.run?.failure?.code === ABORTED && blue.proven && state.holder !== null) {
    const verdict = await probeStandby(context, blue, false);
    if (!verdict.canServe) throw noWay(verdict.reason, quotesOf(verdict));
    if (verdict.kind === "passed") machine = verdict.machine;
  } else if (blue.machines.length > 1) {
    const probing = examFor(context, blue).then((exam) => probeForAny(context, blue, exam));
    const verdict = (await isDoneWithin(world.clock, patience.upTo(BRIEF_MS), probing, signal)) ? await probing : null;
    if (verdict?.kind === "passed") machine = verdict.machine;
  }
  await choose(context, blue, machine);
  session.facts.add(`can return to ${blue.id} ${state.moves}`);
}
