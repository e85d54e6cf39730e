// Stock OpenSSH, with none of the runner's own settings. The client key is in an agent of our own, and never in a file.
import { spawn, type ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CutoverError } from "../contracts/errors.js";
import type { Host, Terminal } from "../contracts/remote.js";
import { systemClock } from "../system/clock.js";
import { isDoneWithin } from "../system/deadline.js";
import { shellWord } from "../system/printable.js";
import { newScratch, removeScratch } from "../system/scratch.js";
import { sh } from "../system/sh.js";
import { sha256 } from "../system/sha256.js";
import type { Keys } from "./keys.js";
import {
  asRoot,
  finish,
  send,
  SharedConnection,
  SSH_FAILED,
  sshMissing,
  unreachable,
  type Call,
  type Login,
  type Reply,
} from "./ssh-process.js";
import { Tunnel } from "./tunnel.js";

/** Its input ends when cutover does, however that happens, and then it ends the agent. */
const KEEPER = 'ssh-agent -D -a agent & exec >&-; read -r _; kill $!; wait; cd /; rm -rf "$1"';

/** Paths are relative to the scratch folder, because ssh gives spaces and percent signs in them a meaning. */
const OPTIONS = [
  ...["BatchMode=yes", "LogLevel=ERROR", "ConnectTimeout=5", "ServerAliveInterval=3", "ServerAliveCountMax=5"],
  ...["IdentityFile=client.pub", "IdentitiesOnly=yes", "PreferredAuthentications=publickey"],
  ...["StrictHostKeyChecking=yes", "HostKeyAlias=machine", "HostKeyAlgorithms=ssh-ed25519", "CheckHostIP=no"],
  ...["GlobalKnownHostsFile=/dev/null", "UpdateHostKeys=no"],
];

/** What nologin prints, which is the shell of an image's system users. */
const NO_SHELL = "This account is currently not available.\n";

const PRELUDE =
  "set -eu\numask 077\nexport LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n";

export async function assertInstalled(signal: AbortSignal): Promise<void> {
  const asking = spawn("sh", ["-c", "command -v ssh && command -v ssh-agent && command -v ssh-add"]);
  if ((await finish(asking, { signal })).code !== 0) throw sshMissing();
}

export class Ssh {
  private agent: { folder: string; keeper: ChildProcess; ready: Promise<void> } | null = null;
  /** A login costs more than most scripts, so those for one machine share a connection. */
  private connections: SharedConnection[] = [];
  private readonly tunnels = new Map<string, Tunnel>();

  constructor(private readonly keys: Keys) {}

  /**
   * Runs a script as root. It travels on standard input, so its values are on no command line as long as only the shell's
   * own commands get them. With `endsWithUs`, it is ended when the connection is.
   */
  async run(host: Host, script: string, call: Call & { endsWithUs?: boolean }): Promise<Reply> {
    const login = await this.prepare(host, call.signal);
    const connection = this.connectionTo(host, login);
    const main = call.endsWithUs ? "main </dev/null & cat >/dev/null; kill 0" : "main </dev/null";
    try {
      await isDoneWithin(systemClock, Infinity, connection.ready, call.signal);
      const input = `${PRELUDE}main() {\n${script}\n}\n${main}\n`;
      const reply = await finish(send(connection.shell(login), input, { keepsOpen: call.endsWithUs }), call);
      if (reply.code === SSH_FAILED) throw unreachable(host, reply.stderr);
      if (reply.code !== 0 && reply.stdout === NO_SHELL) throw unreachable(host, reply.stdout);
      return reply;
    } catch (error) {
      // The connection may be what hangs.
      connection.retire();
      throw error;
    }
  }

  /** Runs a command as root, for a person. With a terminal, its output goes straight there. Returns its exit code. */
  async attach(host: Host, command: string, terminal: Terminal, { lostHint = "" } = {}): Promise<number> {
    const { args, options } = await this.prepare(host, terminal.signal);
    const isLive = hasTerminal(terminal);
    // A command may exit with ssh's own code. This file tells the two apart.
    const marker = `/run/cutover-exit-${randomUUID()}`;
    const script = command + sh`code=$?; [ $code != ${SSH_FAILED} ] || touch ${marker}; exit $code`;
    const child = spawn("ssh", [isLive ? "-t" : "-T", ...args, asRoot(host, `sh -c ${shellWord(script)}`)], {
      ...options,
      stdio: isLive ? "inherit" : [terminal.attach ? "inherit" : "ignore", "pipe", "pipe"],
    });
    const { code, stderr, isText } = await finish(child, terminal);
    const isOwnCode = (): Promise<boolean> =>
      this.run(host, sh`rm ${marker}`, { signal: terminal.signal }).then(
        (reply) => reply.code === 0,
        () => false,
      );
    if (code === SSH_FAILED && !(await isOwnCode())) {
      terminal.signal.throwIfAborted();
      throw unreachable(host, stderr, lostHint);
    }
    if (isText || code !== 0) return code;
    throw new CutoverError("binary-output", "The command succeeded, but its output is not UTF-8, and was altered.", {
      hint: "`cutover exec --raw` passes it on byte for byte, and masks no secret in it.",
    });
  }

