// Rounds through the address after a switch: until it answers as the new holder, and then for the whole watch.
import { after, isDoneWithin, persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { label, withRole } from "../model/queries.js";
import type { Release } from "../model/state.js";
import { readHolder } from "../observe.js";
import { Traffic, type TrafficRound } from "../outage.js";
import { findDeath, rejection } from "../probe.js";
import { examFor, type Exam } from "../proof.js";
import { withSignal } from "../reader.js";
import type { StepContext } from "./context.js";

/** One step's rounds. A failure has the machines looked up on the side, since a dead one is not worth waiting for. */
class Rounds {
  private readonly ended = new AbortController();
  /** Resolves only for a machine that is dead. */
  private death: Promise<void> | null = null;
  private causeOfDeath = "";
  private last: TrafficRound | null = null;

  constructor(
    private readonly context: StepContext,
    readonly traffic: Traffic,
    readonly exam: Exam,
  ) {}

  async next(): Promise<TrafficRound> {
    const round = (this.last = await this.traffic.probe(this.context, this.exam));
    this.traffic.count(round.kind !== "passed" && !round.isEarlier);
    if (round.kind === "fatal" && !round.isEarlier) throw this.failure(`failed under traffic: ${round.reason}`, round);
    if (round.kind === "failed") this.death ??= this.lookForDeath();
    return round;
  }

  async pause(atMostMs = Infinity): Promise<void> {
    const { world, signal } = this.context;
    const ms = Math.min(this.traffic.pauseMs(), atMostMs);
    if (!this.death || ms <= 0) await world.clock.sleep(ms, signal);
    else await isDoneWithin(world.clock, after(world.clock, ms), this.death, signal);
    if (this.causeOfDeath && this.last) throw this.failure(`failed under traffic: ${this.causeOfDeath}`, this.last);
  }

  failure(what: string, round: TrafficRound, code = "failed-under-traffic"): Error {
    return rejection(code, `${label(this.traffic.release)} ${what}.`, round);
  }

  end(): void {
    this.ended.abort("the step has ended");
  }

  private async lookForDeath(): Promise<void> {
    const { role, machines } = this.traffic.release;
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
  body: (rounds: Rounds) => Promise<string>,
): Promise<string> {
  const { session, state } = context;
  const exam = await examFor(context, release);
  const isOnTrial = state.run?.outcome === null && !state.run.failure && session.traffic?.release.id === release.id;
  const traffic = (isOnTrial ? session.traffic : null) ?? new Traffic(session, release);
  const rounds = new Rounds(context, traffic, exam);
  traffic.forgive();
  traffic.isInUse = true;
  try {
    return await body(rounds);
  } finally {
    traffic.isInUse = false;
    rounds.end();
  }
}

function noteProof(
  { session, world, state }: StepContext,
  release: Release,
  { isToldApart }: TrafficRound,
  exam: Exam,
): void {
  if (exam.missing?.length) session.facts.add(`partly checked ${release.id}`);
  if (isToldApart) session.facts.add(`told apart ${release.id} ${state.moves}`);
  const blue = withRole(state, "live");
  if (isToldApart || world.router.read || !blue || blue.id === release.id) return;
  const message = `The checks cannot tell ${label(release)} from ${label(blue)}, and the platform has no \`holder\`, so nothing shows that the address has moved. Have a checked reply name its release's id, or add \`holder\`.`;
  world.emit({ type: "warning", message });
}

export async function confirm(context: StepContext, release: Release): Promise<void> {
  const { session, world, state } = context;
  const { clock, config } = world;
  await session.step("confirm", `Confirm ${label(release)} through the address`, (progress) =>
    withRounds(context, release, async (rounds) => {
      const { traffic } = rounds;
      const deadline = clock.now() + config.switchDeadlineMs;
      for (let streak = 0; ;) {
        const round = await rounds.next();
        const { kind, reason, isEarlier } = round;
        streak = kind === "passed" ? streak + 1 : 0;
        if (streak >= config.passes) {
          noteProof(context, release, round, rounds.exam);
          return `${streak}/${config.passes} rounds passed`;
        }
        progress(kind === "passed" ? `${streak}/${config.passes} rounds passed` : reason);
        if (isEarlier && clock.now() >= deadline) {
          const what = `has the address, which still answered as another release after ${formatDuration(config.switchDeadlineMs)}: ${reason}`;
          throw rounds.failure(what, round, "switch-not-seen");
        }
        if (kind !== "passed" && !isEarlier && traffic.leftMs <= 0)
          throw rounds.failure(`failed through the address for ${formatDuration(traffic.outageMs)}: ${reason}`, round);
        await rounds.pause();
      }
    }),
  );
  session.facts.add(`confirmed ${release.id} ${state.moves}`);
}

export async function watch(context: StepContext, green: Release): Promise<void> {
  const { session, world, state } = context;
  const { clock, config } = world;
  await session.step("watch", `Watch ${label(green)} for ${formatDuration(config.watchMs)}`, (progress) =>
    withRounds(context, green, async (rounds) => {
      const { traffic } = rounds;
      const end = clock.now() + config.watchMs;
      for (let count = 1, failures = 0, unbroken = 0; ; count++) {
        await rounds.pause(end > clock.now() ? end - clock.now() : Infinity);
        const round = await rounds.next();
        const { kind, reason } = round;
        traffic.forgive();
        [failures, unbroken] = kind === "passed" ? [failures, 0] : [failures + 1, unbroken + 1];
        const tally = `${count - failures} of ${count} rounds passed`;
        // It ends on a passing round, so that success is what was seen last.
        if (kind === "passed" && clock.now() >= end) return tally;
        progress(kind === "passed" ? tally : reason);
        if (failures > config.failureLimit || (unbroken > 1 && traffic.leftMs <= 0))
          throw rounds.failure(`failed ${failures} of ${count} rounds under traffic. Last failure: ${reason}`, round);
      }
    }),
  );
  session.facts.add(`watched ${green.id} ${state.moves}`);
}

/** For a green that the checks cannot tell from blue. */
export async function awaitHolder(context: StepContext, green: Release): Promise<void> {
  const { session, world, state, signal } = context;
  await session.step("await-holder", `Wait for the cloud to say whether ${label(green)} has the address`, async () => {
    session.patience.isBrief = false;
    const holder = await persistently(world.clock, world.config.switchDeadlineMs, signal, async () => {
      const read = await readHolder(context);
      if (read.kind === "unknown") throw read.error;
      return read;
    });
    if (holder.kind === "release" && holder.id === green.id) session.facts.add(`told apart ${green.id} ${state.moves}`);
    return null;
  });
}
