// The worker's line to its parent.
import { knownSecrets } from "../../system/secrets.js";
import { interceptWrites } from "../../system/stdio.js";
import type { Envelope, Report, Stream } from "../protocol.js";

export function report(message: Report): void {
  const envelope: Envelope<Report> = { message, secrets: knownSecrets() };
  if (process.connected) process.send?.(envelope, () => undefined);
}

/** Sends whole lines only, because a secret that is cut in two cannot be masked. */
export class LineSender {
  private rest = "";

  constructor(private readonly stream: Stream) {}

  write(text: string): void {
    const all = this.rest + text;
    const end = all.lastIndexOf("\n") + 1;
    this.rest = all.slice(end);
    if (end > 0) report({ kind: "output", text: all.slice(0, end), stream: this.stream });
  }

  flush(): void {
    if (this.rest !== "") report({ kind: "output", text: this.rest, stream: this.stream });
    this.rest = "";
  }
}

/** Through the pipes, what a program prints could overtake the news that it is a secret. */
export function captureOutput(): void {
  const senders = { stdout: new LineSender("stdout"), stderr: new LineSender("stderr") };
  interceptWrites((stream, chunk) => senders[stream].write(chunk.toString()));
}
