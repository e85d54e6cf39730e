/** GitHub follows SIGINT with SIGTERM after 7.5 s. The engine gets 5 s to stop, and we promise to be gone in 7. */
const GRACE_MS = 6400;
const ECHO_MS = 500;

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export type StopSignal = (typeof SIGNALS)[number];

/** Asks the command to stop, and ends the process if it does not. */
export class Stopper {
  /** The first signal that came. */
  received: StopSignal | null = null;
  readonly #controller = new AbortController();
  #receivedAt = 0;

  constructor(
    private readonly announce: (signal: StopSignal) => void,
    private readonly exitNow: () => void,
  ) {
    for (const name of SIGNALS) process.on(name, () => this.receive(name));
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  stop(): void {
    setTimeout(this.exitNow, GRACE_MS);
    this.#controller.abort();
  }

  private receive(name: StopSignal): void {
    if (this.received === null) {
      this.received = name;
      this.#receivedAt = performance.now();
      this.announce(name);
      this.stop();
    } else if (!this.isEcho(name)) {
      this.exitNow();
    }
  }

  /** A closing terminal hangs up twice, and under npx one Ctrl-C comes both from the terminal and from npm. */
  private isEcho(name: StopSignal): boolean {
    const isUnderNpm = process.env.npm_command !== undefined && process.stdin.isTTY;
    return name === "SIGHUP" || (name === "SIGINT" && isUnderNpm && performance.now() - this.#receivedAt < ECHO_MS);
  }
}
