// Acquires the lease in turn with other processes, and finds out whether its owner is alive. An owner's silence is
// timed on this process's monotonic clock, so the hosts' clocks need not agree.
import type { Clock } from "../contracts/clock.js";
import { CutoverError, toCutoverError } from "../contracts/errors.js";
import type { AcquireOptions, Lease, Lock } from "../contracts/lock.js";
import type { Actor, LockOwner } from "../contracts/results.js";
import type { Store } from "../contracts/store.js";
import type { ProcessIdentity } from "../system/processes.js";
import { heartbeatMs, HeldLease, readLease, writeLease, type Claim } from "./lease.js";
import { Place, readQueue } from "./queue.js";

const SLOWEST_POLL_MS = 250;
const GLANCE_HEARTBEATS = 3;
/**
 * Long enough for a live waiter to take a free lease. After that an urgent command goes ahead, so that a dead waiter
 * cannot hold it up.
 */
const URGENT_WAIT_MS = 4 * SLOWEST_POLL_MS;
const WAIT_HINT = "Wait for it, or queue behind it with `--lock-wait 30m`.";
const CAN_BE_ABORTED = /^(deploy|restart|promote|rollback|resume|canary)\b/;

export interface LockSettings {
  store: Store;
  clock: Clock;
  leaseMs: number;
  actor: Actor;
  self: ProcessIdentity | null;
  processState: (identity: ProcessIdentity) => "alive" | "dead" | "unknown";
}

/** What one poll of the lease has found. */
interface Sighting {
  version: string | null;
  /** Null if the lease is free, or its owner is provably dead. */
  claim: Claim | null;
  /** True if the lease has changed since the previous poll. */
  isBeating: boolean;
  silentMs: number;
}

function locked({ user, host, pid, job, since }: LockOwner, doing: string, hint: string): CutoverError {
  const who = `${user}@${host} (pid ${pid}) has been ${doing} since ${since}${job ? `, in ${job}` : ""}`;
  return new CutoverError("locked", `The environment is locked: ${who}.`, { outcome: "locked", hint });
}

function heldBy(owner: LockOwner): CutoverError {
  const hint = CAN_BE_ABORTED.test(owner.command)
    ? "Wait for it, queue behind it with `--lock-wait 30m`, or stop it with `cutover abort`."
    : WAIT_HINT;
  return locked(owner, `running \`${owner.command}\``, hint);
}

function queuedBehind(waiter: LockOwner): CutoverError {
  return locked(waiter, `waiting to run \`${waiter.command}\``, WAIT_HINT);
}

export class StoredLock implements Lock {
  constructor(private readonly settings: LockSettings) {}

  async acquire(options: AcquireOptions): Promise<Lease> {
    const claim = this.claim(options.command, this.settings.clock.randomId(16));
    const place = new Place(this.settings, claim, options.urgent ?? false);
    try {
      return await this.contend(options, claim.token, place);
    } finally {
      await place.leave();
    }
  }

  async liveOwner(signal: AbortSignal): Promise<LockOwner | null> {
    const look = this.watch(signal);
    for (;;) {
      const { claim, isBeating, silentMs } = await look();
      if (claim === null || silentMs >= claim.leaseMs) return null;
      if (isBeating) return claim.owner;
    }
  }

  async glance(signal: AbortSignal): Promise<{ owner: LockOwner; isBeating: boolean } | null> {
    const look = this.watch(signal);
    for (;;) {
      const { claim, isBeating, silentMs } = await look();
      if (claim === null) return null;
      if (isBeating || this.stateOf(claim) === "alive") return { owner: claim.owner, isBeating: true };
      if (silentMs >= GLANCE_HEARTBEATS * heartbeatMs(claim.leaseMs)) return { owner: claim.owner, isBeating: false };
    }
  }

  async waiters(): Promise<LockOwner[]> {
    const { tickets = [] } = (await readQueue(this.settings.store)) ?? {};
    return tickets.filter((ticket) => this.stateOf(ticket) !== "dead").map(({ owner }) => owner);
  }

