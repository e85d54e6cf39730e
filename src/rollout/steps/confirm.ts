// Rounds through the address after a switch: until it answers as the new holder, and then for the whole watch.
import { isDoneWithin, persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { isAllOn, type Observation } from "../decision/view.js";
import { whileInspecting } from "../inspection.js";
import { label, withRole } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { OutageClock } from "../outage-clock.js";
import { findDeath, firstPass, probeAddress, rejection, type TrafficRound } from "../probe.js";
import { previewed, suiteFor, type CheckSuite } from "../proof.js";
import { readRouting } from "../routing.js";
import { DONE, type Finding, type Progress, type StepContext } from "../session.js";
import { withSignal, type Reader } from "../world.js";
import { saveCertificates } from "./certify.js";

/** One step's rounds. A failure has the machines looked up on the side, since a dead one is not worth waiting for. */
class Rounds {
  private readonly ended = new AbortController();
  /** Resolves only for a machine that is dead. */
  private death: Promise<void> | null = null;
  private causeOfDeath = "";
  private last: TrafficRound | null = null;

  constructor(
    private readonly context: StepContext,
    readonly outage: OutageClock,
    readonly suite: CheckSuite,
  ) {}

  async next(): Promise<TrafficRound> {
    const round = (this.last = await this.outage.probe(this.context, this.suite));
    this.outage.count(round.kind !== "passed" && !round.isEarlier);
    if (round.kind === "fatal" && !round.isEarlier) throw this.failure(`failed under traffic: ${round.reason}`, round);
    if (round.kind === "failed") this.death ??= this.lookForDeath();
    return round;
  }

  async pause(atMostMs = Infinity): Promise<void> {
    const { world, signal } = this.context;
    const ms = Math.min(this.outage.pauseMs(), atMostMs);
    if (!this.death || ms <= 0) await world.clock.sleep(ms, signal);
    else await isDoneWithin(world.clock, ms, this.death, signal);
    if (this.causeOfDeath && this.last) throw this.failure(`failed under traffic: ${this.causeOfDeath}`, this.last);
  }

  failure(what: string, round: TrafficRound, code = "failed-under-traffic"): Error {
    return rejection(code, `${label(this.outage.release)} ${what}.`, round);
  }

  end(): void {
    this.ended.abort("the step has ended");
  }

  private async lookForDeath(): Promise<void> {
    const { role, machines } = this.outage.release;
    // A new release has to be whole. One that is gone back to needs only the machine with the address.
    const needed = role === "green" || role === "staged" ? machines : machines.slice(0, 1);
    this.causeOfDeath = (await findDeath(withSignal(this.context, this.ended.signal), { machines: needed })) ?? "";
    if (this.causeOfDeath) return;
    this.death = null;
    await new Promise(() => undefined);
  }
}

/** For a green on trial, the outage clock goes on from where the time between steps has left it. */
async function withRounds(
  context: StepContext,
  release: Release,
  body: (rounds: Rounds) => Promise<Finding>,
): Promise<Finding> {
  const { session, state } = context;
  const suite = await suiteFor(context, release);
  const isOnTrial = state.run?.outcome === null && !state.run.failure && session.outage?.release.id === release.id;
  const outage = (isOnTrial ? session.outage : null) ?? new OutageClock(session, release);
  const rounds = new Rounds(context, outage, suite);
  outage.forgive();
  outage.isInUse = true;
  try {
    return await body(rounds);
  } finally {
    outage.isInUse = false;
    rounds.end();
  }
}

function warnIfAlike({ world, state }: StepContext, release: Release, isToldApart: boolean): void {
  const blue = withRole(state, "live");
  if (isToldApart || world.router.read || !blue || blue.id === release.id) return;
  const message = `The checks cannot tell ${label(release)} from ${label(blue)}, and the platform has no \`holder\`, so nothing shows that the address has moved. Have a checked reply name its release's id, or add \`holder\`.`;
  world.emit({ type: "warning", message });
}

export function confirm(context: StepContext, release: Release): Promise<Observation> {
  const { session, world } = context;
  const { clock, config } = world;
  return session.step("confirm", `Confirm ${label(release)} through the address`, (progress) =>
    withRounds(context, release, async (rounds) => {
      const { outage } = rounds;
      const deadline = clock.now() + config.switchDeadlineMs;
      for (let streak = 0; ;) {
        const round = await rounds.next();
        const { kind, reason, isEarlier } = round;
        streak = kind === "passed" ? streak + 1 : 0;
        if (streak >= config.passes) {
          const { isToldApart } = round;
          const isPartly = Boolean(rounds.suite.missing?.length);
          warnIfAlike(context, release, isToldApart);
          return [
            { kind: "confirmed", release: release.id, isToldApart, isPartly },
            `${streak}/${config.passes} rounds passed`,
          ];
        }
        progress(kind === "passed" ? `${streak}/${config.passes} rounds passed` : reason);
        if (isEarlier && clock.now() >= deadline) {
          const what = `has the address, which still answered as another release after ${formatDuration(config.switchDeadlineMs)}: ${reason}`;
          throw rounds.failure(what, round, "switch-not-seen");
        }
        if (kind !== "passed" && !isEarlier && outage.leftMs <= 0)
          throw rounds.failure(`failed through the address for ${formatDuration(outage.outageMs)}: ${reason}`, round);
        await rounds.pause();
      }
    }),
  );
}

export function watch(context: StepContext, green: Release): Promise<Observation> {
  const { session, world, state } = context;
  const { clock, config } = world;
  const watchThrough = (within: StepContext, progress: Progress): Promise<Finding> =>
    withRounds(within, green, async (rounds) => {
      const { outage } = rounds;
      const end = clock.now() + config.watchMs;
      for (let count = 1, failures = 0, unbroken = 0; ; count++) {
        await rounds.pause(end > clock.now() ? end - clock.now() : Infinity);
        let round = await rounds.next();
        while (round.wasHeld) round = await rounds.next();
        const { kind, reason } = round;
        outage.forgive();
        [failures, unbroken] = kind === "passed" ? [failures, 0] : [failures + 1, unbroken + 1];
        const tally = `${count - failures} of ${count} rounds passed`;
        // It ends on a passing round, so that success is what was seen last.
        if (kind === "passed" && clock.now() >= end) return [{ kind: "watched", release: green.id }, tally];
        progress(kind === "passed" ? tally : reason);
        if (failures > config.failureLimit || (unbroken > 1 && outage.leftMs <= 0))
          throw rounds.failure(`failed ${failures} of ${count} rounds under traffic. Last failure: ${reason}`, round);
      }
    });
  return session.step("watch", `Watch ${label(green)} for ${formatDuration(config.watchMs)}`, (progress) =>
    // A rollback that serves is not given up for a worker that fails.
    state.run?.command === "rollback"
      ? watchThrough(context, progress)
      : whileInspecting(context, green, (inspected) => watchThrough(inspected, progress)),
  );
}

/** For a green that the checks cannot tell from blue. */
export function awaitHolder(context: StepContext, green: Release): Promise<Observation> {
  const { session, world, signal } = context;
  return session.step("await-holder", `Wait for the cloud to say whether ${label(green)} has the address`, async () => {
    session.patience.isBrief = false;
    const routing = await persistently(world.clock, world.config.switchDeadlineMs, signal, async () => {
      const read = await readRouting(context);
      if (read.kind === "unknown") throw read.error;
      return read;
    });
    return [isAllOn(routing, green.id) ? { kind: "told-apart", release: green.id } : DONE];
  });
}

/** For a deploy that would leave the live release as it is. */
export async function probeLive(reader: Reader, live: Release): Promise<Finding> {
  const { id, version } = live;
  const suite = previewed(reader.world.config, live);
  const { kind, reason } = await firstPass(reader, () => probeAddress(reader, version, suite));
  return kind === "passed"
    ? [{ kind: "confirmed", release: id }, "it does"]
    : [{ kind: "differs", release: id }, `it does not, so it will be replaced: ${reason}`];
}

export function verifyLive(context: StepContext, live: Release): Promise<Observation> {
  return context.session.step("verify", `See whether the address serves ${label(live)}`, async () => {
    const finding = await probeLive(context, live);
    if (finding[0].kind === "confirmed") await saveCertificates(context, live);
    return finding;
  });
}
