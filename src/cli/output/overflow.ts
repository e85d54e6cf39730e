import type { Channel } from "./channel.js";

const LARGEST_BACKLOG = 4 * 2 ** 20;

/** Leaves out other programs' lines while the reader is far behind, so that they cannot fill the memory. */
export class Overflow {
  #dropped = 0;

  constructor(
    private readonly channel: Pick<Channel, "backlog">,
    private readonly say: (message: string) => void,
  ) {}

  /** Whether to print the next line. Once one is left out, so are all until the reader has caught up. */
  admits(): boolean {
    if (this.channel.backlog > (this.#dropped === 0 ? LARGEST_BACKLOG : 0)) {
      this.#dropped++;
      return false;
    }
    this.report();
    return true;
  }

  /** Marks the gap, if there is one. */
  report(): void {
    if (this.#dropped === 0) return;
    const lines = this.#dropped === 1 ? "1 line of output was" : `${this.#dropped} lines of output were`;
    this.#dropped = 0;
    this.say(`${lines} left out, because stderr was not read fast enough.`);
  }
}