  private async contend(options: AcquireOptions, token: string, place: Place): Promise<Lease> {
    const { command, waitMs, urgent = false, signal, whileHeld, whileQueued } = options;
    const { store, clock, leaseMs } = this.settings;
    const giveUpAt = clock.now() + waitMs;
    const look = this.watch(signal, place);
    let isToldToWait = false;
    let freeSince: number | null = null;
    const hasRunOut = (): boolean => !isToldToWait && clock.now() >= giveUpAt;
    const isOpenEnded = (): boolean => urgent || isToldToWait;
    const isWaiter = (): boolean => waitMs > 0 || isOpenEnded();

    const attempt = async (): Promise<Lease | null> => {
      const { version, claim, isBeating, silentMs } = await look();
      // A write of ours that failed may have landed all the same.
      const isOurs = claim?.token === token;
      if (claim !== null && !isOurs && silentMs < claim.leaseMs) {
        freeSince = null;
        // The place in the queue is taken first, because `whileHeld` may be what makes the owner let go.
        if (isWaiter()) await place.stay();
        isToldToWait = (await whileHeld?.(claim.owner)) ?? false;
        if (isBeating && hasRunOut()) throw heldBy(claim.owner);
        return null;
      }
      freeSince ??= clock.now();
      const maySkipQueue = isOurs || (urgent && clock.now() - freeSince >= URGENT_WAIT_MS);
      const ahead = maySkipQueue ? [] : place.ahead();
      if (ahead[0]) {
        const live = ahead.find((waiter) => waiter.isBeating);
        if (live && !urgent && hasRunOut()) throw queuedBehind(live.owner);
        if (isWaiter()) await place.stay();
        whileQueued?.(ahead[0].owner);
        return null;
      }
      const ours = this.claim(command, token);
      const written = await writeLease(store, clock, version, ours);
      return written === null ? null : new HeldLease(store, clock, ours, written);
    };

    for (let answeredAt = clock.now(); ;) {
      try {
        const lease = await attempt();
        if (lease) return lease;
        answeredAt = clock.now();
      } catch (error) {
        // A command that waits with no time limit keeps trying a failing store for the length of one lease.
        const retryUntil = isOpenEnded() ? Math.max(giveUpAt, answeredAt + leaseMs) : giveUpAt;
        if (signal.aborted || !toCutoverError(error).transient || clock.now() >= retryUntil) throw error;
      }
    }
  }

  private claim(command: string, token: string): Claim {
    const { clock, actor, self, leaseMs } = this.settings;
    const owner = { ...actor, pid: self?.pid ?? process.pid, command, since: clock.date().toISOString() };
    return { token, owner, process: self, leaseMs };
  }

  private stateOf(claim: Pick<Claim, "process">): "alive" | "dead" | "unknown" {
    return claim.process ? this.settings.processState(claim.process) : "unknown";
  }

  /**
   * Returns a function that polls the lease once, after a pause if it has polled before. Given a `place`, it also reads
   * the queue.
   */
  private watch(signal: AbortSignal, place?: Place): () => Promise<Sighting> {
    const { store, clock, leaseMs } = this.settings;
    let last: { version: string | null; firstSeenAt: number } | null = null;
    let looks = 0;
    return async () => {
      if (looks++ > 0) await clock.sleep(Math.min(heartbeatMs(leaseMs), SLOWEST_POLL_MS), signal);
      signal.throwIfAborted();
      // Silence is timed from the end of the first read that saw this version to the start of this read, so a slow read
      // never adds to it.
      const askedAt = clock.now();
      const [lease, queue = null] = await Promise.all([readLease(store), place && readQueue(store)]);
      place?.see(queue);
      const { version = null, claim = null } = lease ?? {};
      if (claim) place?.seeOwner(claim);
      const isBeating = last !== null && last.version !== version;
      if (!last || isBeating) last = { version, firstSeenAt: clock.now() };
      const isDead = claim !== null && this.stateOf(claim) === "dead";
      return { version, claim: isDead ? null : claim, isBeating, silentMs: askedAt - last.firstSeenAt };
    };
  }
}
