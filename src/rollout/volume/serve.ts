// The steps that start a release's app on the volume, check it while its visitors still wait, and let them through.
import { CutoverError, isStoreFault, toCutoverError } from "../../contracts/errors.js";
import { after } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { unlessMachineDied, whyChecksFail } from "../health/explain.js";
import { whileInspecting } from "../health/inspection.js";
import { probeTraffic } from "../health/probe-address.js";
import { probeMachines } from "../health/probe-machines.js";
import { anyAnswerAt, suiteFor } from "../health/proof.js";
import { rejection, unprobed, wasNotAsked, type Verdict } from "../health/round.js";
import { fact, remember } from "../loop/seen.js";
import { defineStep, type StepContext } from "../loop/step.js";
import { BRIEFLY, overSsh } from "../machines/ssh.js";
import { certain, hasTraffic, label, nameOf } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { useChange } from "../model/volume.js";
import { serviceChange } from "../service/install.js";
import type { Progress, Reader } from "../world.js";
import { readPower } from "./attachment.js";
import { changeMachine, type MachineTask } from "./mount.js";
import { ifMachineFails, losesSshWithAddress, unhurried } from "./task.js";

/** The release's app has just been started on the volume, and visitors may be let through. */
export const APP_STARTED = fact("next-step", "doubt", "new-run");

const PAUSE_MS = { first: 50, longest: 500 };
/** A machine that serves by itself gets this much longer for its SSH to answer. */
const SSH_AFTER_APP_MS = 15_000;

const GATE_SHUT = "its visitors wait until they are admitted over SSH, which does not answer";

interface StartArgs extends MachineTask {
  /** How long the app may take to start. */
  limitMs: number;
}

/** Only HTTP checks get past the visitors' queue. The others run once the release is confirmed. */
async function roundsFor(reader: Reader, release: Release): Promise<() => Promise<Verdict & { isEarlier?: boolean }>> {
  const whole = await suiteFor(reader, release);
  const checks = whole.checks.filter(({ kind }) => kind === "http");
  const suite = { ...whole, checks: checks.length > 0 ? checks : [anyAnswerAt()] };
  // An instance that has the Elastic IP has no other address.
  return () =>
    hasTraffic(reader.state, release.id) ? probeTraffic(reader, release, suite) : probeMachines(reader, release, suite);
}

/** An app may take all of `limitMs` to start, since it may be migrating. One that answers wrongly gets only `maxOutage`. */
async function untilPassed(reader: Reader, { release, limitMs }: StartArgs, progress: Progress): Promise<void> {
  const { clock, config } = reader.world;
  const round = await roundsFor(reader, release);
  const leftMs = after(clock, limitMs);
  let failingSince: number | undefined;
  for (let pauseMs = PAUSE_MS.first; ; pauseMs = Math.min(1.2 * pauseMs, PAUSE_MS.longest)) {
    const startedAt = clock.now();
    const verdict = await round();
    if (verdict.kind === "passed") return;
    const isWrong = verdict.kind === "failed" && !verdict.mayBeStarting && !verdict.isEarlier;
    failingSince = isWrong ? (failingSince ?? startedAt) : undefined;
    const isHopeless = failingSince !== undefined && clock.now() - failingSince >= config.maxOutageMs;
    if (isHopeless || verdict.kind === "fatal" || verdict.kind === "dead" || leftMs() <= 0) {
      const within = leftMs() <= 0 ? ` within ${formatDuration(limitMs)}` : "";
      const message = `${label(release)} did not pass its checks with the data on the volume${within}: ${verdict.reason}.`;
      const cause = isWrong ? null : await whyChecksFail(reader, release, verdict);
      throw cause ?? rejection("checks-failed", message, verdict);
    }
    progress(verdict.mayBeStarting ? "it is starting" : verdict.reason);
    await clock.sleep(pauseMs, reader.signal);
  }
}

/** With `mayBeFull` the release starts on a full volume too, since the one that it takes over from may have filled it. */
export const startAppStep = defineStep<StartArgs & { mayBeFull: boolean }, null>({
  name: "start-app",
  perform: (context, args) =>
    context.show("start-app", `Start ${label(args.release)} with the data`, async (progress) => {
      const { release, errand, limitMs, mayBeFull } = args;
      const reader = unhurried(context);
      if (release.service?.stage !== "started") await context.record(serviceChange(release, { stage: "started" }));
      await changeMachine(context, args, { limitMs, progress }, (host, signal) =>
        context.world.remote.startApp(host, signal),
      );
      try {
        await whileInspecting(reader, release, { inspectsAfter: false, mayBeFull }, (inspected) =>
          untilPassed(inspected, args, progress),
        ).catch(unlessMachineDied(reader, release));
        return [null];
      } catch (thrown) {
        const error = toCutoverError(thrown);
        if (errand === "forward" || context.signal.aborted || isStoreFault(error)) throw thrown;
        // There is no better release to give the visitors to, and this one may serve some of them.
        return [null, error.message];
      }
    }),
  respond: (_, { release }) => [remember(APP_STARTED, release.id)],
  ifFailed: ifMachineFails,
  describe: ({ release }) => `Start ${nameOf(release)} with the data, and check it while visitors wait`,
  predict: ({ release }) => ({ found: null, records: [serviceChange(release, { stage: "started" })] }),
});

