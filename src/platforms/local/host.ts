// What the local platform needs to know of this host: its free ports, its living processes and its variables.
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join } from "node:path";
import { codeOf, CutoverError, messageOf } from "../../contracts/errors.js";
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
