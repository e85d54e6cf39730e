// Both sides of starting a process that outlives the command. Its orders go through a pipe, since they may hold secrets.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeSync } from "node:fs";
import { json } from "node:stream/consumers";
import { CutoverError } from "../../contracts/errors.js";
import { executablePath } from "../../system/paths.js";
import { inheritedEnvironment } from "./inherited-environment.js";

export const STARTED = "started";

interface Launch {
  executable: string;
  /** For people who read `ps`. */
  label: string;
  /** The variable by which the process, and all that it starts, can be found. */
  marker: Record<string, string>;
  orders: object;
  signal?: AbortSignal | undefined;
}

/** Returns the process's answer: STARTED, or what went wrong. */
export async function startDetached({ executable, label, marker, orders, signal }: Launch): Promise<string> {
  const env = { ...inheritedEnvironment(), ...marker };
  const child = spawn(process.execPath, [executablePath(executable), label], {
    cwd: "/",
    env,
    detached: true,
    stdio: ["pipe", "pipe", "ignore"],
  });
  await once(child, "spawn");
  try {
    // A process that ends without reading is reported below.
    child.stdin.on("error", () => undefined).end(JSON.stringify(orders));
    const [answer] = (await Promise.race([
      once(child.stdout, "data", { signal }),
      once(child.stdout, "end", { signal }),
    ])) as [Buffer?];
    if (answer) return answer.toString();
    throw new CutoverError("local-start-failed", `${executablePath(executable)} ended as soon as it started.`, {
      hint: "Check NODE_OPTIONS, and that the disk is not full.",
    });
  } finally {
    child.stdout.destroy();
    child.unref();
  }
}

/** Rejects if the parent died before it had sent them all. */
export function receiveOrders(): Promise<unknown> {
  return json(process.stdin);
}

export function answerParent(answer: string): void {
  try {
    writeSync(1, answer);
  } catch {
    // The parent was killed. The records tell the next run about this process.
  }
}
