// An HTTP proxy on loopback that can answer in its service's place, or not at all.
import { createServer, request as forward, type IncomingMessage } from "node:http";
import { pipeline } from "node:stream";
import type { Reply } from "./clouds/faults.js";
import { listen } from "./clouds/sockets.js";

interface Rule {
  pattern: RegExp;
  answer: Reply | "hang";
  times: number;
  /** How many requests it has met. */
  hits: number;
}

export type FaultProxy = Awaited<ReturnType<typeof startFaultProxy>>;

/** Sees each request that no rule has met, and may answer it. */
export type Quirk = (request: IncomingMessage) => Reply | undefined;

/** Requests pass unchanged, with their Host header, so their signatures hold. Call `stop` when done. */
export async function startFaultProxy(target: string, quirk?: Quirk) {
  const rules: Rule[] = [];
  const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    const { method, url: path, headers } = request;
    const rule = rules.find(({ pattern, hits, times }) => hits < times && pattern.test(`${method} ${path}`));
    const answer = rule ? rule.answer : quirk?.(request);
    if (!answer) {
      const upstream = forward(target, { method, path, headers, agent: false }, (reply) => {
        pipeline(reply, response.writeHead(reply.statusCode, reply.headers), () => {});
      });
      return request.pipe(upstream.on("error", () => response.destroy()));
    }
    if (rule) rule.hits++;
    if (answer === "hang") return;
    request.resume().on("end", () => response.writeHead(answer.status, answer.headers).end(answer.body));
  });
  const listener = await listen(server, "127.0.0.1");
  return {
    url: `http://127.0.0.1:${listener.port}`,
    /** The next `times` requests whose "METHOD /path" matches get that answer, and do not reach the service. */
    inject(pattern: RegExp, answer: Rule["answer"], times = Infinity): Pick<Rule, "hits"> {
      rules.push({ pattern, answer, times, hits: 0 });
      return rules.at(-1);
    },
    /** Ends every fault. Requests that hang stay as they are. */
    heal: () => void rules.splice(0),
    stop: listener.close,
  };
}
