// Runs the CLI, and sends the parent what it and the programs print.
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { waitAtMost } from "../../system/deadline.js";
import { noteCall, removeClearLogs } from "../../system/pulumi-logs.js";
import { followSecrets } from "../../system/secrets.js";
import { interceptWrites } from "../../system/stdio.js";
import { pulumiHome } from "../cli-versions.js";
import type { Envelope, Launch, Reply, WorkerMessage, Stream } from "../protocol.js";

const newSecrets = followSecrets();

export function tellParent(message: WorkerMessage): void {
  const envelope: Envelope<WorkerMessage> = { message, secrets: newSecrets() };
  if (process.connected) process.send?.(envelope, () => undefined);
}

/** Sends whole lines only, because a secret that is cut in two cannot be masked. */
class LineSender {
  private rest = "";

  constructor(private readonly stream: Stream) {}

  write(text: string): void {
    const all = this.rest + text;
    const end = all.lastIndexOf("\n") + 1;
    this.rest = all.slice(end);
    if (end > 0) tellParent({ kind: "output", text: all.slice(0, end), stream: this.stream });
  }

  flush(): void {
    if (this.rest !== "") tellParent({ kind: "output", text: this.rest, stream: this.stream });
    this.rest = "";
  }
}

/** Sends what a program prints over IPC. Through the pipes, a secret could reach the parent before it knows to mask it. */
export function captureOutput(): void {
  const senders = { stdout: new LineSender("stdout"), stderr: new LineSender("stderr") };
  interceptWrites((stream, chunk) => senders[stream].write(chunk.toString()));
}

/** Something that the CLI started may hold its pipes open for ever. */
const LAST_OUTPUT_MS = 2000;

let running: ChildProcess | null = null;
let scratch = "";

export function noteCallsIn(folder: string): void {
  scratch = folder;
}

/** Asks the CLI to finish the steps that it has begun, save the state and stop. */
export function interruptCli(): void {
  running?.kill("SIGINT");
}

/** The streams in `echoed` are also sent to the parent as they come. */
export async function runCli(
  { command, cwd, env }: Launch,
  args: string[],
  echoed: Stream[],
  input?: string,
): Promise<Reply> {
  const startedAt = Date.now();
  const child = spawn(command, args, { cwd, env, stdio: "pipe" });
  const call = { folder: resolve(cwd, pulumiHome(env), "logs"), pid: child.pid ?? 0, startedAt };
  noteCall(scratch, call);
  // Writing the input fails if the CLI has already ended, and its own output then says why.
  child.stdin.on("error", () => undefined).end(input);
  running = child;
  const printed = { stdout: "", stderr: "" };
  const senders = { stdout: new LineSender("stdout"), stderr: new LineSender("stderr") };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text: string) => {
      printed[stream] += text;
      if (echoed.includes(stream)) senders[stream].write(text);
    });
  }
  const closed = new Promise((done) => child.once("close", done));
  const [exitCode] = (await once(child, "exit")) as [number | null];
  removeClearLogs(call);
  await waitAtMost(LAST_OUTPUT_MS, closed);
  for (const stream of echoed) senders[stream].flush();
  // A CLI that was killed leaves its plugins running.
  return { exitCode, ...printed, spent: exitCode === null };
}
