// Servers on loopback that last for one test.
import { once } from "node:events";
import http from "node:http";
import net, { type AddressInfo } from "node:net";

const running: (() => void)[] = [];
// The benchmark loads this outside Jest.
if (typeof afterEach === "function") afterEach(() => running.splice(0).forEach((stop) => stop()));

/** Listens on a port of the system's choosing. `connections` has every socket that it accepted. */
export async function listen(server: net.Server, host = "127.0.0.1") {
  const connections: net.Socket[] = [];
  server.on("connection", (socket) => connections.push(socket.on("error", () => {})));
  await once(server.listen(0, host), "listening");
  running.push(() => {
    server.close();
    for (const socket of connections) socket.destroy();
  });
  const { port } = server.address() as AddressInfo;
  return { port, url: `http://${host}:${port}`, connections };
}

/** An HTTP server that reads each request whole, and keeps it in `requests`. */
export async function serve(answer: (request: Received, response: http.ServerResponse) => unknown, host?: string) {
  const requests: Received[] = [];
  const server = http.createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray().catch(() => [])).toString();
    const received = { method: request.method!, url: request.url!, headers: request.headers, body };
    requests.push(received);
    answer(received, response);
  });
  // On a busy machine, Node's 5 s can run out just as a client that has paused sends its next request.
  server.keepAliveTimeout = 600_000;
  return { ...(await listen(server, host)), requests };
}

export interface Received {
  method: string;
  url: string;
  headers: http.IncomingHttpHeaders;
  body: string;
}

/** A port that nothing listens on. */
export async function freePort(): Promise<number> {
  const server = net.createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
