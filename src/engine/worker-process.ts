// The parent's hold on one worker.
import { fork, type ChildProcess } from "node:child_process";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { CutoverError } from "../contracts/errors.js";
import { MaskedStream, maskedLines } from "../system/masked-stream.js";
import { executablePath } from "../system/paths.js";
import { sendSignal } from "../system/processes.js";
import { knownSecrets, mask, registerSecret } from "../system/secrets.js";
import { endProcessesOfWorker } from "./marker.js";
import type { Envelope, Notice, Reply, Report, Request, Stream, WorkerSetup } from "./protocol.js";

/** How long Pulumi gets to save its state and free its lock before it is killed. */
const GRACE_MS = 1500;
const LAST_WORDS = 20;

export type OutputListener = (text: string, stream: Stream) => void;

interface Pending {
  resolve: (reply: Reply) => void;
  reject: (error: Error) => void;
  onOutput: OutputListener;
}

export class WorkerProcess {
  /** False once it has died or was told to end. */
  usable = true;
  readonly id: string;
  private readonly child: ChildProcess;
  private readonly gone: Promise<void>;
  private pending: Pending | null = null;
  private answered: Promise<unknown> = Promise.resolve();
  private lastWords: string[] = [];
  private readonly output = { stdout: this.masked("stdout"), stderr: this.masked("stderr") };

  constructor(
    setup: WorkerSetup,
    env: Record<string, string>,
    private readonly onOutput: OutputListener,
  ) {
    this.id = setup.id;
    // In a group of its own, Ctrl-C reaches only the parent, which decides how to stop.
    this.child = fork(executablePath("engine-worker"), [JSON.stringify(setup)], {
      detached: true,
      env,
      execArgv: ["--max-semi-space-size=4"],
      stdio: ["ignore", "pipe", "pipe", "ipc"],
    });
    this.child.on("message", (envelope: Envelope<Report>) => this.receive(envelope));
    for (const pipe of [this.child.stdout, this.child.stderr] as Socket[]) {
      const lines = maskedLines((line) => {
        this.lastWords = [...this.lastWords, line].slice(-LAST_WORDS);
        onOutput(`${line}\n`, "stderr");
      });
      pipe.unref().setEncoding("utf8");
      pipe.on("data", (chunk: string) => lines.write(chunk)).on("end", () => lines.flush());
    }
    this.gone = new Promise<string>((resolve) => {
      this.child.once("exit", (code, signal) =>
        resolve(signal ? `was killed by ${signal}` : `exited with code ${code ?? 0}`),
      );
      this.child.on("error", (error) => resolve(`could not be started: ${error.message}`));
    }).then((how) => this.bury(how));
    // An idle worker keeps nobody waiting: it ends by itself when its parent has gone.
    this.child.unref();
    this.child.channel?.unref();
  }

  /** One at a time. */
  request(request: Request, onOutput: OutputListener = this.onOutput): Promise<Reply> {
    const reply = new Promise<Reply>((resolve, reject) => (this.pending = { resolve, reject, onOutput }));
    this.answered = reply.catch(() => undefined);
    this.child.ref();
    this.send(request);
    return reply;
  }

  send(message: Request | Notice): void {
    const envelope: Envelope<Request | Notice> = { message, secrets: knownSecrets() };
    // A message fails only when the worker has died, which its exit reports.
    if (this.child.connected) this.child.send(envelope, () => undefined);
  }

  /** Ends the worker, the CLI and the plugins. */
  async end(): Promise<void> {
    const wasUsable = this.usable;
    this.usable = false;
    this.child.ref();
    if (wasUsable && this.pending) {
      this.send({ kind: "interrupt" });
      await Promise.race([this.answered, sleep(GRACE_MS, undefined, { ref: false })]);
    }
    this.child.kill("SIGKILL");
    await this.gone;
  }

  private masked(stream: Stream): MaskedStream {
    return new MaskedStream((text) => (this.pending?.onOutput ?? this.onOutput)(text, stream));
  }

  private receive({ message, secrets }: Envelope<Report>): void {
    secrets.forEach(registerSecret);
    if (message.kind === "output") {
      this.output[message.stream].write(message.text);
      // The worker sends an unfinished line only when nothing more will come.
      this.output[message.stream].flush();
      return;
    }
    if (this.usable) this.child.unref();
    this.pending?.resolve(message.reply);
    this.pending = null;
  }

  private async bury(how: string): Promise<void> {
    this.usable = false;
    if (this.child.pid !== undefined) sendSignal(-this.child.pid, "SIGKILL");
    await endProcessesOfWorker(this.id);
    this.pending?.reject(
      new CutoverError("engine-crashed", `The process that runs Pulumi programs ${how}.`, {
        hint: "Run the command again. If it recurs, look for a program that calls process.exit or runs out of memory.",
        diagnostics: mask(this.lastWords.join("\n")) || undefined,
      }),
    );
    this.pending = null;
  }
}
