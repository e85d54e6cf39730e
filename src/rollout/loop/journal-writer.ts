// Writes the lease owner's records to the store in order, and retries while the store fails.
import { CutoverError, toCutoverError } from "../../contracts/errors.js";
import type { Draft, Position } from "../../contracts/journal.js";
import type { Lease } from "../../contracts/lock.js";
import type { Entry } from "../model/entries.js";
import { hasTraffic, isGoingBack, unprovenGreen } from "../model/queries.js";
import type { State } from "../model/state.js";
import type { World } from "../world.js";

const RETRY_MS = 500;

export class JournalWriter {
  /** The journal's end, counting the records that the store does not have yet. */
  drafted: Position<State>;
  private readonly backlog: Draft<State>[] = [];
  private writing: Promise<void> | null = null;

  constructor(
    private readonly world: World,
    private readonly lease: Lease,
    public written: Position<State>,
    /** Aborted when nothing more is to be retried. */
    private readonly ended: AbortSignal,
  ) {
    this.drafted = written;
  }

  get isBehind(): boolean {
    return this.backlog.length > 0;
  }

  add(entry: Entry): void {
    const draft = this.world.journal.draft(this.drafted, entry);
    this.backlog.push(draft);
    this.drafted = draft.position;
  }

  /** Resolves once every record is in the store. After a failure it can be called again. */
  async catchUp(): Promise<void> {
    while (this.isBehind) await (this.writing ??= this.writeNext().finally(() => (this.writing = null)));
  }

  /**
   * For how long a failed write is retried. Even a lasting error is retried for a while if an unproven green may have
   * traffic, because nothing would watch it once this process gave up.
   */
  private retryMs({ transient }: CutoverError): number {
    const { switchDeadlineMs, leaseMs } = this.world.config;
    const { state } = this.drafted;
    if (transient) return switchDeadlineMs;
    return unprovenGreen(state) || (isGoingBack(state) && hasTraffic(state, state.run?.green))
      ? Math.min(leaseMs, switchDeadlineMs)
      : 0;
  }

  private async writeNext(): Promise<void> {
    const { clock, emit } = this.world;
    const [draft] = this.backlog;
    const startedAt = clock.now();
    for (let tries = 1; draft; tries++) {
      this.lease.lost.throwIfAborted();
      const outcome = await draft.write().catch(toCutoverError);
      if (outcome === false) throw takenOver();
      if (outcome === true) {
        this.written = draft.position;
        this.backlog.shift();
        return;
      }
      if (clock.now() - startedAt >= this.retryMs(outcome)) throw outcome;
      if (tries === 1) emit({ type: "info", message: `Waiting for the store. ${outcome.message}` });
      await clock.sleep(RETRY_MS, this.ended);
    }
  }
}

function takenOver(): CutoverError {
  return new CutoverError("lease-lost", "This run stopped, because another process has taken over the environment.", {
    hint: "Run `cutover status` to see who has it. Running the same command again is safe.",
  });
}
