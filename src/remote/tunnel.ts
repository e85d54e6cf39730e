// A port on this runner's loopback that leads to a port of a machine, for checks where only its balancer may connect.
// It has an SSH connection of its own, so that a script which is cut short cuts no check.
import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import { createInterface, type Interface } from "node:readline";
import type { Host } from "../contracts/remote.js";
import { finish, unreachable, type Login } from "./ssh-process.js";

const LOOPBACK = "127.0.0.1";
const NEVER = new AbortController().signal;

/** It names the address that sshd was reached at, and then echoes our pipe, so it ends when cutover does. */
const COMMAND = 'echo "cutover $SSH_CONNECTION"; exec cat';

async function freePort(): Promise<number> {
  const server = createServer().listen(0, LOOPBACK);
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

export class Tunnel {
  hasEnded = false;
  private readonly master: ChildProcessWithoutNullStreams;
  private readonly lines: Interface;
  /** Rejects with the reason when the connection ends. */
  private readonly lost: Promise<never>;
  private readonly opened: Promise<number>;
  private echo: Promise<unknown> | undefined;

  constructor(host: Host, port: number, { args, options }: Login) {
    const socket = `tunnel-${randomUUID().slice(0, 8)}`;
    this.master = spawn("ssh", ["-T", "-M", "-S", socket, ...args, COMMAND], options);
    this.master.stdin.on("error", () => undefined);
    this.lines = createInterface(this.master.stdout);
    this.lost = finish(this.master, { signal: NEVER }).then(({ stderr }) => {
      throw unreachable(host, stderr);
    });
    // Its own address, and not its loopback: an app that listens only there would pass, and the balancer would not reach it.
    const forward = async (): Promise<number> => {
      const [own, local] = await Promise.all([this.line(/cutover \S+ \d+ ([\da-f.:]+) \d+$/), freePort()]);
      const order = ["-S", socket, "-O", "forward", "-L", `${LOOPBACK}:${local}:[${own}]:${port}`];
      const { code, stderr } = await finish(spawn("ssh", [...order, ...args], options), { signal: NEVER });
      if (code !== 0) throw unreachable(host, stderr);
      return local;
    };
    this.opened = Promise.race([forward(), this.lost]);
    Promise.all([this.opened, this.lost]).catch(() => this.end());
  }

  /** Resolves once the machine has answered over this connection, which may have died without a sign. */
  async entrance(): Promise<{ host: string; port: number }> {
    const port = await this.opened;
    await (this.echo ??= this.ping().finally(() => (this.echo = undefined)));
    return { host: LOOPBACK, port };
  }

  async end(): Promise<void> {
    this.hasEnded = true;
    this.master.kill();
    await this.lost.catch(() => undefined);
  }

  private ping(): Promise<unknown> {
    this.master.stdin.write("ping\n");
    return Promise.race([this.line(/^(ping)$/), this.lost]);
  }

  /** The group of the next line that matches. A login script may print others. */
  private line(pattern: RegExp): Promise<string> {
    return new Promise((resolve) => {
      const look = (line: string): void => {
        const [, found] = pattern.exec(line) ?? [];
        if (found === undefined) return;
        this.lines.off("line", look);
        resolve(found);
      };
      this.lines.on("line", look);
    });
  }
}
