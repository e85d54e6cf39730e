// Taking the lease, and judging whether its owner is alive. Silence is timed on this process's own monotonic clock.
import type { Clock } from "../contracts/clock.js";
import { CutoverError } from "../contracts/errors.js";
import type { AcquireOptions, Lease, Lock } from "../contracts/lock.js";
import type { Actor, LockOwner } from "../contracts/results.js";
import type { Store } from "../contracts/store.js";
import type { ProcessIdentity } from "../system/processes.js";
import { heartbeatMs, HeldLease, readLease, writeLease, type Claim } from "./lease.js";

const SLOWEST_POLL_MS = 250;
const GLANCE_HEARTBEATS = 3;
const CAN_BE_ABORTED = /^(deploy|promote|rollback|resume|canary)\b/;

export interface LockSettings {
  store: Store;
  clock: Clock;
  leaseMs: number;
  actor: Actor;
  self: ProcessIdentity | null;
  processState: (identity: ProcessIdentity) => "alive" | "dead" | "unknown";
}

interface Sighting {
  version: string | null;
  /** Null if the lease is free, or its owner is provably dead. */
  claim: Claim | null;
  /** The lease has changed since the look before. */
  isBeating: boolean;
  silentMs: number;
}

function describeOwner({ user, host, pid, command, job, since }: LockOwner): string {
  return `${user}@${host} (pid ${pid}) has been running \`${command}\` since ${since}${job ? `, in ${job}` : ""}`;
}

export class StoredLock implements Lock {
  constructor(private readonly settings: LockSettings) {}

  async acquire({ command, waitMs, signal, whileHeld }: AcquireOptions): Promise<Lease> {
    const { store, clock } = this.settings;
    const giveUpAt = clock.now() + waitMs;
    const look = this.watch(signal);
    for (;;) {
      const { version, claim, isBeating, silentMs } = await look();
      if (claim === null || silentMs >= claim.leaseMs) {
        const ours = this.claim(command);
        const written = await writeLease(store, clock, version, ours);
        if (written !== null) return new HeldLease(store, clock, ours, written);
      } else if (!(await whileHeld?.(claim.owner)) && isBeating && clock.now() >= giveUpAt) {
        throw new CutoverError("locked", `The environment is locked: ${describeOwner(claim.owner)}.`, {
          outcome: "locked",
          hint: CAN_BE_ABORTED.test(claim.owner.command)
            ? "Wait for it, queue behind it with `--lock-wait 30m`, or stop it with `cutover abort`."
            : "Wait for it, or queue behind it with `--lock-wait 30m`.",
        });
      }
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

  private claim(command: string): Claim {
    const { clock, actor, self, leaseMs } = this.settings;
    const owner = { ...actor, pid: self?.pid ?? process.pid, command, since: clock.date().toISOString() };
    return { token: clock.randomId(16), owner, process: self, leaseMs };
  }

  private stateOf(claim: Claim): "alive" | "dead" | "unknown" {
    return claim.process ? this.settings.processState(claim.process) : "unknown";
  }

  /** Returns a function that takes the next look at the lease, pausing between looks. */
  private watch(signal: AbortSignal): () => Promise<Sighting> {
    const { store, clock, leaseMs } = this.settings;
    let last: { version: string | null; firstSeenAt: number } | null = null;
    return async () => {
      if (last) await clock.sleep(Math.min(heartbeatMs(leaseMs), SLOWEST_POLL_MS), signal);
      signal.throwIfAborted();
      // Silence runs from the end of the first read to the start of this one, so a slow read never adds to it.
      const askedAt = clock.now();
      const { version = null, claim = null } = (await readLease(store)) ?? {};
      const isBeating = last !== null && last.version !== version;
      if (!last || isBeating) last = { version, firstSeenAt: clock.now() };
      const isDead = claim !== null && this.stateOf(claim) === "dead";
      return { version, claim: isDead ? null : claim, isBeating, silentMs: askedAt - last.firstSeenAt };
    };
  }
}
