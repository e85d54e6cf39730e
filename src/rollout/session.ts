// One process's hold on an environment: the lease, the end of the journal, and what it has seen since.
import type { StackOutputs } from "../contracts/engine.js";
import { CutoverError } from "../contracts/errors.js";
import type { Position } from "../contracts/journal.js";
import type { AcquireOptions, Lease } from "../contracts/lock.js";
import type { Fact, Moment } from "./decision/view.js";
import type { Entry } from "./model/entries.js";
import type { State, StepTiming } from "./model/state.js";
import type { World } from "./world.js";

export type Progress = (detail: string) => void;

/** Enough to read: a session is one, and so is a command that takes no lock. */
export interface Reader {
  readonly world: World;
  readonly state: State;
  readonly signal: AbortSignal;
  /** Stacks' outputs, which may hold secrets and so live only in memory. */
  readonly outputs: Map<string, StackOutputs>;
}

export class Session implements Reader {
  /** Aborted when the command is interrupted or the lease is lost. */
  readonly signal: AbortSignal;
  readonly leasedAt: number;
  readonly facts = new Set<Fact>();
  readonly moments = new Map<Moment, number>();
  readonly outputs = new Map<string, StackOutputs>();
  private timings: StepTiming[] = [];

  private constructor(
    readonly world: World,
    readonly lease: Lease,
    private position: Position<State>,
    interruption: AbortSignal,
  ) {
    this.signal = AbortSignal.any([interruption, lease.lost]);
    this.leasedAt = world.clock.now();
  }

  /** Takes the lease, fences out the last owner, runs `body`, and frees the lease. */
  static async run<T>(world: World, options: AcquireOptions, body: (session: Session) => Promise<T>): Promise<T> {
    await world.prepareStore();
    const lease = await world.lock.acquire(options);
    try {
      const position = await fence(world, lease, options.signal);
      await world.engine.claim(position.seq);
      return await body(new Session(world, lease, position, options.signal));
    } finally {
      // The next owner must not find this one's engine still at work.
      await world.engine.close().finally(() => lease.release());
    }
  }

  get state(): State {
    return this.position.state;
  }

  /** Journals an entry, or throws if this process is no longer the one writer. */
  async record(entry: Entry): Promise<void> {
    this.lease.lost.throwIfAborted();
    const { holder } = this.state;
    const position = await this.world.journal.append(
      this.position,
      this.timings.length > 0 ? { ...entry, timings: this.timings } : entry,
    );
    if (!position) {
      throw new CutoverError(
        "lease-lost",
        "This run stopped, because another process has taken over the environment.",
        {
          hint: "Run `cutover status` to see who has it. Running the same command again is safe.",
        },
      );
    }
    this.position = position;
    this.timings = [];
    if (holder !== null && holder !== this.state.holder)
      this.moments.set(`lost address ${holder}`, this.world.clock.now());
  }

  /** The timings that are in no record yet. */
  pendingTimings(): StepTiming[] {
    return this.timings;
  }

  /** Shows and times one step. What `body` returns is its closing detail. */
  async step(step: string, title: string, body: (progress: Progress) => Promise<string | null>): Promise<void> {
    const { emit, clock } = this.world;
    const startedAt = clock.now();
    const finish = (ok: boolean, detail: string | null): void => {
      const durationMs = Math.round(clock.now() - startedAt);
      this.timings.push({ name: step, durationMs });
      emit({ type: "step-finished", step, title, ok, durationMs, detail });
    };
    emit({ type: "step-started", step, title });
    try {
      finish(true, await body((detail) => emit({ type: "step-progress", step, detail })));
    } catch (error) {
      finish(false, null);
      throw error;
    }
  }
}

/**
 * The lease is renewed between reading the journal's end and appending to it. So either a later owner's fence comes
 * first and this one collides, or it comes second and this owner's next record does.
 */
async function fence({ journal, clock, actor }: World, lease: Lease, signal: AbortSignal): Promise<Position<State>> {
  for (;;) {
    signal.throwIfAborted();
    const end = await journal.read();
    await lease.renew();
    const position = await journal.append(
      end,
      end ? { type: "fence", by: actor } : { type: "opened", environmentId: clock.randomId(8) },
    );
    if (position) return position;
  }
}

/** The journal cannot be written, so no step may follow, not even one that goes back. */
export function isFatal(error: CutoverError): boolean {
  return /^(store-|journal-|lease-lost$|newer-format$)/.test(error.code);
}