/** Journals that the release serves, and counts the pause for the result. Returns the words for the step's line. */
async function endPause(context: StepContext, { release, errand }: MachineTask): Promise<string | null> {
  const { world, state, holds } = context;
  // On the way back, visitors wait at the release that has failed.
  const haveWaited = errand === "back" || hasTraffic(state, release.id) || losesSshWithAddress(world);
  const pausedAt = haveWaited ? state.volume?.pausedAt : undefined;
  const waitedMs = pausedAt === undefined ? null : Math.max(0, world.clock.date().getTime() - Date.parse(pausedAt));
  if (waitedMs !== null) holds.count(waitedMs, 0);
  await context.record(useChange(release, { stage: "serving", wasShutDown: false }));
  return waitedMs === null ? null : `the app was stopped for ${formatDuration(waitedMs)}`;
}

export const admitStep = defineStep<MachineTask, null>({
  name: "admit",
  perform: (context, args) =>
    context.show("admit", `Let visitors through to ${label(args.release)}`, async (progress) => {
      const { release } = args;
      await context.record(useChange(release, { stage: "opening" }));
      if (release.volume?.paths.length)
        await changeMachine(context, args, { ...BRIEFLY, progress }, (host, signal) =>
          context.world.remote.admitVisitors(host, signal),
        );
      return [null, await endPause(context, args)];
    }),
  respond: () => [],
  ifFailed: ifMachineFails,
  describe: () => "Let the visitors through",
  predict: ({ release }) => ({
    found: null,
    records: [useChange(release, { stage: "opening" }), useChange(release, { stage: "serving" })],
  }),
});

/**
 * Waits for a machine that has been given the volume and powered on. If its SSH answers, the handover goes on as usual.
 * Otherwise it must start its app by itself, as after any reboot.
 */
export const awaitBootStep = defineStep<StartArgs, null>({
  name: "await-boot",
  perform: (context, args) =>
    context.show("await-boot", `Wait for ${label(args.release)} to boot`, async (progress) => {
      const { release, limitMs, deadlineMs } = args;
      const reader = unhurried(context);
      const { clock, remote } = context.world;
      const [round, leftMs] = [await roundsFor(reader, release), after(clock, limitMs)];
      const machine = certain(release.machines[0], "machine");
      const answers = (): Promise<boolean> =>
        overSsh(reader, release, machine, BRIEFLY, (host, signal) => remote.connect(host, signal)).then(
          () => true,
          () => false,
        );
      for (let passedAt: number | undefined; ;) {
        if (release.ssh && (await answers())) {
          await context.record(useChange(release, { stage: "leaving", wasShutDown: false }));
          return [null];
        }
        // A shutdown that was slow to begin has ended, so the machine is powered on again.
        if ((await readPower(reader, machine.id, deadlineMs)) === "off") return [null, "it is off"];
        // Checks get past the gate, so they cannot show that it is shut.
        const verdict = release.volume?.awaitsAdmission ? unprobed("failed", GATE_SHUT) : await round();
        passedAt = verdict.kind === "passed" ? (passedAt ?? clock.now()) : undefined;
        if (passedAt !== undefined && clock.now() - passedAt >= (release.ssh ? SSH_AFTER_APP_MS : 0))
          return [null, await endPause(context, args)];
        // No check could be made, which says nothing about the release. So the way back stays open.
        if (wasNotAsked(verdict) && leftMs() <= 0)
          throw new CutoverError(
            "ssh-unreachable",
            `${label(release)} could not be checked after its boot: ${verdict.reason.replace(/\.$/, "")}.`,
            { transient: true },
          );
        if (passedAt === undefined && leftMs() <= 0)
          throw rejection(
            "checks-failed",
            `${label(release)} did not serve after its boot: ${verdict.reason}.`,
            verdict,
          );
        progress(verdict.reason);
        await clock.sleep(PAUSE_MS.longest, context.signal);
      }
    }),
  respond: () => [],
  ifFailed: ifMachineFails,
  describe: ({ release }) => `Wait for ${nameOf(release)} to boot`,
  predict: ({ release }) => ({ found: null, records: [useChange(release, { stage: "serving", wasShutDown: false })] }),
});
