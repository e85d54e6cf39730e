// Writing to stdout or stderr, whether that is a terminal, a pipe or a file.
import { isatty } from "node:tty";
import picocolors from "picocolors";
import { isCi } from "../system/ci.js";

const ASSUMED_WIDTH = 80;
const LARGEST_BACKLOG = 4 * 2 ** 20;

/** Stdout or stderr. It keeps the stream's real `write`, so it must be made before other writes are diverted. */
export class Channel {
  readonly isTerminal: boolean;
  /** A person is watching, and lines can be redrawn. */
  readonly isInteractive: boolean;
  readonly colors: ReturnType<typeof picocolors.createColors>;
  readonly #write: (text: string | Uint8Array, done?: () => void) => unknown;

  constructor(private readonly stream: NodeJS.WriteStream & { fd: number }) {
    const { NO_COLOR, FORCE_COLOR, TERM } = process.env;
    this.#write = stream.write.bind(stream);
    this.isTerminal = isatty(stream.fd);
    this.isInteractive = this.isTerminal && TERM !== "dumb" && !isCi();
    const wantsColor = FORCE_COLOR ? !["0", "false"].includes(FORCE_COLOR) : this.isInteractive;
    this.colors = picocolors.createColors(wantsColor && !NO_COLOR);
  }

  get width(): number {
    return this.isInteractive ? this.stream.columns || ASSUMED_WIDTH : Infinity;
  }

  /** How many characters the reader has yet to take. */
  get backlog(): number {
    return this.stream.writableLength;
  }

  /**
   * Node waits for each write to a terminal, so one that is paused or has lost its connection would stop every timer,
   * the lease's heartbeat among them. Node has no public switch for this.
   */
  setBlocking(isBlocking: boolean): void {
    const { _handle } = this.stream as { _handle?: { setBlocking?: (isBlocking: boolean) => void } };
    if (this.isTerminal) _handle?.setBlocking?.(isBlocking);
  }

  write(text: string | Uint8Array): void {
    this.#write(text);
  }

  /** Resolves once all that was written has left the process, or cannot. */
  flush(): Promise<void> {
    return new Promise((resolve) => this.#write("", () => resolve()));
  }
}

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

  /** Says how many lines were left out, if any were. */
  report(): void {
    if (this.#dropped === 0) return;
    const lines = this.#dropped === 1 ? "1 line of output was" : `${this.#dropped} lines of output were`;
    this.#dropped = 0;
    this.say(`${lines} left out, because stderr was not read fast enough.`);
  }
}
