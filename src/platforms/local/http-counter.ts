// Counts the HTTP/1 requests on a connection that is being forwarded. It only listens, so it can break nothing.
import type { Socket } from "node:net";
import { HTTPParser } from "http-parser-js";
import type { Counts } from "../../contracts/analysis.js";
import { ifPossible } from "../../system/attempts.js";

const SKIP_BODY = 1;

/** Call before any data flows. A request that has no whole answer when the connection ends is an error. */
export function countRequests(client: Socket, machine: Socket, counts: Counts): void {
  const [requests, replies] = [new HTTPParser("REQUEST"), new HTTPParser("RESPONSE")];
  /** The methods of the requests that await an answer. */
  const awaited: string[] = [];
  let status = 0;
  let isHttp = true;

  function settle(isError: boolean): void {
    if (awaited.shift() === undefined) return;
    counts.requests++;
    if (isError) counts.errors++;
  }

  requests[HTTPParser.kOnHeadersComplete] = ({ method }) => {
    awaited.push(HTTPParser.methods[method] ?? "");
  };
  replies[HTTPParser.kOnHeadersComplete] = ({ statusCode }) => {
    status = statusCode;
    if (status === 101) {
      settle(false);
      isHttp = false;
    }
    return awaited[0] === "HEAD" || status < 200 || status === 204 || status === 304 ? SKIP_BODY : 0;
  };
  replies[HTTPParser.kOnMessageComplete] = () => {
    if (status >= 200) settle(status >= 500);
    status = 0;
  };

  for (const [socket, parser] of [
    [client, requests],
    [machine, replies],
  ] as const) {
    parser[HTTPParser.kOnBody] = (_chunk, _offset, length) => {
      // The parser would step back by a negative length, and read the same bytes for ever.
      if (!(length >= 0)) throw new Error("The body has no length that can be.");
    };
    socket.on("data", (chunk: Buffer) => (isHttp &&= typeof ifPossible(() => parser.execute(chunk)) === "number"));
  }
  // A reply with no length ends with its connection.
  machine.on("end", () => isHttp && replies.finish());
  // A client may leave in the middle of an answer, such as a stream, and that is not the machine's failure.
  client.on("close", () => status >= 200 && !machine.readableEnded && !machine.errored && settle(status >= 500));
  machine.on("close", () => {
    // The request may not have been read yet.
    if (machine.bytesRead === 0 && machine.errored && awaited.length === 0) awaited.push("");
    while (isHttp && awaited.length > 0) settle(true);
  });
}
