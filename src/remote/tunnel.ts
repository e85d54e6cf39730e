// Forwards a port on this host's loopback to a port of a machine, so that checks can reach a machine that admits only
// its balancer. A tunnel has an SSH connection of its own, so that cutting a script short does not also cut a check.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import type { Host } from "../contracts/remote.js";
import { execa } from "../system/execa.js";
import { unreachable } from "./ssh-errors.js";
import { connectionLost, type Login } from "./ssh-process.js";

const LOOPBACK = "127.0.0.1";

/** Prints the address that sshd was reached at, and then echoes our pipe, so the connection ends when cutover does. */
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
  private readonly master;
  private readonly lines: AsyncIterator<string>;
  /** Rejects with the reason when the connection ends. */
  private readonly lost: Promise<never>;
  private readonly opened: Promise<number>;
  private echo: Promise<unknown> | undefined;

  constructor(host: Host, port: number, { args, options }: Login) {
    const socket = `tunnel-${randomUUID().slice(0, 8)}`;
    this.master = execa("ssh", ["-T", "-M", "-S", socket, ...args, COMMAND], { ...options, buffer: { stdout: false } });
    this.lines = this.master.iterable();
    this.lost = connectionLost(host, this.master);
    // The tunnel leads to the machine's own address. Through its loopback, an app that listens only there would pass the
    // checks, although the balancer cannot reach it.
    const forward = async (): Promise<number> => {
      const [own, local] = await Promise.all([this.line(/cutover \S+ \d+ ([\da-f.:]+) \d+$/), freePort()]);
      const order = ["-S", socket, "-O", "forward", "-L", `${LOOPBACK}:${local}:[${own}]:${port}`];
      const { failed, stderr } = await execa("ssh", [...order, ...args], options);
      if (failed) throw unreachable(host, stderr);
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
    await this.master;
  }

  private ping(): Promise<unknown> {
    this.master.stdin.write("ping\n");
    return this.line(/^(ping)$/);
  }

  /** Waits for a line that matches, and returns the pattern's group. A login script may print other lines first. */
  private async line(pattern: RegExp): Promise<string> {
    for (;;) {
      const next = await this.lines.next();
      if (next.done) return this.lost;
      const [, found] = pattern.exec(next.value) ?? [];
      if (found !== undefined) return found;
    }
  }
}
