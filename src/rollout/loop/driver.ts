// What the loop keeps for as long as one command has the lease, which may be several runs. Steps see only the part of
// it that is in `StepContext`.
import { SLOWEST_PASS_MS } from "../health/check.js";
import { Monitor } from "../health/monitor.js";
import type { Entry } from "../model/entries.js";
import { pauseOf } from "../model/queries.js";
import type { State } from "../model/state.js";
import type { Holds } from "../traffic/hold/holds.js";
import { Sender } from "../traffic/sender.js";
import { newReader, type Reader, type World } from "../world.js";
import { causeForHurry, type HurryCause } from "./decide/urgency.js";
import { Diagnostics } from "./diagnostics.js";
import { BRIEF_MS, FULL_LIMITS, graceFrom, waitUpTo, type Hurry, type Limits } from "./limits.js";
import { Seen } from "./seen.js";
import { STORE_WAIT_MS, type Session } from "./session.js";
import type { StepContext } from "./step.js";
import { Timeline } from "./timeline.js";

const LAPSE_NOTICED_MS = 500;

export class Driver {
  readonly seen: Seen;
  readonly diagnostics: Diagnostics;
  readonly timeline: Timeline;
  readonly sender: Sender;
  readonly monitor: Monitor;
  private readonly base: Reader;
  private readonly runningHooks = new Map<string, Promise<string>>();
  private isDriving = false;
  private hurryCause: HurryCause | null = null;
  private hurry: Hurry | null = null;

  constructor(
    readonly world: World,
    readonly session: Session,
    holds: Holds,
  ) {
    const { state, signal, lease, leasedAt } = session;
    this.base = newReader({ world, state, signal, holds, limits: FULL_LIMITS });
    this.seen = new Seen(state, leasedAt);
    this.diagnostics = new Diagnostics(world);
    this.timeline = new Timeline(world, session.lifetime);
    // A request to stop never cuts a move short. The monitor's alarm does, unless the move is an `up`, which would be
    // left half done.
    this.sender = new Sender(world, () =>
      world.router.routesByUp ? session.signal : AbortSignal.any([session.signal, this.monitor.alarm]),
    );
    this.monitor = new Monitor(this.reader(session.lifetime), {
      leaseLeftMs: () => lease.leftMs(),
      slowestPassMs: () => this.seen.get(SLOWEST_PASS_MS),
      moveStatus: () => this.sender.status,
      onFailure: () => this.seen.expire("doubt"),
    });
    session.onRegained = () => {
      this.seen.expire("doubt");
      this.changeHurry("extended");
    };
  }

  get limits(): Limits {
    return { isBrief: false, hurry: this.hurry && graceFrom(this.hurry, this.sender.lastMoveEndedAt) };
  }

  /** Its `state` follows the journal, and so do its `limits`: a step's own record can be what begins a hurry. */
  reader(signal: AbortSignal, isBrief = false): Reader {
    const { session } = this;
    const limitsNow = (): Limits => ({ ...this.limits, isBrief });
    return {
      ...this.base,
      signal,
      get state() {
        return session.state;
      },
      get limits() {
        return limitsNow();
      },
    };
  }

  stepContext(signal: AbortSignal, isBrief: boolean): StepContext {
    const { record, assertOwner, sender, monitor, diagnostics, runningHooks } = this;
    return Object.assign(this.reader(signal, isBrief), {
      ...{ record, assertOwner, sender, monitor, diagnostics, runningHooks },
      show: this.timeline.show,
      lifetime: this.session.lifetime,
    });
  }

  /**
   * Journals an entry and waits for the store. On a way back that the journal has announced, it goes on without a store
   * that is down.
   */
  readonly record = async (entry: Entry): Promise<void> => {
    const { session } = this;
    const { state: before, isBehind } = session;
    session.append(this.timeline.attachTo(entry));
    this.seen.follow(before, session.state, this.world.clock.now());
    this.reviewHurry();
    await (this.mayGoWithoutStore()
      ? session.trySaving(waitUpTo(this, isBehind ? 0 : STORE_WAIT_MS))
      : session.save(this.monitor.alarm));
  };

  readonly assertOwner = async (): Promise<void> => {
    const { session, world } = this;
    if (!this.mayGoWithoutStore()) await session.renew(this.monitor.alarm);
    else if (!session.isBehind) await session.tryRenewing(waitUpTo(this, STORE_WAIT_MS));
    // After the process was suspended, the lease's own timer may not have fired yet.
    if (session.lease.leftMs() <= 0) await world.clock.sleep(LAPSE_NOTICED_MS, session.lease.lost);
    session.signal.throwIfAborted();
  };

  /**
   * `isDriving` is true while the command takes the open run to its end, and false while it only cleans up beside it.
   */
  setDriving(isDriving: boolean): void {
    this.isDriving = isDriving;
    this.reviewHurry();
  }

  changeHurry(change: "lifted" | "extended" | "same"): void {
    if (change === "lifted") this.hurry = null;
    if (change === "extended") this.hurry &&= graceFrom(this.hurry, this.world.clock.now());
  }

  /** Sets the deadline when a cause for hurry begins, and lifts it when that ends. */
  private reviewHurry(): void {
    const { state } = this.session;
    const cause = causeForHurry(state, this.isDriving);
    if (cause === this.hurryCause) return;
    this.hurryCause = cause;
    this.hurry = cause && this.hurryFor(cause, state);
  }

  private hurryFor(cause: HurryCause, { run }: State): Hurry {
    const { clock, config } = this.world;
    const ms = {
      back: this.monitor.toleratedMs(run?.green),
      rollback: Math.max(config.maxOutageMs, 2 * BRIEF_MS),
      repair: config.maxOutageMs,
    }[cause];
    const leaseLeftMs = (): number => (cause === "back" ? this.session.lease.leftMs() - config.leaseMs / 6 : Infinity);
    return graceFrom({ endsAt: clock.now() + ms, leaseLeftMs }, clock.now());
  }

  /**
   * Whether the move back may be sent while the store is down. Only the stored state can allow it, because a later
   * owner must be able to learn that this one may have gone back.
   */
  private mayGoWithoutStore(): boolean {
    const { run } = this.session.stored;
    const isAllowedFor = run?.wayBack !== undefined && !pauseOf(run) && run.id === this.session.state.run?.id;
    return this.hurryCause === "back" && isAllowedFor;
  }
}
