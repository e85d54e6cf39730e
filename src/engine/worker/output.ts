// Sends the parent what the CLI and the programs print.
import { followSecrets } from "../../system/secrets.js";
import { interceptWrites } from "../../system/stdio.js";
import { failedReply } from "../cli-faults.js";
import type { Envelope, Reply, WorkerMessage, Stream } from "../protocol.js";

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

/** Collects what one CLI process prints. The streams in `echo` are also sent to the parent as they come. */
export class Transcript {
  private readonly printed = { stdout: "", stderr: "" };
  private readonly senders = { stdout: new LineSender("stdout"), stderr: new LineSender("stderr") };

  constructor(private readonly echo: Stream[]) {}

  add(stream: Stream, text: string): void {
    this.printed[stream] += text;
    if (this.echo.includes(stream)) this.senders[stream].write(text);
  }

  /** `exitCode` is null if the process was killed. */
  end(exitCode: number | null): Reply {
    for (const stream of this.echo) this.senders[stream].flush();
    return exitCode === 0 ? { exitCode, ...this.printed } : failedReply({ exitCode, ...this.printed });
  }
}
