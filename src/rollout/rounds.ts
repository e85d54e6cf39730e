// The rounds that a step makes while a release has traffic.
import type { ErrorCode } from "../contracts/errors.js";
import { isDoneWithin } from "../system/deadline.js";
import { findDeath, findLoss } from "./locate.js";
import { label } from "./model/queries.js";
import type { Release } from "./model/state.js";
import { OutageClock } from "./outage-clock.js";
import { rejection, type TrafficRound } from "./probe.js";
import { suiteFor, type CheckSuite } from "./proof.js";
import type { StepContext } from "./session.js";
import type { SplitRound } from "./split-probe.js";
import { withSignal } from "./world.js";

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

  async next(): Promise<SplitRound> {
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

  failure(what: string, round: TrafficRound, code: ErrorCode = "failed-under-traffic"): Error {
    return rejection(code, `${label(this.outage.release)} ${what}.`, round);
  }

  end(): void {
    this.ended.abort("the step has ended");
  }

  private async lookForDeath(): Promise<void> {
    const { release } = this.outage;
    // A new release has to be whole. One that is gone back to only has to serve.
    const find = release.role === "green" || release.role === "staged" ? findDeath : findLoss;
    this.causeOfDeath = (await find(withSignal(this.context, this.ended.signal), release)) ?? "";
    if (this.causeOfDeath) return;
    this.death = null;
    await new Promise(() => undefined);
  }
}

/** For a green on trial, the outage clock goes on from where the time between steps has left it. */
export async function withRounds<T>(
  context: StepContext,
  release: Release,
  body: (rounds: Rounds) => Promise<T>,
): Promise<T> {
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
