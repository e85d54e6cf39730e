// Checks at a release's own machines, before the address goes to it.
import { CutoverError } from "../../contracts/errors.js";
import type { Machine } from "../../contracts/platform.js";
import { isDoneWithin } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { CHECK_THE_CLOUD } from "../deadlines.js";
import type { StepOf } from "../decision/step.js";
import type { Observation } from "../decision/view.js";
import { whileInspecting } from "../inspection.js";
import { deathsAmong } from "../locate.js";
import { label, nameOf, withRole } from "../model/queries.js";
import { isBalancer } from "../model/shares.js";
import type { Release } from "../model/state.js";
import { BRIEF_MS } from "../patience.js";
import { firstPass, probeForAny, probeMachines, probeStandby, quotesOf, rejection, type Verdict } from "../probe.js";
import { lastingSuite, suiteFor, needsSealing, proofFor, sealedForm, type CheckSuite } from "../proof.js";
import { sealOrWarn, unseal } from "../sealed.js";
import type { Finding, Progress, StepContext } from "../session.js";

export async function sealChecks(context: StepContext, green: Release): Promise<Observation> {
  const { world, state } = context;
  if (needsSealing(proofFor(world.config, state, green))) {
    const { checks, endpoint, rotated } = await lastingSuite(context, green);
    // A release that is rebuilt with today's secrets answers to today's.
    const own = green.hasOwnInputs ? checks : checks.map((check) => rotated?.get(check) ?? check);
    await sealOrWarn(context, green, "checks", sealedForm({ checks: own, endpoint }));
  }
  const blue = withRole(state, "live");
  if (blue && needsSealing(blue.proof)) await unseal(context, blue.id, "checks");
  return { kind: "sealed", release: green.id };
}

function unaskable(release: Release, { reason, sshFault }: Verdict): CutoverError {
  if (sshFault)
    return new CutoverError(sshFault.code, `${label(release)} could not be checked: ${reason}.`, {
      hint: sshFault.hint ?? undefined,
    });
  const message = `${label(release)} could not be checked, because the cloud did not say where it is: ${reason}.`;
  return new CutoverError("cloud-unreachable", message, { hint: CHECK_THE_CLOUD });
}

/** `doing` gives what its machines are busy with, where they have said. */
async function checkUntilPassed(
  context: StepContext,
  green: Release,
  suite: CheckSuite,
  progress: Progress,
  doing: () => string | null,
): Promise<Finding> {
  const { clock, config, router } = context.world;
  const { passes, healthyDeadlineMs, intervalMs } = config;
  const startedAt = clock.now();
  let lastFailure: Verdict | undefined;
  for (let streak = 0, slowestMs = 0; ;) {
    const verdict = await probeMachines(context, green, suite);
    const { kind, reason } = verdict;
    const elapsedMs = clock.now() - startedAt;
    if (kind === "passed") slowestMs = Math.max(slowestMs, ...verdict.results.map(({ latencyMs }) => latencyMs));
    if (kind !== "unknown") streak = kind === "passed" ? streak + 1 : 0;
    if (streak >= passes)
      return [{ kind: "passed", release: green.id, slowestMs }, `${streak}/${passes} rounds passed`];
    if (kind !== "passed") lastFailure = verdict;
    const news = doing();
    progress(kind === "passed" ? `${streak}/${passes} rounds passed` : (news ?? reason));
    // A cloud may not yet list a machine that it has just created.
    if (kind === "fatal" || (kind === "dead" && elapsedMs >= router.readLagMs))
      throw rejection(
        kind === "dead" ? "machine-died" : "checks-failed",
        `${label(green)} failed: ${reason}.`,
        verdict,
      );
    if (elapsedMs >= healthyDeadlineMs) {
      if (lastFailure?.kind === "unknown") throw unaskable(green, lastFailure);
      const last = lastFailure?.reason ?? "too few rounds were completed";
      const message = `${label(green)} did not pass its checks within ${formatDuration(healthyDeadlineMs)}. Last failure: ${last}.${news ? ` On its machine: ${news}.` : ""}`;
      const error = rejection("checks-failed", message, lastFailure ?? verdict);
      if (news) error.quotes.push(news);
      throw error;
    }
    await clock.sleep(intervalMs, context.signal);
  }
}

