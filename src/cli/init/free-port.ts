// Chooses the port for a new local config.
import { createServer, type AddressInfo } from "node:net";

const USUAL_PORT = 8080;
const PORTS_TO_TRY = 20;

function tryPort(port: number): Promise<number | null> {
  return new Promise((resolve) => {
    const server = createServer().once("error", () => resolve(null));
    server.listen(port, "127.0.0.1", () => {
      const taken = (server.address() as AddressInfo).port;
      server.close(() => resolve(taken));
    });
  });
}

/** A port near 8080 is preferred. One that the system picks may later be handed to another program. */
export async function freePort(): Promise<number> {
  for (let port = USUAL_PORT; port < USUAL_PORT + PORTS_TO_TRY; port++) {
    if ((await tryPort(port)) !== null) return port;
  }
  return (await tryPort(0)) ?? USUAL_PORT;
}
