// The interfaces by which processes take turns at an environment, and ask each other to stop.
import type { Actor, LockOwner } from "./results.js";

/** Ownership of the lock. It runs out unless its owner keeps renewing it. */
export interface Lease {
  /**
   * Aborted with a "lease-lost" error as soon as another process may have taken over. The error is transient, unless
   * another process is known to have done so.
   */
  readonly lost: AbortSignal;
  /** For how much longer no other process can take the lease, even if the store stops answering. */
  leftMs(): number;
  /** Takes up a lease that has run out, and gives it a new `lost` signal. Throws if another process has taken it. */
  regain(): Promise<void>;
  /** Proves that the lease is still ours, or throws. */
  renew(): Promise<void>;
  /** Frees the lease. It never throws, because a lease that cannot be freed runs out by itself. */
  release(): Promise<void>;
}

export interface AcquireOptions {
  /** The command as other processes show it, such as "deploy 1.4.2". */
  command: string;
  /** How long to queue behind a live owner and earlier waiters. */
  waitMs: number;
  /** Goes ahead of all ordinary waiters. It is for going back, which must not be delayed. */
  urgent?: boolean | undefined;
  signal: AbortSignal;
  /**
   * Called at each poll while another process has the lease. If it returns true, the wait goes on even past `waitMs`.
   */
  whileHeld?: ((owner: LockOwner) => Promise<boolean>) | undefined;
  /** Called at each poll while the lease is free, but it is another waiter's turn. */
  whileQueued?: ((first: LockOwner) => void) | undefined;
}

export interface Lock {
  /**
   * Takes the lease, also from an owner that is dead or has been silent for its whole lease. Throws "locked" if the
   * wait ends while a live process has the lease, or is ahead in the queue.
   */
  acquire(options: AcquireOptions): Promise<Lease>;
  /**
   * Returns the owner once its heartbeat is seen, or null if there is no live owner. To rule out a silent owner, this
   * waits for the whole length of its lease.
   */
  liveOwner(signal: AbortSignal): Promise<LockOwner | null>;
  /**
   * A quicker `liveOwner`, for display. It waits for a few heartbeats at most, and returns the owner unless that is
   * known to be dead.
   */
  glance(signal: AbortSignal): Promise<{ owner: LockOwner; isBeating: boolean } | null>;
  /** The processes that are queueing for the lease. It never throws: a queue that cannot be read counts as empty. */
  waiters(): Promise<LockOwner[]>;
}

export interface StopRequest {
  by: Actor;
  /** The command that asked. */
  command: "abort" | "rollback" | "deploy" | "destroy";
  /** True if the user named the version to go back to, which overrides `--irreversible`. */
  forced: boolean;
  /** Set by `rollback --keep-failed`. */
  keepFailed?: boolean | undefined;
}

/** Lets one process ask another to stop its run. Only the journal shows whether the request came in time. */
export interface Mailbox {
  requestStop(run: string, request: StopRequest): Promise<void>;
  read(run: string): Promise<StopRequest | null>;
}
