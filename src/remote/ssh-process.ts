// OpenSSH's programs as child processes: what they print, how they end, and one that stays to share its connection.
import { spawn, type ChildProcess } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { codeOf, CutoverError } from "../contracts/errors.js";
import type { Host, Terminal } from "../contracts/remote.js";
import { ifPossible } from "../system/attempts.js";
import { systemClock } from "../system/clock.js";
import { withoutCutLine } from "../system/cut-lines.js";
import { after, withinTimeLimit } from "../system/deadline.js";
import { MaskedStream } from "../system/masked-stream.js";
import { excerpt } from "../system/printable.js";
import { roomToPrint } from "../system/stdio.js";

/** What ssh exits with when the fault is its own. */
export const SSH_FAILED = 255;
const LONGEST_OUTPUT = 2 ** 20;
const KNOCKING = { forMs: 2500, pauseMs: 30, answerMs: 1000 };

export interface Reply {
  code: number;
  /** Not masked, and only its last whole lines where it is long. */
  stdout: string;
  stderr: string;
}

export interface Call {
  signal: AbortSignal;
  onOutput?: Terminal["onOutput"] | undefined;
  onBytes?: Terminal["onBytes"];
  /** Gets whole lines of standard output, to act on. They are not masked, since a secret may be as short as a digit. */
  onLine?: (line: string) => void;
}

export function sshMissing(cause?: unknown): CutoverError {
  const hint = "Install OpenSSH's client, such as with `apt-get install openssh-client`.";
  return new CutoverError("ssh-missing", "`ssh`, `ssh-agent` and `ssh-add` are needed, and one of them does not run.", {
    hint,
    cause,
  });
}

export function unreachable({ machine, ip }: Host, stderr: string, hint = ""): CutoverError {
  const said = /host key verification failed/i.test(stderr)
    ? "it has another host key than the one that cutover knows"
    : excerpt(stderr.trim().split("\n").at(-1) ?? "", 200).replace(/^ssh: |\.$/g, "") || "the connection was lost";
  const advice = /permission denied \(|account is currently not available/i.test(stderr)
    ? "Check that `ssh.from` has this runner's address, and that `ssh.user` is a new user, or one with a home and a shell."
    : "Check that port 22 is open to this runner: see `ssh.from`, and any firewall or security group of your own.";
  return new CutoverError("ssh-unreachable", `SSH to machine ${machine} at ${ip} failed: ${said}.`, {
    hint: hint || advice,
    transient: true,
  });
}

/** A new machine that refuses connections is about to start sshd. Each try that fails would cost a lookup in the cloud. */
export async function outwaitRefusal(ip: string, port: number, signal: AbortSignal): Promise<void> {
  for (const leftMs = after(systemClock, KNOCKING.forMs); leftMs() > 0;) {
    const socket = connect(port, ip);
    const knock = withinTimeLimit(KNOCKING.answerMs, signal, () => once(socket, "connect"));
    const fault = await knock.then(() => undefined, codeOf).finally(() => socket.destroy());
    if (fault !== "ECONNREFUSED") return;
    await systemClock.sleep(KNOCKING.pauseMs, signal);
  }
}

/** Its result fills as the pipe is read. */
function collect(
  pipe: Readable | null,
  onText: ((text: string) => void) | undefined,
  onBytes?: Call["onBytes"],
): { text: string; isText: boolean } {
  const kept = { text: "", isText: true };
  let isInCutLine = false;
  const masked = onText && new MaskedStream(onText);
  const [decoder, strict] = [new StringDecoder(), new TextDecoder("utf-8", { fatal: true })];
  const take = (chunk: string, bytes?: Buffer): void => {
    kept.isText &&= ifPossible(() => strict.decode(bytes, { stream: bytes !== undefined })) !== undefined;
    kept.text += chunk;
    if (isInCutLine || kept.text.length > LONGEST_OUTPUT) {
      const end = kept.text.slice(-LONGEST_OUTPUT);
      isInCutLine = !end.includes("\n");
      kept.text = withoutCutLine(end);
    }
    masked?.write(chunk);
  };
  pipe?.on("end", () => {
    take(decoder.end());
    masked?.flush();
  });
  pipe?.on("data", (bytes: Buffer) => {
    if (onBytes) onBytes(bytes);
    else take(decoder.write(bytes), bytes);
    if (!masked) return;
    pipe.pause();
    void roomToPrint(undefined, Infinity).then(() => pipe.resume());
  });
  return kept;
}

/** `isText`: its standard output was UTF-8. */
export async function finish(
  child: ChildProcess,
  { signal, onOutput, onBytes, onLine }: Call,
): Promise<Reply & { isText: boolean }> {
  const stdout = collect(child.stdout, onOutput && ((text) => onOutput(text, "stdout")), onBytes);
  const stderr = collect(child.stderr, onOutput && ((text) => onOutput(text, "stderr")));
  if (onLine && child.stdout) createInterface(child.stdout).on("line", onLine);
  try {
    const [code] = (await once(child, "close", { signal })) as [number | null];
    return { code: code ?? SSH_FAILED, stdout: stdout.text, stderr: stderr.text, isText: stdout.isText };
  } catch (error) {
    child.kill();
    signal.throwIfAborted();
    throw codeOf(error) === "ENOENT" ? sshMissing(error) : error;
  }
}

/** A pipe's other end that has gone shows in the exit code. */
export function send(child: ChildProcess, input: string, { keepsOpen = false } = {}): ChildProcess {
  child.stdin?.on("error", () => undefined)[keepsOpen ? "write" : "end"](input);
  return child;
}

export function asRoot({ user }: Host, command: string): string {
  return user === "root" ? command : `sudo -n ${command}`;
}

export interface Login {
  /** They end with the host. */
  args: string[];
  options: { cwd: string; env: NodeJS.ProcessEnv };
}

/** Its own command reads our pipe, so it ends when cutover does, however that happens. So does each of its shells. */
export class SharedConnection {
  readonly ready: Promise<void>;
  isRetired = false;
  hasEnded = false;
  private readonly socket = `shared-${randomUUID().slice(0, 8)}`;
  private readonly master: ChildProcess;
  private readonly ending: Promise<unknown>;
  private spare: ChildProcess | undefined;

  constructor(
    readonly host: Host,
    { args, options }: Login,
  ) {
    const master = (this.master = spawn("ssh", ["-T", "-M", "-S", this.socket, ...args, "echo; exec cat"], options));
    const ended = finish(master, { signal: new AbortController().signal }).then(({ stderr }) => {
      throw unreachable(host, stderr);
    });
    this.ending = ended.catch(() => {
      this.hasEnded = true;
      this.retire();
    });
    this.ready = Promise.race([once(master.stdout, "data").then(() => undefined), ended]);
  }

  /** A root shell that waits for its script. Opening one takes two round trips and sudo, so the next is opened meanwhile. */
  shell({ args, options }: Login): ChildProcess {
    const open = (): ChildProcess =>
      spawn("ssh", ["-T", "-S", this.socket, ...args, asRoot(this.host, "sh -s")], options);
    const { spare } = this;
    this.spare = undefined;
    setImmediate(() => {
      if (!this.isRetired) this.spare ??= ifPossible(open)?.on("error", () => undefined);
    });
    return spare?.exitCode === null && spare.signalCode === null ? spare : open();
  }

  /** It ends once the scripts that are using it have. */
  retire(): void {
    if (!this.isRetired) send(this.master, "");
    this.isRetired = true;
    this.spare?.kill();
    this.spare = undefined;
  }

  async end(): Promise<void> {
    this.retire();
    this.master.kill();
    await this.ending;
  }
}
