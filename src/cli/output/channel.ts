import { isatty } from "node:tty";
import picocolors from "picocolors";
import { isCi } from "../../system/ci.js";

const ASSUMED_WIDTH = 80;

/** Stdout or stderr. It keeps the stream's real `write`, so it must be made before other writes are diverted. */
export class Channel {
  readonly isTerminal: boolean;
  /** A person is watching, and lines can be redrawn. */
  readonly isInteractive: boolean;
  readonly colors: ReturnType<typeof picocolors.createColors>;
  readonly #write: (text: string, done?: () => void) => unknown;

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

  write(text: string): void {
    this.#write(text);
  }

  /** Resolves once all that was written has left the process, or cannot. */
  flush(): Promise<void> {
    return new Promise((resolve) => this.#write("", () => resolve()));
  }
}
