// What carries a stand-in balancer's traffic: each request goes to the machine that is chosen for it.
import { createServer, request, type IncomingMessage } from "node:http";
import type { Machine } from "./machine.js";
import { listen } from "./sockets.js";

export interface Choice {
  machine: Machine;
  port: number;
  /** Is given a way to cut the request. What it returns is told the machine's status, or null for no answer. */
  track?(cut: () => void): (status: number | null) => void;
}

export const anyOf = <T>(items: T[]): T | undefined => items[Math.floor(Math.random() * items.length)];

/** With no choice it answers 503, and with no answer 502. */
export function startProxy(
  host: string,
  port: number,
  localAddress: string | undefined,
  choose: (request: IncomingMessage) => Choice | null,
) {
  const server = createServer({ keepAliveTimeout: 60_000 }, (incoming, reply) => {
    const choice = choose(incoming);
    if (!choice) return void reply.writeHead(503).end();
    const { method, url: path } = incoming;
    const headers = { ...incoming.headers, connection: "close", "x-forwarded-for": incoming.socket.remoteAddress };
    const onward = request({
      host: choice.machine.hosts.private,
      port: choice.port,
      localAddress,
      method,
      path,
      headers,
      agent: false,
    });
    const ended = choice.track?.(() => onward.destroy());
    let status = null;
    onward.on("response", (answer) => {
      status = answer.statusCode;
      answer
        .on("error", () => reply.destroy())
        .pipe(reply.writeHead(status, { ...answer.headers, connection: "keep-alive" }));
    });
    onward.on("error", () => (reply.headersSent ? reply.destroy() : reply.writeHead(502).end()));
    onward.on("close", () => ended?.(status));
    incoming.pipe(onward);
  });
  return listen(server, host, port);
}

/** A balancer's health check. Null where nothing answers. */
export function statusOf(
  { hosts }: Machine,
  port: number,
  path: string,
  localAddress: string | undefined,
): Promise<number | null> {
  return new Promise((resolve) => {
    request({ host: hosts.private, port, path, localAddress, agent: false, signal: AbortSignal.timeout(4000) })
      .on("response", (answer) => resolve(answer.resume().statusCode))
      .on("error", () => resolve(null))
      .end();
  });
}
