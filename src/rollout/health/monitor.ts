// Checks a release through the address while it has traffic, and keeps count of how long it has been failing. A step makes
// the rounds while it watches the release. Between such steps they go on in the background, so that nothing which the run
// waits for can hide an outage.
import type { ErrorCode } from "../../contracts/error-codes.js";
import type { CutoverError } from "../../contracts/errors.js";
import { formatDuration } from "../../system/durations.js";
import { DeathWatch } from "../machines/locate.js";
import { hasTraffic, holderOf, label, unprovenGreen, withRole } from "../model/queries.js";
import { isBalancer } from "../model/shares.js";
import { holderIn } from "../model/split.js";
import type { Release } from "../model/state.js";
import type { MoveStatus } from "../traffic/sender.js";
import { aside, withSignal, type Reader } from "../world.js";
import { Attribution, type AttributedRound } from "./attribution.js";
import { probeTraffic, type TrafficRound } from "./probe-address.js";
import { suiteFor, type CheckSuite } from "./proof.js";
import { rejection, type Verdict } from "./round.js";

const SHORTEST_PAUSE_MS = 50;
/** The pause before the round that settles it, once `maxOutage` is used up. */
const LAST_PAUSE_MS = 1000;
/** A round that is cut short to fit `maxOutage` still gets this long. */
const SHORTEST_ROUND_MS = 500;
/** And this long, while nothing has failed yet. */
const SHORTEST_FIRST_ROUND_MS = 5000;
const SIDE_WAIT_MS = 500;

/** Requests that cutover has sent through the address, which are no data on a release. */
export interface OwnProbes {
  begun: number;
  ended: number;
  failed: number;
}

/** What the monitor has to know of the command that it serves. */
interface Surroundings {
  leaseLeftMs: () => number;
  /** The slowest check that has passed at a new release's own address. */
  slowestPassMs: () => number | undefined;
  moveStatus: () => MoveStatus;
  /** A round in the background has failed. */
  onFailure: () => void;
}

/** One release's present outage, if it has one. */
class Outage {
  ms = 0;
  isFailing = false;
  /** A step is making the rounds, so none is made in the background. */
  hasStep = false;
  readonly attribution: Attribution;

  constructor(
    readonly release: Release,
    public lastRoundAt: number,
  ) {
    this.attribution = new Attribution(release, SIDE_WAIT_MS);
  }

  count(isDown: boolean, now: number): void {
    if (isDown) this.ms += now - this.lastRoundAt;
    [this.isFailing, this.lastRoundAt] = [isDown, now];
  }

  /** Forgets failures that a passing round has followed. */
  forgive(): void {
    if (!this.isFailing) this.ms = 0;
  }
}

/** The rounds of a step that watches a release. */
export interface Rounds {
  readonly suite: CheckSuite;
  readonly outage: Readonly<Pick<Outage, "ms" | "forgive">>;
  /** For how much longer the release may fail. */
  leftMs(): number;
  /** Throws if the round shows that waiting is useless. */
  next(): Promise<AttributedRound>;
  /** Waits for the next round. Throws if the cloud has meanwhile called a failing release's machine dead. */
  pause(atMostMs?: number): Promise<void>;
}

export class Monitor {
  private alarmed = new AbortController();
  /** That of the green which is guarded, or last was. */
  private greens: Outage | null = null;
  private guarding: AbortController | null = null;
  private readonly probes = new Map<string, OwnProbes>();

  /** The reader's signal is aborted when the command ends. */
  constructor(
    private readonly reader: Reader,
    private readonly surroundings: Surroundings,
  ) {}

  /** Aborted, with the failure, when green has failed for `maxOutage` while no step was watching it. */
  get alarm(): AbortSignal {
    return this.alarmed.signal;
  }

  /** Returns the alarm's failure if it has gone off, and sets it again. */
  takeAlarm(): CutoverError | null {
    const { aborted, reason } = this.alarm as { aborted: boolean; reason: CutoverError };
    if (aborted) this.alarmed = new AbortController();
    return aborted ? reason : null;
  }

