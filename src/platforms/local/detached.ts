// Starts a process that outlives the command. The parent sends it its orders, and waits for its one answer.
import { once } from "node:events";
import { writeSync } from "node:fs";
import { json } from "node:stream/consumers";
import { CutoverError } from "../../contracts/errors.js";
import { ifPossible } from "../../system/attempts.js";
import { execa } from "../../system/execa.js";
import { executablePath } from "../../system/paths.js";
import { inheritedEnvironment } from "./host.js";

export const STARTED = "started";

interface DetachedProcess {
  executable: string;
  /** For people who read `ps`. */
  label: string;
  /** The variable by which the process, and all that it starts, can be found. */
  marker: Record<string, string>;
  /** Sent through a pipe, since they may hold secrets. */
  orders: object;
  signal?: AbortSignal | undefined;
}

/** Returns the process's answer: STARTED, or what went wrong. */
export async function startDetached({ executable, label, marker, orders, signal }: DetachedProcess): Promise<string> {
  const child = execa(process.execPath, [executablePath(executable), label], {
    cwd: "/",
    env: { ...inheritedEnvironment(), ...marker },
    extendEnv: false,
    detached: true,
    input: JSON.stringify(orders),
    stderr: "ignore",
    buffer: false,
  });
  if (child.pid === undefined) throw (await child).cause;
  try {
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

/** The detached process calls this first. It rejects if the parent died before it had sent all the orders. */
export function receiveOrders(): Promise<unknown> {
  return json(process.stdin);
}

/** A failure is ignored. If the parent was killed, the next run learns of this process from the records. */
export function answerParent(answer: string): void {
  ifPossible(() => writeSync(1, answer));
}
