import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { codeOf, CutoverError, messageOf } from "../../contracts/errors.js";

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
export async function freePort(first: number, end: number, reserved: number[] = []): Promise<number> {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = randomInt(first, end);
    if (!reserved.includes(port) && (await listenError(port)) === null) return port;
  }
  throw new CutoverError("no-free-port", `No port from ${first} to ${end} is free on ${LOOPBACK}.`);
}
