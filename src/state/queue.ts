// The queue of processes that wait for the lease. It only makes the order fair, and safety never depends on it, so its
// failures are not reported.
import * as z from "zod";
import type { Clock } from "../contracts/clock.js";
import type { Store } from "../contracts/store.js";
import { after, byDeadline, TimeLimitError } from "../system/deadline.js";
import type { ProcessIdentity } from "../system/processes.js";
import { heartbeatMs, type Claim } from "./lease.js";
import { FIRST_FORMAT } from "./record.js";
import { isBusy, parseObject, writeOnce } from "./write.js";

const QUEUE_KEY = "queue.json";
/** Each conflict means that another waiter's write has landed, so only a long queue needs many tries. */
const WRITE_TRIES = 8;
const LEAVE_LIMIT_MS = 3000;
const LEAVE_AGAIN_MS = 200;
const MISSED_HEARTBEATS = 5;
/**
 * The waiters in a longer queue than this send heartbeats less often. All tickets are in one object, and a store slows
 * to a halt if many processes write to it at once.
 */
const SMALL_QUEUE = 3;
/**
 * If the store allows only one write a second, heartbeats slow down by this factor, so that other waiters can still
 * join and leave.
 */
const BUSY_SLOWDOWN = 3;
const CONFLICT_PAUSE_MS = 40;

const ticketSchema = z.object({
  token: z.string(),
  /** Tickets are numbered from the queue's own counter, so the order does not depend on any host's clock. */
  number: z.int(),
  urgent: z.boolean(),
  /** Changes with each of the waiter's heartbeats. */
  beat: z.int(),
  leaseMs: z.number().positive(),
  process: z.object({ pid: z.int(), started: z.string(), space: z.string() }).nullable(),
  owner: z.object({
    user: z.string(),
    host: z.string(),
    job: z.string().nullable(),
    pid: z.int(),
    command: z.string(),
    since: z.string(),
  }),
});

const queueSchema = z.object({ next: z.int(), tickets: z.array(ticketSchema) }).catch({ next: 0, tickets: [] });

type Ticket = z.output<typeof ticketSchema>;

export type StoredQueue = z.output<typeof queueSchema> & { version: string | null };

interface Pulse {
  beat: number;
  /** True if the waiter's heartbeat has changed since the queue was last read. */
  isBeating: boolean;
  silentMs: number;
}

export interface QueueSettings {
  store: Store;
  clock: Clock;
  processState: (identity: ProcessIdentity) => "alive" | "dead" | "unknown";
}

/**
 * Returns null if the queue cannot be read. A queue that cannot be parsed counts as empty, and its waiters then join
 * again.
 */
export async function readQueue(store: Store): Promise<StoredQueue | null> {
  try {
    const stored = await store.read(QUEUE_KEY);
    return { ...queueSchema.parse(parseObject(stored?.body ?? "")), version: stored?.version ?? null };
  } catch {
    return null;
  }
}

/**
 * This process's place in the queue. It takes a number when it first reads the queue, but others see it only once it
 * calls `stay`.
 */
export class Place {
  private queue: StoredQueue = { next: 0, tickets: [], version: null };
  private pulses = new Map<string, Pulse>();
  private lookedAt: number | null = null;
  private number: number | null = null;
  private beats = 0;
  private beatAt = -Infinity;
  private slowdown = 1;
  private readonly served = new Set<string>();

  constructor(
    private readonly settings: QueueSettings,
    private readonly claim: Claim,
    private readonly urgent: boolean,
  ) {}

  /**
   * Takes note of the queue as it was just read. The silence of all waiters is timed together, so several dead ones
   * cause no longer a wait than one.
   */
  see(queue: StoredQueue | null): void {
    const now = this.settings.clock.now();
    const gapMs = now - (this.lookedAt ?? now);
    this.lookedAt = now;
    this.queue = queue ?? this.queue;
    if (queue) this.number ??= queue.next;
    const pulseOf = ({ token, beat, leaseMs }: Ticket): [string, Pulse] => {
      const last = this.pulses.get(token);
      if (last?.beat !== beat) return [token, { beat, isBeating: last !== undefined, silentMs: 0 }];
      // A long gap between reads means that the store was down. No waiter could write then, so little of it counts as
      // silence.
      return [token, { beat, isBeating: false, silentMs: last.silentMs + Math.min(gapMs, 2 * heartbeatMs(leaseMs)) }];
    };
    this.pulses = new Map(this.queue.tickets.map(pulseOf));
  }

  /** Notes who owns the lease. That process has had its turn, even if it failed to remove its ticket. */
  seeOwner({ token }: Claim): void {
    this.served.add(token);
  }