  /** What `maxOutage` still allows, counting from the release's first failure. */
  toleratedMs(release: string | null | undefined): number {
    const { config, clock } = this.reader.world;
    const outage = this.greens?.release.id === release ? this.greens : null;
    return config.maxOutageMs - (outage?.isFailing ? outage.ms + clock.now() - outage.lastRoundAt : 0);
  }

  probesOf({ id }: Release): OwnProbes {
    const probes = this.probes.get(id) ?? { begun: 0, ended: 0, failed: 0 };
    this.probes.set(id, probes);
    return probes;
  }

  /** Keeps rounds going in the background for this green, and for no other. */
  guard(green: Release | undefined, isBlamedInDoubt: boolean): void {
    if (green?.id === (this.guarding ? this.greens?.release.id : undefined)) return;
    this.guarding?.abort("green is no longer guarded");
    this.guarding = null;
    if (!green) return;
    this.guarding = new AbortController();
    this.greens = new Outage(green, this.reader.world.clock.now());
    const reader = aside(this.reader, AbortSignal.any([this.reader.signal, this.guarding.signal]));
    this.inBackground(reader, this.greens, isBlamedInDoubt).catch(() => undefined);
  }

  /** Lets a step make the rounds. For the run's green, the outage goes on from where the background has left it. */
  async watch<T>(reader: Reader, release: Release, body: (rounds: Rounds) => Promise<T>): Promise<T> {
    const { state, world, signal } = reader;
    const { clock } = world;
    const suite = await suiteFor(reader, release);
    const isGreens = state.run?.phase === "forward" && this.greens?.release.id === release.id;
    const outage = (isGreens ? this.greens : null) ?? new Outage(release, clock.now());
    const ended = new AbortController();
    const death = new DeathWatch(withSignal(reader, ended.signal), release);
    let last: AttributedRound | undefined;
    const next = async (): Promise<AttributedRound> => {
      const round = (last = await this.round(reader, outage, suite));
      outage.count(round.kind !== "passed" && !round.isEarlier, clock.now());
      if (round.kind === "fatal" && !round.isEarlier)
        throw trafficFailure(release, `failed under traffic: ${round.reason}`, round);
      if (round.kind === "failed") death.look();
      return round;
    };
    const pause = async (atMostMs = Infinity): Promise<void> => {
      const cause = await death.within(Math.min(this.pauseMs(outage), atMostMs), signal);
      if (cause && last) throw trafficFailure(release, `failed under traffic: ${cause}`, last);
    };
    outage.forgive();
    outage.hasStep = true;
    try {
      return await body({ suite, outage, next, pause, leftMs: () => this.leftMs(outage) });
    } finally {
      outage.hasStep = false;
      ended.abort("the step has ended");
    }
  }

  /** Runs during a move, a hook, a lookup or a wait for the store. The alarm cuts short whatever is being waited for. */
  private async inBackground(reader: Reader, outage: Outage, isBlamedInDoubt: boolean): Promise<void> {
    const { clock } = reader.world;
    const { release } = outage;
    const suite = await suiteFor(reader, release);
    for (;;) {
      await clock.sleep(Math.max(SHORTEST_PAUSE_MS, this.pauseMs(outage)), reader.signal);
      const { lastRoundAt } = outage;
      const hasStepTakenOver = (): boolean => outage.hasStep || outage.lastRoundAt !== lastRoundAt;
      if (hasStepTakenOver()) continue;
      const round = this.mayLeadToGreen() ? await this.round(reader, outage, suite) : undefined;
      const hasFailed = round !== undefined && round.kind !== "passed" && !round.isEarlier;
      const isDown = hasFailed && ((await this.isGreensFailure(reader, outage)) ?? isBlamedInDoubt);
      if (hasStepTakenOver()) continue;
      outage.count(isDown, clock.now());
      outage.forgive();
      if (!isDown || !this.mayLeadToGreen()) continue;
      this.surroundings.onFailure();
      if (this.leftMs(outage) > 0) continue;
      const message = `${label(release)} failed through the address for ${formatDuration(outage.ms)}: ${round.reason}.`;
      this.alarmed.abort(rejection("failed-under-traffic", message, round, "rolled-back"));
      return;
    }
  }

