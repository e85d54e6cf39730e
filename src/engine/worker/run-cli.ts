import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Launch, Reply, Stream } from "../protocol.js";
import { LineSender } from "./parent.js";

/** Something that the CLI started may hold its pipes open for ever. */
const LAST_OUTPUT_MS = 2000;

let running: ChildProcess | null = null;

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
  const child = spawn(command, args, { cwd, env, stdio: "pipe" });
  // A CLI that ends without reading it says why itself.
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
  const closed = new Promise((resolve) => child.once("close", resolve));
  const [exitCode] = (await once(child, "exit")) as [number | null];
  await Promise.race([closed, sleep(LAST_OUTPUT_MS)]);
  for (const stream of echoed) senders[stream].flush();
  // A CLI that was killed leaves its plugins running.
  return { exitCode, ...printed, spent: exitCode === null };
}