  /** The waiters whose turn comes first, and that are not known to be gone. */
  ahead(): { owner: Claim["owner"]; isBeating: boolean }[] {
    const { tickets } = this.queue;
    const own = tickets.findIndex((ticket) => this.isOwn(ticket));
    const isEarlier = (ticket: Ticket, index: number): boolean =>
      own === -1 ? ticket.number < (this.number ?? Infinity) : index < own;
    return tickets
      .filter((ticket, index) => (ticket.urgent === this.urgent ? isEarlier(ticket, index) : ticket.urgent))
      .filter((ticket) => !this.isGone(ticket))
      .map(({ owner, token }) => ({ owner, isBeating: this.pulses.get(token)?.isBeating ?? false }));
  }

  /**
   * Joins the queue, or sends a heartbeat if one is due. A waiter whose ticket was removed rejoins with its old number.
   */
  async stay(): Promise<void> {
    const { number, claim, urgent } = this;
    const now = this.settings.clock.now();
    const isListed = this.queue.tickets.some((ticket) => this.isOwn(ticket));
    if (number === null || (isListed && now - this.beatAt < this.beatMs(claim.leaseMs))) return;
    if (await this.write({ ...claim, number, urgent, beat: ++this.beats })) this.beatAt = now;
  }

  /**
   * Removes this waiter's ticket, and the tickets of waiters that are gone. It gives up after a few seconds, because a
   * ticket with no heartbeat expires anyway.
   */
  async leave(): Promise<void> {
    if (this.beats === 0 && !this.queue.tickets.some((ticket) => this.isGone(ticket))) return;
    const { clock } = this.settings;
    const limit = { leftMs: after(clock, LEAVE_LIMIT_MS), overdue: () => new TimeLimitError(LEAVE_LIMIT_MS) };
    await byDeadline(clock, limit, async (signal) => {
      while (!(await this.write(null))) await clock.sleep(LEAVE_AGAIN_MS, signal);
    }).catch(() => undefined);
  }

  private beatMs(leaseMs: number): number {
    return Math.min(
      leaseMs / 3,
      heartbeatMs(leaseMs) * this.slowdown * Math.max(1, this.queue.tickets.length / SMALL_QUEUE),
    );
  }

  private isOwn({ token }: Ticket): boolean {
    return token === this.claim.token;
  }

  private isGone({ token, process, leaseMs }: Ticket): boolean {
    if (this.served.has(token)) return true;
    // A waiter may be silent for the length of its own lease. If our lease is shorter we wait only that long, but at
    // least for a few of its heartbeats.
    const allowedSilenceMs = Math.min(leaseMs, Math.max(this.claim.leaseMs, MISSED_HEARTBEATS * this.beatMs(leaseMs)));
    if ((this.pulses.get(token)?.silentMs ?? 0) >= allowedSilenceMs) return true;
    return process !== null && this.settings.processState(process) === "dead";
  }

  /**
   * Writes this waiter's ticket, or removes it if `own` is null. It is safe to repeat, so a lost reply does not matter.
   */
  private async write(own: Ticket | null): Promise<boolean> {
    const { store, clock } = this.settings;
    for (let tries = 0; tries < WRITE_TRIES; tries++) {
      const { version, tickets: before } = this.queue;
      const tickets = before.flatMap((one) => (this.isOwn(one) ? (own ?? []) : this.isGone(one) ? [] : one));
      if (own && !tickets.includes(own)) tickets.push(own);
      // The sort is stable, so if two waiters took the same number, the one that wrote first stays ahead.
      tickets.sort((a, b) => a.number - b.number);
      const next = Math.max(this.queue.next, ...tickets.map(({ number }) => number + 1));
      const body = `${JSON.stringify({ format: FIRST_FORMAT, nonce: clock.randomId(16), next, tickets })}\n`;
      try {
        // The write is optional, because a waiter cannot watch the lease while it waits for a busy store.
        const written = await writeOnce(store, { key: QUEUE_KEY, replacing: version, body, isOptional: true });
        if (written !== null) {
          this.queue = { next, tickets, version: written };
          return true;
        }
      } catch (error) {
        if (isBusy(error)) this.slowdown = BUSY_SLOWDOWN;
        return false;
      }
      // From the second conflict on, waiters pause for a random time, so that they stop colliding.
      const chance = Number.parseInt(clock.randomId(2), 16) / 256;
      if (tries > 0)
        await clock.sleep(Math.min(CONFLICT_PAUSE_MS * 2 ** tries, heartbeatMs(this.claim.leaseMs)) * chance);
      const latest = await readQueue(store);
      if (!latest) return false;
      this.see(latest);
    }
    return false;
  }
}