  /** An `up` may detach the address before it attaches it, so the address leads nowhere while one is under way. */
  private mayLeadToGreen(): boolean {
    const { world, state } = this.reader;
    const isDetached = this.surroundings.moveStatus() === "under way" && world.router.routesByUp === true;
    return !isDetached && unprovenGreen(state) !== undefined;
  }

  private async isGreensFailure(reader: Reader, outage: Outage): Promise<boolean | undefined> {
    const hasArrived = hasTraffic(reader.state, outage.release.id) || this.surroundings.moveStatus() === "done";
    // Behind a balancer, the round itself has asked blue.
    if (hasArrived || isBalancer(reader.world.router)) return true;
    const waitMs = Math.max(SHORTEST_PAUSE_MS, Math.min(this.pauseMs(outage), this.leftMs(outage)));
    return outage.attribution.isGreensFailure(reader, waitMs);
  }

  /** It is less than `maxOutage` allows while the store is down, because no move may be sent once the lease has run out. */
  private leftMs({ release, ms }: Outage): number {
    const { world, state } = this.reader;
    const { maxOutageMs, leaseMs } = world.config;
    const heldMs = this.surroundings.leaseLeftMs();
    const isLapsing = heldMs > 0 && heldMs < leaseMs * 0.6 && unprovenGreen(state)?.id === release.id;
    return Math.min(maxOutageMs - ms, isLapsing ? heldMs - leaseMs / 3 : Infinity);
  }

  private pauseMs(outage: Outage): number {
    const { intervalMs } = this.reader.world.config;
    const leftMs = this.leftMs(outage);
    if (outage.ms > 0 && leftMs > 0) return Math.min(intervalMs, Math.ceil(leftMs));
    return outage.isFailing ? Math.min(intervalMs, LAST_PAUSE_MS) : intervalMs;
  }

  private round(reader: Reader, outage: Outage, suite: CheckSuite): Promise<AttributedRound> {
    const { release, attribution } = outage;
    // A check that hangs must not hide an outage for its whole timeout, unless it is known to be slow or may be.
    const slowestMs = this.surroundings.slowestPassMs() ?? Infinity;
    const firstMs = Math.max(reader.world.config.maxOutageMs, SHORTEST_FIRST_ROUND_MS, 4 * slowestMs);
    const limitMs = outage.ms > 0 ? Math.max(SHORTEST_ROUND_MS, this.leftMs(outage)) : firstMs;
    const blue = sharesTrafficWith(reader, release);
    if (!blue) return this.counted(release, suite.checks.length, probeTraffic(reader, release, suite, limitMs));
    return attribution.sharedRound(reader, blue, suite, limitMs, (requests, round) =>
      this.counted(release, requests, round),
    );
  }

  private async counted<V extends Verdict>(release: Release, requests: number, round: Promise<V>): Promise<V> {
    const probes = this.probesOf(release);
    probes.begun += requests;
    const verdict = await round.finally(() => (probes.ended += requests));
    // A check that has read a version was answered, whatever else was wrong with it.
    probes.failed += verdict.results.filter(({ passed, version }) => !passed && version === null).length;
    return verdict;
  }
}

/** Blue, for as long as it has a share beside this green or is to keep one. */
function sharesTrafficWith({ world, state }: Reader, { id }: Release): Release | undefined {
  if (!isBalancer(world.router) || unprovenGreen(state)?.id !== id || holderOf(state) === id) return undefined;
  const blue = withRole(state, "live");
  return hasTraffic(state, blue?.id) || holderIn(state.traffic.wanted) !== id ? blue : undefined;
}

/** `what` continues the release's name, as in "failed under traffic". */
export function trafficFailure(
  release: Release,
  what: string,
  round: TrafficRound,
  code: ErrorCode = "failed-under-traffic",
): CutoverError {
  return rejection(code, `${label(release)} ${what}.`, round);
}