  /** A caller that gives up leaves the tunnel to open, so that a slow login serves a later call. */
  async tunnel(host: Host, port: number, signal: AbortSignal): Promise<{ host: string; port: number }> {
    const login = await this.prepare(host, signal);
    const key = `${host.machine} ${host.ip} ${port}`;
    const known = this.tunnels.get(key);
    const tunnel = known && !known.hasEnded ? known : new Tunnel(host, port, login);
    this.tunnels.set(key, tunnel);
    const entering = tunnel.entrance();
    await isDoneWithin(systemClock, Infinity, entering, signal);
    return entering;
  }

  async close(): Promise<void> {
    if (!this.agent) return;
    const { folder, keeper } = this.agent;
    this.agent = null;
    await Promise.all([...this.connections.splice(0), ...this.tunnels.values()].map((connection) => connection.end()));
    if (keeper.exitCode === null && keeper.signalCode === null && keeper.pid !== undefined)
      await once(send(keeper, ""), "exit");
    removeScratch(folder);
  }

  /** A new host key gets a new connection, which shows that the machine does use it. The earlier one serves meanwhile. */
  private connectionTo(host: Host, login: Login): SharedConnection {
    this.connections = this.connections.filter(({ hasEnded }) => !hasEnded);
    const open = this.connections.filter(
      (one) => one.host.machine === host.machine && one.host.ip === host.ip && !one.isRetired,
    );
    const [earlier] = open;
    if (earlier && open.some((one) => one.host.isFirstContact === host.isFirstContact)) return earlier;
    const connection = new SharedConnection(host, login);
    this.connections.push(connection);
    void Promise.allSettled([connection.ready]).then(() => earlier?.retire());
    return earlier ?? connection;
  }

  private async prepare(host: Host, signal: AbortSignal): Promise<Login> {
    const [client, first] = [await this.keys.client(signal), await this.keys.firstContact(host.release, signal)];
    if (!client || !first) {
      const hint =
        "Restore sealed/ssh.json from a backup. Otherwise `cutover deploy <version> --replace` makes a machine with a new key.";
      throw new CutoverError("ssh-key-missing", "The store has no SSH key for this environment.", { hint });
    }
    signal.throwIfAborted();
    const { folder, ready } = (this.agent ??= startAgent(client.privateKey, client.publicKey));
    await ready;
    signal.throwIfAborted();
    const known = [host.ownKey, host.isFirstContact && first.publicKey]
      .flatMap((key) => (key ? `machine ${key}\n` : []))
      .join("");
    const file = `known-${sha256(known).slice(0, 16)}`;
    if (!existsSync(join(folder, file))) writeFileSync(join(folder, file), known);
    const settings = [...OPTIONS, `UserKnownHostsFile=${file}`].flatMap((option) => ["-o", option]);
    return { args: ["-F", "/dev/null", ...settings, "-l", host.user, "--", host.ip], options: optionsIn(folder) };
  }
}

export function hasTerminal({ attach, onBytes }: Terminal): boolean {
  return attach === true && !onBytes && process.stdin.isTTY && process.stdout.isTTY;
}

function optionsIn(folder: string): { cwd: string; env: NodeJS.ProcessEnv } {
  return { cwd: folder, env: { ...process.env, SSH_AUTH_SOCK: "agent" } };
}

function startAgent(
  privateKey: string,
  publicKey: string,
): { folder: string; keeper: ChildProcess; ready: Promise<void> } {
  const folder = newScratch();
  writeFileSync(join(folder, "client.pub"), `${publicKey}\n`);
  const keeper = spawn("sh", ["-c", KEEPER, "cutover-ssh", folder], {
    ...optionsIn(folder),
    detached: true,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const load = async (): Promise<void> => {
    // The agent prints its address once it listens.
    await Promise.race([once(keeper.stdout, "data"), once(keeper.stdout, "end"), once(keeper, "exit")]);
    const adding = send(spawn("ssh-add", ["-q", "-"], optionsIn(folder)), privateKey);
    const { code, stderr } = await finish(adding, { signal: AbortSignal.timeout(30_000) });
    if (code !== 0) throw sshMissing(stderr);
  };
  return { folder, keeper, ready: load() };
}
