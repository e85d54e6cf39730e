// One SSH connection that many scripts share, because a login takes longer than most scripts do.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { ResultPromise } from "execa";
import type { Host } from "../contracts/remote.js";
import { execa } from "../system/execa.js";
import { asRoot, connectionLost, type Login } from "./ssh-process.js";

/** The line tells us that the login worked. `cat` reads our pipe, so the connection ends when cutover does, even by SIGKILL. */
const COMMAND = "echo; exec cat";

export class SharedConnection {
  /** Resolves after the login, or rejects with the reason why it failed. */
  readonly ready: Promise<unknown>;
  /** No new script may use it. */
  isRetired = false;
  hasEnded = false;
  private readonly socket = `shared-${randomUUID().slice(0, 8)}`;
  private readonly master;
  private nextShell: ResultPromise | undefined;

  constructor(
    readonly host: Host,
    { args, options }: Login,
  ) {
    this.master = execa("ssh", ["-T", "-M", "-S", this.socket, ...args, COMMAND], options);
    const lost = connectionLost(host, this.master);
    lost.catch(() => {
      this.hasEnded = true;
      this.retire();
    });
    this.ready = Promise.race([once(this.master.stdout, "data"), lost]);
  }

  /**
   * A root shell that waits for a script on its standard input. Opening one takes two round trips and sudo, so the next
   * one is opened while this one works.
   */
  shell(login: Login): ResultPromise {
    const waiting = this.nextShell;
    this.nextShell = undefined;
    setImmediate(() => this.prepareShell(login));
    const isAlive = waiting?.pid !== undefined && waiting.exitCode === null && waiting.signalCode === null;
    return isAlive ? waiting : this.openShell(login);
  }

  prepareShell(login: Login): void {
    if (!this.isRetired) this.nextShell ??= this.openShell(login);
  }

  /** The connection ends once the scripts that are using it have. */
  retire(): void {
    this.isRetired = true;
    this.master.stdin.end();
    this.nextShell?.kill();
    this.nextShell = undefined;
  }

  async end(): Promise<void> {
    this.retire();
    this.master.kill();
    await this.master;
  }

  private openShell({ args, options }: Login): ResultPromise {
    return execa("ssh", ["-T", "-S", this.socket, ...args, asRoot(this.host, "sh -s")], { ...options, buffer: false });
  }
}
