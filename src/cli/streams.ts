// The command's hold on stdout and stderr, and on what other code writes to them.
import childProcess from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { StringDecoder } from "node:string_decoder";
import { isatty } from "node:tty";
import picocolors from "picocolors";
import { isCi } from "../system/ci.js";
import { maskedLines, type MaskedStream } from "../system/masked-stream.js";
import { interceptWrites } from "../system/stdio.js";

const ASSUMED_WIDTH = 80;
const LARGEST_BACKLOG = 4 * 2 ** 20;
const STDOUT = 1;
const STDERR = 2;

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

  /** Marks the gap, if there is one. */
  report(): void {
    if (this.#dropped === 0) return;
    const lines = this.#dropped === 1 ? "1 line of output was" : `${this.#dropped} lines of output were`;
    this.#dropped = 0;
    this.say(`${lines} left out, because stderr was not read fast enough.`);
  }
}

/** Turns other code's writes into masked lines. It holds them all until released. */
export class LineBuffer {
  readonly #decoder = new StringDecoder();
  readonly #lines: MaskedStream;
  #held: string | null = "";

  constructor(onLine: (line: string) => void) {
    this.#lines = maskedLines(onLine);
  }

  add(chunk: Buffer): void {
    const text = this.#decoder.write(chunk);
    if (this.#held === null) this.#lines.write(text);
    else this.#held += text;
  }

  release(): void {
    const held = this.#held ?? "";
    this.#held = null;
    this.#lines.write(held);
  }

  end(): void {
    this.release();
    this.#lines.flush();
  }
}

function rewriteArguments(
  owner: object,
  names: string[],
  rewrite: (argument: unknown, index: number) => unknown,
): void {
  for (const name of names) {
    const original = Reflect.get(owner, name) as (...args: unknown[]) => unknown;
    Reflect.set(
      owner,
      name,
      new Proxy(original, { apply: (target, self, args) => target.apply(self, args.map(rewrite)) }),
    );
  }
}

function withoutOurStdout(options: unknown): unknown {
  if (typeof options !== "object" || options === null || !("stdio" in options)) return options;
  const given = options.stdio === "inherit" ? ["inherit", "inherit", "inherit"] : options.stdio;
  if (!Array.isArray(given)) return options;
  const isOurStdout = (target: unknown, index: number): boolean =>
    target === STDOUT || target === process.stdout || (target === "inherit" && index === STDOUT);
  return { ...options, stdio: given.map((target: unknown, index) => (isOurStdout(target, index) ? STDERR : target)) };
}

/**
 * The config, hooks and checks run in this process, and stdout must hold the result alone. Node cannot point a file
 * descriptor elsewhere, so each way to it is diverted: writes to the two streams go to `receive`, and child processes and
 * loggers that use the descriptor get stderr.
 */
export function divertWrites(receive: (stream: "stdout" | "stderr", chunk: Buffer) => void): void {
  interceptWrites(receive);
  rewriteArguments(childProcess.ChildProcess.prototype, ["spawn"], withoutOurStdout);
  rewriteArguments(childProcess, ["spawnSync", "execSync", "execFileSync"], withoutOurStdout);
  rewriteArguments(fs, ["write", "writeSync", "writeFileSync"], (fd, index) =>
    index === 0 && fd === STDOUT ? STDERR : fd,
  );
  syncBuiltinESMExports();
}
