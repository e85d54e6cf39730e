// The worker as its parent sees it: started, asked, ended and replaced.
import type { Socket } from "node:net";
import type { Result, ResultPromise } from "execa";
import { CutoverError } from "../contracts/errors.js";
import { systemClock } from "../system/clock.js";
import { waitAtMost } from "../system/deadline.js";
import { execa } from "../system/execa.js";
import { maskedLines, MaskedStream } from "../system/masked-stream.js";
import { executablePath } from "../system/paths.js";
import { sendSignal } from "../system/processes.js";
import { removeNotedLogs } from "../system/pulumi-logs.js";
import { removeScratch } from "../system/scratch.js";
import { followSecrets, mask, registerSecret } from "../system/secrets.js";
import { createScratch, endProcessesOfWorker, MARKER, markerValue } from "./host.js";
import { closePipesAfterExit } from "./pipes.js";
import type {
  Envelope,
  Notice,
  OutputListener,
  Reply,
  WorkerMessage,
  Request,
  Stream,
  WorkerSetup,
} from "./protocol.js";
import { inheritedVariables } from "./variables.js";
import type { EngineSettings } from "./workspace.js";

/** How long Pulumi gets to save its state and free its lock before it is killed. */
const GRACE_MS = 1500;
const KEPT_LINES = 20;

interface Pending {
  resolve: (reply: Reply) => void;
  reject: (error: Error) => void;
  onOutput: OutputListener;
}

function describeEnd({ exitCode, signal, originalMessage }: Result): string {
  if (signal !== undefined) return `was killed by ${signal}`;
  return exitCode === undefined ? `could not be started: ${originalMessage}` : `exited with code ${exitCode}`;
}

/** One worker process, as its parent sees it. */
class WorkerProcess {
  /** False once it has died or was told to end. */
  usable = true;
  readonly id: string;
  private readonly child: ResultPromise;
  private readonly gone: Promise<void>;
  private pending: Pending | null = null;
  private answered: Promise<unknown> = Promise.resolve();
  private readonly newSecrets = followSecrets();
  private readonly scratch: string;
  private lastLines: string[] = [];
  private readonly output = { stdout: this.masked("stdout"), stderr: this.masked("stderr") };

  constructor(
    setup: WorkerSetup,
    env: Record<string, string>,
    private readonly onOutput: OutputListener,
  ) {
    this.id = setup.id;
    this.scratch = setup.scratch;
    this.child = execa(process.execPath, [executablePath("engine-worker"), JSON.stringify(setup)], {
      // The worker gets its own process group, so that Ctrl-C reaches only the parent, which decides how to stop.
      detached: true,
      env,
      extendEnv: false,
      stdin: "ignore",
      ipc: true,
      serialization: "json",
      buffer: false,
    });
    this.child.on("message", (envelope: Envelope<WorkerMessage>) => this.receive(envelope));
    for (const pipe of [this.child.stdout, this.child.stderr] as Socket[]) {
      const lines = maskedLines((line) => {
        this.lastLines = [...this.lastLines, line].slice(-KEPT_LINES);
        onOutput(`${line}\n`, "stderr");
      });
      pipe.unref().setEncoding("utf8");
      pipe.on("data", (chunk: string) => lines.write(chunk)).on("end", () => lines.flush());
    }
    // What the worker started holds its pipes open, so the group is killed at once, and not when the pipes have closed.
    this.child.once("exit", () => this.killGroup());
    closePipesAfterExit(this.child);
    this.gone = this.child.then((result) => this.cleanUp(describeEnd(result)));
    // An idle worker must not keep this process alive. It ends by itself when its parent has gone.
    this.child.unref();
    this.child.channel?.unref();
  }

  /** The worker serves one request at a time, so the last one must have been answered. */
  request(request: Request, onOutput: OutputListener = this.onOutput): Promise<Reply> {
    const reply = new Promise<Reply>((resolve, reject) => (this.pending = { resolve, reject, onOutput }));
    this.answered = reply.catch(() => undefined);
    this.child.ref();
    this.send(request);
    return reply;
  }

  send(message: Request | Notice): void {
    const envelope: Envelope<Request | Notice> = { message, secrets: this.newSecrets() };
    // A message fails only when the worker has died, which its exit reports.
    if (this.child.connected) this.child.send(envelope, () => undefined);
  }

  /** Ends the worker, the CLI and the plugins. A CLI that is at work first gets a moment to save its state. */
  async end(): Promise<void> {
    const wasUsable = this.usable;
    this.usable = false;
    this.child.ref();
    if (wasUsable && this.pending) {
      this.send({ kind: "interrupt" });
      await waitAtMost(GRACE_MS, this.answered);
    }
    this.child.kill("SIGKILL");
    await this.gone;
  }

  private masked(stream: Stream): MaskedStream {
    return new MaskedStream((text) => (this.pending?.onOutput ?? this.onOutput)(text, stream));
  }

  private receive({ message, secrets }: Envelope<WorkerMessage>): void {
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

  private killGroup(): void {
    this.usable = false;
    if (this.child.pid !== undefined) sendSignal(-this.child.pid, "SIGKILL");
  }

  private async cleanUp(how: string): Promise<void> {
    this.usable = false;
    await endProcessesOfWorker(this.id);
    removeNotedLogs(this.scratch);
    this.pending?.reject(
      new CutoverError("engine-crashed", `The process that runs Pulumi programs ${how}.`, {
        hint: "Run the command again. If it recurs, look for a program that calls process.exit or runs out of memory.",
        diagnostics: mask(this.lastLines.join("\n")) || undefined,
      }),
    );
    this.pending = null;
  }
}

/** Keeps one worker running, and starts a new one after it has died, hung or run a program that failed. */
export class Workers {
  /** Null until the lease is claimed. */
  fence: number | null = null;
  private worker: WorkerProcess | null = null;
  private folder: string | null = null;

  constructor(private readonly settings: EngineSettings) {}

  get scratch(): string {
    return (this.folder ??= createScratch(this.settings.plugins));
  }

  /** A worker may have started before the lease was claimed, so each CLI process gets a marker with the current fence. */
  private marker(workerId: string): Record<string, string> {
    return { [MARKER]: markerValue(this.settings.scope, this.fence, workerId) };
  }

  current(): WorkerProcess {
    if (this.worker?.usable) return this.worker;
    const { configFile, environment, onOutput } = this.settings;
    const id = systemClock.randomId(12);
    const setup = { id, parent: process.pid, scratch: this.scratch, configFile, environment };
    this.worker = new WorkerProcess(setup, { ...inheritedVariables(), ...this.marker(id) }, (text) => {
      for (const line of text.split("\n")) if (line.trim() !== "") onOutput(line.trimEnd());
    });
    return this.worker;
  }

  /** Once `signal` is aborted nothing more is started, although the operation's code may run on for a moment. */
  async ask(request: Request, signal: AbortSignal, onOutput?: OutputListener): Promise<Reply> {
    signal.throwIfAborted();
    const worker = this.current();
    const marked =
      "launch" in request
        ? { ...request, launch: { ...request.launch, env: { ...request.launch.env, ...this.marker(worker.id) } } }
        : request;
    const reply = await worker.request(marked, onOutput);
    if (reply.replaceWorker) await worker.end();
    signal.throwIfAborted();
    return reply;
  }

  async endCurrent(): Promise<void> {
    await this.worker?.end();
  }

  async close(): Promise<void> {
    await this.endCurrent();
    if (this.folder !== null) removeScratch(this.folder);
    this.folder = null;
  }
}
