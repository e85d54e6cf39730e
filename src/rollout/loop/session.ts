// One process's time as the only writer of an environment. A session keeps the lease, and appends to the journal.
import { hasCode, toCutoverError } from "../../contracts/errors.js";
import type { Position } from "../../contracts/journal.js";
import type { AcquireOptions, Lease } from "../../contracts/lock.js";
import { after, isDoneWithin, persistently, type Deadline } from "../../system/deadline.js";
import type { Entry } from "../model/entries.js";
import { isTrafficInPlay } from "../model/queries.js";
import type { State } from "../model/state.js";
import type { World } from "../world.js";
import { JournalWriter } from "./journal-writer.js";
import { BRIEF_MS } from "./limits.js";

/** How long a write is waited for when there is something more urgent to do. */
export const STORE_WAIT_MS = 1000;
const RETRY_MS = 500;

export class Session {
  /** Aborted when the command is interrupted or has ended. */
  readonly lifetime: AbortSignal;
  /** Like `lifetime`, but also aborted when the lease is lost. It is replaced when the lease is regained. */
  signal: AbortSignal;
  readonly leasedAt: number;
  /** Called when a lease that ran out has been taken up again. */
  onRegained = (): void => undefined;
  private readonly ended = new AbortController();
  private readonly writer: JournalWriter;
  private waitsForStore: boolean;
  private regainedAt: number | null = null;
  private storeLeftMs: (() => number) | null = null;

  private constructor(
    private readonly world: World,
    readonly lease: Lease,
    position: Position<State>,
    interruption: AbortSignal,
  ) {
    this.lifetime = AbortSignal.any([interruption, this.ended.signal]);
    this.signal = AbortSignal.any([this.lifetime, lease.lost]);
    this.leasedAt = world.clock.now();
    this.writer = new JournalWriter(world, lease, position, this.lifetime);
    this.waitsForStore = isTrafficInPlay(position.state);
  }

  /** Takes the lease, fences out the last owner, runs `body`, and frees the lease. */
  static async run<T>(world: World, options: AcquireOptions, body: (session: Session) => Promise<T>): Promise<T> {
    await world.prepareStore();
    const lease = await world.lock.acquire(options);
    let session: Session | undefined;
    try {
      const position = await fence(world, lease, options.signal);
      await world.engine.claim(position.seq);
      session = new Session(world, lease, position, options.signal);
      return await body(session);
    } finally {
      session?.ended.abort("the command has ended");
      // The next owner must not find this one's engine still at work.
      await world.engine.close().finally(() => lease.release());
    }
  }

  /** The state after every record, including those that the store does not have yet. */
  get state(): State {
    return this.writer.drafted.state;
  }

  /** The state as the store has it, which is all that a later owner can know. */
  get stored(): State {
    return this.writer.written.state;
  }

  get isBehind(): boolean {
    return this.writer.isBehind;
  }

  /** Adds a record to the state. `save` or `trySaving` then brings it into the store. */
  append(entry: Entry): void {
    this.writer.add(entry);
    this.waitsForStore ||= isTrafficInPlay(this.state);
  }

  /** Waits until the store has every record, or `cut` is aborted. Throws if another process has become the writer. */
  async save(cut: AbortSignal): Promise<void> {
    const { clock } = this.world;
    while (this.writer.isBehind) {
      const writing = this.writer.catchUp();
      await isDoneWithin(clock, Infinity, writing, AbortSignal.any([this.signal, cut])).catch(
        async (error: unknown) => {
          if (!this.lifetime.aborted) await this.recoverLease(error, cut);
          // The command was interrupted. It still waits a moment for the write, which can save the next command a
          // repair.
          else if (!(await isDoneWithin(clock, STORE_WAIT_MS, writing))) throw error;
        },
      );
    }
  }

  /** Like `save`, but waits only until `leftMs` runs out. The records follow once the store is back. */
  trySaving(leftMs: Deadline["leftMs"]): Promise<void> {
    return this.tryStore(this.writer.catchUp(), leftMs);
  }

  /** Renews the lease, and keeps trying while the store fails. */
  async renew(cut: AbortSignal): Promise<void> {
    const { clock, config } = this.world;
    const signal = AbortSignal.any([this.signal, cut]);
    const renewing = persistently(clock, config.switchDeadlineMs, signal, () => this.lease.renew());
    await isDoneWithin(clock, Infinity, renewing, signal);
  }

  tryRenewing(leftMs: Deadline["leftMs"]): Promise<void> {
    return this.tryStore(this.lease.renew(), leftMs);
  }

  /**
   * Recovers from `error` if it says that the lease ran out, by taking the lease again if nobody else has it. Any other
   * error is rethrown. A rollback, or a run that has sent a move, waits up to `switchDeadline` for the store to come
   * back. Other commands wait only briefly.
   */
  async recoverLease(error: unknown, alsoCutBy: AbortSignal): Promise<void> {
    if (!hasCode(error, "lease-lost") || isTakeover(error)) throw error;
    const { lease, world, lifetime } = this;
    const { clock, config } = world;
    if (!this.signal.aborted) return;
    // If the lease runs out again soon after it was regained, that counts as the same outage, and gets no new deadline.
    if (this.regainedAt !== null && clock.now() - this.regainedAt >= 2 * config.leaseMs) this.storeLeftMs = null;
    this.regainedAt = null;
    const outageLeftMs = (this.storeLeftMs ??= after(clock, config.switchDeadlineMs));
    const leftMs = this.waitsForStore ? outageLeftMs : after(clock, Math.min(BRIEF_MS, outageLeftMs()));
    const cut = AbortSignal.any([lifetime, alsoCutBy]);
    while (lease.lost.aborted) {
      if (leftMs() <= 0) throw error;
      await isDoneWithin(clock, leftMs, lease.regain(), cut).catch((fault: unknown) => {
        cut.throwIfAborted();
        if (!toCutoverError(fault).transient) throw fault;
        return clock.sleep(RETRY_MS, cut);
      });
    }
    lifetime.throwIfAborted();
    this.signal = AbortSignal.any([lifetime, lease.lost]);
    this.regainedAt = clock.now();
    this.onRegained();
  }

  private async tryStore(call: Promise<void>, leftMs: Deadline["leftMs"]): Promise<void> {
    await isDoneWithin(this.world.clock, leftMs, call).catch((error: unknown) => {
      if (isTakeover(error)) throw error;
    });
  }
}

/**
 * Appends the record that shuts out the last owner. The lease is renewed between reading the journal's end and
 * appending to it. So if another process takes the lease meanwhile, either its fence comes first and this one collides,
 * or it comes second and this owner's next record collides.
 */
async function fence({ journal, clock, actor }: World, lease: Lease, signal: AbortSignal): Promise<Position<State>> {
  for (;;) {
    signal.throwIfAborted();
    const end = await journal.read();
    await lease.regain();
    const position = await journal.append(
      end,
      end ? { type: "fence", by: actor } : { type: "opened", environmentId: clock.randomId(8) },
    );
    if (position) return position;
  }
}

/**
 * Whether the error says that another process has the lease now. A lease that has merely run out is a passing fault.
 */
export function isTakeover(error: unknown): boolean {
  return hasCode(error, "lease-lost") && !toCutoverError(error).transient;
}
