// Notes the HTTP/1 requests on a connection that is being forwarded. It only listens, so it can break nothing.
import type { Socket } from "node:net";
import { HTTPParser } from "http-parser-js";
import type { RequestQuery, Requests } from "../../contracts/analysis.js";
import { ifPossible } from "../../system/attempts.js";
import { systemClock } from "../../system/clock.js";
import { KEPT_REQUESTS, PROBE, summarize, type EndedRequest } from "../../system/request-log.js";

const SKIP_BODY = 1;
const DROPPED = 502;

interface Exchange {
  method: string;
  isProbe: boolean;
  /** When the whole request had been sent. */
  sentAt?: number;
  answer?: { status: number; at: number };
}

/** One machine's requests. */
export class RequestLog {
  readonly open = new Set<Exchange>();
  private ended: EndedRequest[] = [];

  end(exchange: Exchange, status: EndedRequest["status"]): void {
    this.open.delete(exchange);
    if (exchange.isProbe) return;
    const atMs = systemClock.now();
    const until = exchange.answer?.at ?? atMs;
    this.ended.push({ atMs, status, waitedMs: Math.round(until - (exchange.sentAt ?? until)) });
    if (this.ended.length >= 2 * KEPT_REQUESTS) this.ended = this.ended.slice(-KEPT_REQUESTS);
  }

  tell(query: RequestQuery): Requests {
    const now = systemClock.now();
    const waiting = [...this.open].filter(({ isProbe, answer }) => !isProbe && !answer);
    const openMs = waiting.map(({ sentAt = now }) => Math.round(now - sentAt));
    return summarize(this.ended.toReversed(), openMs, now, query);
  }
}

/** `headers` has names and values in turn. */
function isProbe(headers: string[]): boolean {
  return headers.some((text, index) => {
    const name = index % 2 === 0 && text.toLowerCase();
    return name === PROBE.header || (name === "user-agent" && headers[index + 1] === PROBE.agent);
  });
}

/** The forwarder calls this with what the visitor sends, and when the visitor leaves. */
export interface Counter {
  hear: (chunk: Buffer) => void;
  leave: () => void;
  /** Whether every request so far has had its whole answer, and the chunk is the start of another. */
  beginsNextRequest: (chunk: Buffer) => boolean;
}

/** Call before any data flows. A request is dropped if the machine ends the connection before its whole answer. */
export function countRequests(machine: Socket, log: RequestLog): Counter {
  const [requests, replies] = [new HTTPParser("REQUEST"), new HTTPParser("RESPONSE")];
  const awaited: Exchange[] = [];
  let newest: Exchange | undefined;
  let status = 0;
  let isHttp = true;
  let isAtRequestsEnd = false;

  function settle(outcome: EndedRequest["status"]): void {
    const exchange = awaited.shift();
    if (exchange) log.end(exchange, outcome);
  }

  function stopListening(): void {
    isHttp = false;
    for (const exchange of awaited.splice(0)) log.open.delete(exchange);
  }

  requests[HTTPParser.kOnHeadersComplete] = ({ method, headers }) => {
    newest = { method: HTTPParser.methods[method] ?? "", isProbe: isProbe(headers) };
    isAtRequestsEnd = false;
    awaited.push(newest);
    log.open.add(newest);
  };
  requests[HTTPParser.kOnMessageComplete] = () => {
    if (newest) newest.sentAt = systemClock.now();
    isAtRequestsEnd = true;
  };
  replies[HTTPParser.kOnHeadersComplete] = ({ statusCode }) => {
    status = statusCode;
    const [exchange] = awaited;
    if (exchange && (status >= 200 || status === 101)) exchange.answer = { status, at: systemClock.now() };
    if (status === 101) {
      settle(status);
      stopListening();
    }
    return exchange?.method === "HEAD" || status < 200 || status === 204 || status === 304 ? SKIP_BODY : 0;
  };
  replies[HTTPParser.kOnMessageComplete] = () => {
    if (status >= 200) settle(status);
    status = 0;
  };

  requests[HTTPParser.kOnBody] = replies[HTTPParser.kOnBody] = (_chunk, _offset, length) => {
    // The parser would step back by a negative length, and read the same bytes for ever.
    if (!(length >= 0)) throw new Error("The body has no length that can be.");
  };
  function parse(parser: typeof requests, chunk: Buffer): void {
    if (isHttp && typeof ifPossible(() => parser.execute(chunk)) !== "number") stopListening();
  }
  machine.on("data", (chunk: Buffer) => parse(replies, chunk));

  // Whichever side ends first is the one that gave up. A visitor may leave in the middle of an answer, such as a stream.
  function leave(): void {
    while (awaited.length > 0) settle(awaited[0]?.answer?.status ?? "left");
  }
  function drop(): void {
    while (awaited.length > 0) settle(DROPPED);
  }
  machine.on("end", () => {
    // A reply with no length ends with its connection.
    if (isHttp) replies.finish();
    drop();
  });
  machine.on("error", () => {
    // The request may not have been read yet.
    if (isHttp && !newest && machine.bytesRead === 0) awaited.push({ method: "", isProbe: false });
    drop();
  });

  return {
    leave,
    hear(chunk) {
      isAtRequestsEnd = false;
      parse(requests, chunk);
    },
    beginsNextRequest: (chunk) =>
      isHttp && isAtRequestsEnd && awaited.length === 0 && /^[A-Z]{3,7} /.test(chunk.toString("latin1", 0, 8)),
  };
}
