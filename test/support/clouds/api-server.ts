import { createServer, type IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import type { ApiCall, Faults } from "./faults.js";
import { listen } from "./sockets.js";

export type Router = (request: IncomingMessage, body: string) => Omit<ApiCall, "isFromPlugin">;

/** Serves a cloud's API on loopback. Calls made "by hand" meet no faults. A bug in the stand-in lands in `problems`. */
export async function startApi(route: Router, faults: Faults, problems: string[]) {
  const server = createServer(async (request, response) => {
    // A sender that dies half-way has made no call.
    const body = await text(request).catch(() => null);
    if (body === null) return;
    try {
      const sender = request.headers["user-agent"];
      const call = { ...route(request, body), isFromPlugin: sender === "plugin" };
      const reply = await (sender === "hand" ? call.act(undefined) : faults.run(call));
      if (reply) response.writeHead(reply.status, reply.headers).end(reply.body);
      else response.destroy();
    } catch (error) {
      problems.push(`${request.method} ${request.url}: ${(error as Error).stack}`);
      response.writeHead(500).end();
    }
  });
  server.keepAliveTimeout = 600_000;
  const listener = await listen(server, "127.0.0.1");
  return { url: `http://127.0.0.1:${listener.port}`, close: listener.close };
}