export async function check(context: StepContext, green: Release): Promise<Observation> {
  const suite = await suiteFor(context, green);
  return context.session.step("check", `Check ${label(green)} at its own address`, (progress) =>
    whileInspecting(context, green, (inspected, doing) => checkUntilPassed(inspected, green, suite, progress, doing)),
  );
}

/** A floating IP goes to a release's first machine. */
async function choose({ session, world }: StepContext, release: Release, machine: Machine | undefined): Promise<void> {
  if (!isBalancer(world.router) && machine && machine.id !== release.machines[0]?.id)
    await session.record({ type: "machine-chosen", release: release.id, machine: machine.id });
}

export function checkStandby(context: StepContext, step: StepOf<"check-standby">): Promise<Observation> {
  const { release } = step;
  return context.session.step("check", `Check ${label(release)} once more`, async () => {
    const verdict = await probeStandby(context, release, step.mustAnswer);
    const { kind, reason, machine, canServe } = verdict;
    if (!canServe && !step.mayRebuild) throw failedAtLast(release, verdict);
    if (!canServe)
      return [
        { kind: "cannot-serve", isDead: kind === "dead" },
        `it cannot serve, so ${nameOf(release)} will be rebuilt: ${reason}`,
      ];
    await choose(context, release, machine);
    const detail = reason ? `it could not be asked, so it is checked through the address: ${reason}` : null;
    return [{ kind: "passed", release: release.id }, detail];
  });
}

function failedAtLast(release: Release, verdict: Verdict): CutoverError {
  return rejection("checks-failed", `${label(release)} failed just before the switch: ${verdict.reason}.`, verdict);
}

export function recheck(context: StepContext, green: Release): Promise<Observation> {
  const { session, world, signal } = context;
  const { clock, config } = world;
  return session.step("check", `Check ${label(green)} once more`, async (progress) => {
    const suite = await suiteFor(context, green);
    for (const deadline = clock.now() + config.switchDeadlineMs; ;) {
      const verdict = await firstPass(context, () => probeMachines(context, green, suite));
      if (verdict.kind === "passed") return [{ kind: "passed", release: green.id }];
      if (verdict.kind !== "unknown") throw failedAtLast(green, verdict);
      if (clock.now() >= deadline) throw unaskable(green, verdict);
      progress(verdict.reason);
      await clock.sleep(config.intervalMs, signal);
      session.patience.renewGrace();
    }
  });
}

export async function findWayBack(
  context: StepContext,
  { release: blue, mustPass }: StepOf<"find-way-back">,
): Promise<Observation> {
  const { world, patience, signal } = context;
  const noWay = (obstacle: string, quotes: string[] = []): CutoverError =>
    new CutoverError("no-way-back", `The address cannot go back to ${label(blue)}: ${obstacle}.`, { quotes });
  const deaths = await deathsAmong(context, blue.machines);
  let machine: Machine | undefined = blue.machines[deaths.indexOf(null)];
  if (!machine) throw noWay(deaths.join(", and "));
  if (mustPass) {
    const verdict = await probeStandby(context, blue, false);
    if (!verdict.canServe) throw noWay(verdict.reason, quotesOf(verdict));
    if (verdict.kind === "passed") machine = verdict.machine;
  } else if (blue.machines.length > 1 && !isBalancer(world.router)) {
    const probing = suiteFor(context, blue).then((suite) => probeForAny(context, blue, suite));
    const verdict = (await isDoneWithin(world.clock, patience.upTo(BRIEF_MS), probing, signal)) ? await probing : null;
    if (verdict?.kind === "passed") machine = verdict.machine;
  }
  await choose(context, blue, machine);
  return { kind: "can-return", release: blue.id };
}
