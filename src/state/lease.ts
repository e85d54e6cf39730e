// The lease as it is stored, and as its owner keeps it alive.
import type { Clock } from "../contracts/clock.js";
import { CutoverError, messageOf } from "../contracts/errors.js";
import type { Lease } from "../contracts/lock.js";
import type { LockOwner } from "../contracts/results.js";
import type { Store } from "../contracts/store.js";
import type { ProcessIdentity } from "../system/processes.js";
import { assertKnownFormat, FORMAT } from "./record.js";
import { parseObject, writeSurely } from "./write.js";

const LEASE_KEY = "lease.json";
const SLOWEST_HEARTBEAT_MS = 2000;

export interface Claim {
  /** Differs for each acquisition. */
  token: string;
  owner: LockOwner;
  process: ProcessIdentity | null;
  /** The owner's own setting, which decides how long its silence must last. */
  leaseMs: number;
}

export interface StoredLease {
  version: string;
  claim: Claim | null;
}

export function heartbeatMs(leaseMs: number): number {
  return Math.min(leaseMs / 5, SLOWEST_HEARTBEAT_MS);
}

/** A lease that cannot be parsed counts as free. That is safe, because the journal's fence keeps writers apart. */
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

/** A free lease is overwritten, never deleted: some stores ignore the condition on a delete. */
export function writeLease(
  store: Store,
  clock: Clock,
  replacing: string | null,
  claim: Claim | null,
): Promise<string | null> {
  const body = `${JSON.stringify({ format: FORMAT, nonce: clock.randomId(16), claim })}\n`;
  return writeSurely(store, clock, { key: LEASE_KEY, replacing, body });
}

function leaseLost(cause: string): CutoverError {
  return new CutoverError("lease-lost", `This run lost its lock, and stopped: ${cause}.`, {
    hint: "Run `cutover status` to see who has it. Running the same command again is safe.",
  });
}

export class HeldLease implements Lease {
  private readonly loss = new AbortController();
  private readonly stop = new AbortController();
  readonly lost: AbortSignal = this.loss.signal;
  private writing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly store: Store,
    private readonly clock: Clock,
    private readonly claim: Claim,
    private version: string,
  ) {
    void this.beat();
  }

  async renew(): Promise<void> {
    this.lost.throwIfAborted();
    if (!(await this.write(this.claim))) this.loss.abort(leaseLost("another process has taken it over"));
    this.lost.throwIfAborted();
  }

  async release(): Promise<void> {
    this.stop.abort("released");
    await this.write(null).catch(() => false);
  }

  /** One write at a time, or the heartbeat and a renewal would each take the other for a rival. */
  private write(claim: Claim | null): Promise<boolean> {
    const written = this.writing.then(() => this.replace(claim));
    this.writing = written.catch(() => false);
    return written;
  }

  private async replace(claim: Claim | null): Promise<boolean> {
    for (let replacing = this.version; ;) {
      const version = await writeLease(this.store, this.clock, replacing, claim);
      if (version !== null) {
        this.version = version;
        return true;
      }
      // An earlier write of ours, given up for lost, may have landed.
      const stored = await readLease(this.store);
      if (stored?.claim?.token !== this.claim.token || stored.version === replacing) return false;
      replacing = stored.version;
    }
  }

  private async beat(): Promise<void> {
    const ended = AbortSignal.any([this.stop.signal, this.lost]);
    for (let renewedAt = this.clock.now(); !ended.aborted;) {
      try {
        await this.clock.sleep(heartbeatMs(this.claim.leaseMs), ended);
        ended.throwIfAborted();
        const sentAt = this.clock.now();
        await this.renew();
        renewedAt = sentAt;
      } catch (error) {
        if (!this.stop.signal.aborted && this.clock.now() - renewedAt >= this.claim.leaseMs) {
          this.loss.abort(leaseLost(`it could not be renewed (${messageOf(error)})`));
        }
      }
    }
  }
}
