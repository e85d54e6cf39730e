import type { Actor, LockOwner } from "./results.js";

export interface Lease {
  /** Aborted, with a "lease-lost" error, once another process may have taken over. It is transient unless one has. */
  readonly lost: AbortSignal;
  /** For how much longer nobody else can take it, whatever becomes of the store. */
  leftMs(): number;
  /** For a lease that has run out: takes it up again, with a new `lost`, if nobody else has taken it. Otherwise throws. */
  regain(): Promise<void>;
  /** Proves that the lease is still ours, or throws. */
  renew(): Promise<void>;
  /** Never throws: a lease that cannot be freed runs out by itself. */
  release(): Promise<void>;
}

export interface AcquireOptions {
  /** For others to read: "deploy 1.4.2". */
  command: string;
  /** How long to queue behind a live owner and earlier waiters. */
  waitMs: number;
  /** For going back, which is never delayed: it goes ahead of all ordinary waiters. */
  urgent?: boolean | undefined;
  signal: AbortSignal;
  /** Called at each look while somebody else has it. Returning true waits on, whatever `waitMs` says. */
  whileHeld?: ((owner: LockOwner) => Promise<boolean>) | undefined;
  /** Called at each look while the lease is free, but it is another waiter's turn. */
  whileQueued?: ((first: LockOwner) => void) | undefined;
}

export interface Lock {
  /** Takes over from a dead or silent owner. Throws "locked" for a live one, or for a live waiter whose turn comes first. */
  acquire(options: AcquireOptions): Promise<Lease>;
  /** The owner, if its heartbeat advances. A silent one is watched for its whole lease. */
  liveOwner(signal: AbortSignal): Promise<LockOwner | null>;
  /** For display: the owner unless it is known to be dead, after watching for a few heartbeats at most. */
  glance(signal: AbortSignal): Promise<{ owner: LockOwner; isBeating: boolean } | null>;
}

export interface StopRequest {
  by: Actor;
  /** The command that asked. */
  command: "abort" | "rollback" | "deploy" | "destroy";
  /** The version to go back to was named, which overrides `--irreversible`. */
  forced: boolean;
  /** `rollback --keep-failed`. */
  keepFailed?: boolean | undefined;
}

/** How one process asks another's run to stop. The journal, not the mailbox, says whether it was in time. */
export interface Mailbox {
  requestStop(run: string, request: StopRequest): Promise<void>;
  read(run: string): Promise<StopRequest | null>;
}
