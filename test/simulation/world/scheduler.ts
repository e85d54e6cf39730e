// Virtual time. One event runs at a time, in an order that follows from the seed alone.

function seededRandom(seed: number): () => number {
  let state = seed >>> 0;
  return () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), 1 | state);
    mixed = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
}

/** No history needs this many. One that does is going round in circles. */
const EVENT_LIMIT = 300_000;

export class Scheduler {
  now = 0;
  readonly random: () => number;
  /** Latest first. */
  private readonly queue: { at: number; run: () => void }[] = [];
  private count = 0;

  constructor(seed: number) {
    this.random = seededRandom(seed);
  }

  between(least: number, most: number): number {
    return least + Math.floor(this.random() * (most - least + 1));
  }

  after(ms: number, run: () => void): void {
    const at = this.now + Math.max(0, ms);
    let index = this.queue.length;
    while (index > 0 && this.queue[index - 1].at <= at) index--;
    this.queue.splice(index, 0, { at, run });
  }

  /** Runs events until `isDone`, letting every promise that can settle do so between them. */
  async runUntil(isDone: () => boolean): Promise<void> {
    for (;;) {
      await new Promise(setImmediate);
      if (isDone()) return;
      const event = this.queue.pop();
      if (!event) throw new Error("Deadlock: nothing is scheduled, and the wait is not over");
      if (++this.count > EVENT_LIMIT) throw new Error("Livelock: too many events");
      this.now = event.at;
      event.run();
    }
  }

  async advance(ms: number): Promise<void> {
    let isOver = false;
    this.after(ms, () => (isOver = true));
    await this.runUntil(() => isOver);
  }
}
