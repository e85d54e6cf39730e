// Reads and writes the lease, and keeps it alive with heartbeats while this process owns it.
import type { Clock } from "../contracts/clock.js";
import { CutoverError, messageOf } from "../contracts/errors.js";
import type { Lease } from "../contracts/lock.js";
import type { LockOwner } from "../contracts/results.js";
import type { Store, WriteOptions } from "../contracts/store.js";
import { after, isDoneWithin } from "../system/deadline.js";
import type { ProcessIdentity } from "../system/processes.js";
import { assertKnownFormat, FIRST_FORMAT } from "./record.js";
import { isBusy, parseObject, writeSurely } from "./write.js";

const LEASE_KEY = "lease.json";
const SLOWEST_HEARTBEAT_MS = 2000;
const RELEASE_WAIT_MS = 5000;

export interface Claim {
  /** A random value that is new each time the lease is acquired. */
  token: string;
  owner: LockOwner;
  process: ProcessIdentity | null;
  /** How long the owner must be silent before another process may take over. It comes from the owner's config. */
  leaseMs: number;
}

export interface StoredLease {
  version: string;
  claim: Claim | null;
}

export function heartbeatMs(leaseMs: number): number {
  return Math.min(leaseMs / 5, SLOWEST_HEARTBEAT_MS);
}

/**
 * A lease that cannot be parsed counts as free. That is safe: if two processes then write to the journal, their records
 * collide and one of them stops.
 */
export async function readLease(store: Store): Promise<StoredLease | null> {
  const stored = await store.read(LEASE_KEY);
  if (!stored) return null;
  const lease = parseObject(stored.body);
  assertKnownFormat(lease, store.location, LEASE_KEY);
  const claim = lease?.claim as Partial<Claim> | null | undefined;
  return {
    version: stored.version,
    claim: claim?.owner && typeof claim.leaseMs === "number" ? (claim as Claim) : null,
  };
}

/**
 * The lease is freed by writing a null claim. It is never deleted, because some stores ignore the condition on a
 * delete.
 */
export function writeLease(
  store: Store,
  clock: Clock,
  replacing: string | null,
  claim: Claim | null,
  options: WriteOptions = {},
): Promise<string | null> {
  const body = `${JSON.stringify({ format: FIRST_FORMAT, nonce: clock.randomId(16), claim })}\n`;
  return writeSurely(store, clock, { key: LEASE_KEY, replacing, body, ...options });
}

function leaseLost(cause: string, transient: boolean): CutoverError {
  return new CutoverError("lease-lost", `This run lost its lock, and stopped: ${cause}.`, {
    hint: "Run `cutover status` to see who has it. Running the same command again is safe.",
    transient,
  });
}

export class HeldLease implements Lease {
  private loss = new AbortController();
  private readonly stop = new AbortController();
  private writing: Promise<unknown> = Promise.resolve();
  /** When our last successful write was sent. No other process can have begun to time our silence before then. */
  private renewedAt: number;
  private lastFault: string | null = null;

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly claim: Claim,
    private version: string,
  ) {
    this.renewedAt = clock.now();
    this.keepAlive();
  }

  get lost(): AbortSignal {
    return this.loss.signal;
  }

  leftMs(): number {
    return this.lost.aborted ? 0 : Math.max(0, this.renewedAt + this.claim.leaseMs - this.clock.now());
  }

  async renew(): Promise<void> {
    this.lost.throwIfAborted();
    await this.extend();
  }

  async regain(): Promise<void> {
    await this.extend();
    if (!this.lost.aborted || this.stop.signal.aborted) return;
    this.loss = new AbortController();
    this.keepAlive();
  }

  async release(): Promise<void> {
    this.stop.abort("released");
    await isDoneWithin(this.clock, RELEASE_WAIT_MS, this.write(null)).catch(() => false);
  }

  private async extend(): Promise<void> {
    if (await this.write(this.claim)) return;
    const error = leaseLost("another process has taken it over", false);
    this.loss.abort(error);
    throw error;
  }

  /**
   * Makes one write at a time. Otherwise the heartbeat and a renewal would conflict, and each would take the other for
   * another process.
   */
  private write(claim: Claim | null): Promise<boolean> {
    const written = this.writing.then(() => (claim && this.isFresh() ? this.confirm() : this.replace(claim)));
    this.writing = written.catch(() => false);
    return written;
  }

  private isFresh(): boolean {
    return this.clock.now() - this.renewedAt < Math.min(SLOWEST_HEARTBEAT_MS, this.claim.leaseMs / 3);
  }

  /**
   * Renews a lease that was renewed a moment ago. Some stores allow only one write a second to a key. If the store is
   * busy, reading the lease is enough, so that moving the traffic does not have to wait.
   */
  private async confirm(): Promise<boolean> {
    try {
      return await this.replace(this.claim, { isOptional: true });
    } catch (error) {
      if (!isBusy(error)) throw error;
      if ((await readLease(this.store))?.claim?.token !== this.claim.token) return false;
      return this.isFresh() || this.replace(this.claim);
    }
  }

  private async replace(claim: Claim | null, options?: WriteOptions): Promise<boolean> {
    for (let replacing = this.version; ;) {
      const sentAt = this.clock.now();
      const version = await writeLease(this.store, this.clock, replacing, claim, options);
      if (version !== null) {
        Object.assign(this, { version, renewedAt: sentAt, lastFault: null });
        return true;
      }
      // The conflict may be with an earlier write of our own, which seemed to fail and landed anyway.
      const stored = await readLease(this.store);
      if (stored?.claim?.token !== this.claim.token || stored.version === replacing) return false;
      replacing = stored.version;
    }
  }

  private keepAlive(): void {
    const ended = AbortSignal.any([this.stop.signal, this.lost]);
    for (const task of [this.beat(ended), this.expire(ended)]) task.catch(() => undefined);
  }

  private async beat(ended: AbortSignal): Promise<void> {
    const periodMs = heartbeatMs(this.claim.leaseMs);
    for (let pauseMs = periodMs; ;) {
      await this.clock.sleep(pauseMs, ended);
      ended.throwIfAborted();
      const nextIn = after(this.clock, periodMs);
      await this.extend().catch((error: unknown) => (this.lastFault = messageOf(error)));
      pauseMs = Math.max(0, nextIn());
    }
  }

  /**
   * Aborts `lost` when the lease runs out. It is separate from the heartbeat, which may be stuck in a call to the
   * store.
   */
  private async expire(ended: AbortSignal): Promise<void> {
    while (this.leftMs() > 0) await this.clock.sleep(this.leftMs(), ended);
    this.loss.abort(
      leaseLost(`it could not be renewed in time (${this.lastFault ?? "the store did not answer"})`, true),
    );
  }
}
