// Ports on this host, and both sides of starting a process that outlives the command.
import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { existsSync, writeSync } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join } from "node:path";
import { json } from "node:stream/consumers";
import { codeOf, CutoverError, messageOf } from "../../contracts/errors.js";
import { ifPossible } from "../../system/attempts.js";
import { executablePath } from "../../system/paths.js";
import { processState, type ProcessIdentity } from "../../system/processes.js";

export const LOOPBACK = "127.0.0.1";

/** Only Linux refuses to listen on loopback while another program listens on every interface. */
const HOSTS = process.platform === "linux" ? [LOOPBACK] : [LOOPBACK, undefined];
const ATTEMPTS = 200;

/** The code of the error that listening on a port gives, such as EADDRINUSE; null if it is free. */
export async function listenError(port: number): Promise<string | null> {
  for (const host of HOSTS) {
    const server = createServer((socket) => socket.destroy());
    try {
      await once(server.listen({ port, host }), "listening");
      await once(server.close(), "close");
    } catch (error) {
      return codeOf(error) ?? messageOf(error);
    }
  }
  return null;
}

/**
 * A free port from `first` up to `end`. Choose them below the range that the system hands out, where any program could
 * be given the same port before its owner listens.
 */
export async function freePort(first: number, end: number): Promise<number> {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = randomInt(first, end);
    if ((await listenError(port)) === null) return port;
  }
  throw new CutoverError("no-free-port", `No port from ${first} to ${end} is free on ${LOOPBACK}.`);
}

/** The records are this host's, so a process from another boot is dead. */
export function isAlive(identity: ProcessIdentity | null | undefined): identity is ProcessIdentity {
  return identity != null && processState(identity) === "alive";
}

/** The engine's own variables, and the markers by which cutover and CI runners end what a job left running. */
const NOT_INHERITED =
  /^(PULUMI_.*|NODE_CHANNEL_.*|CUTOVER_(ENGINE|HOOK|MACHINE|FORWARDER)|RUNNER_TRACKING_ID|JENKINS_(NODE|SERVER)_COOKIE)$/;

/** This process's environment, for a process that outlives the command. */
export function inheritedEnvironment(): NodeJS.ProcessEnv {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name)));
  const isEngineFolder = (folder: string): boolean => existsSync(join(folder, "pulumi-resource-cutover"));
  const path = env.PATH?.split(delimiter).filter((folder) => !isEngineFolder(folder));
  return { ...env, PATH: path?.join(delimiter) };
}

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

/** The detached process's side. Rejects if the parent died before it had sent all the orders. */
export function receiveOrders(): Promise<unknown> {
  return json(process.stdin);
}

/** If the parent was killed, the records tell the next run about this process. */
export function answerParent(answer: string): void {
  ifPossible(() => writeSync(1, answer));
}
