import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import type { TLSSocket } from "node:tls";

export type Options = RequestOptions & { body?: string };

/** One request over HTTP or HTTPS, on a new connection. `serial` is that of the server's certificate. */
export async function request(url: string, { body, ...options }: Options = {}) {
  const client = url.startsWith("https:") ? https : http;
  const sent = client.request(url, { agent: false, signal: AbortSignal.timeout(10_000), ...options }).end(body);
  const [response] = (await once(sent, "response")) as [IncomingMessage];
  const serial = (response.socket as Partial<TLSSocket>).getPeerCertificate?.().serialNumber;
  return { status: response.statusCode, headers: response.headers, serial, body: await text(response) };
}
