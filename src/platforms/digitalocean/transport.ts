// How a request travels. undici's parser is WebAssembly, whose compilation takes longer than all the rest of `status`, so
// it is loaded only for what Node's own client cannot do: going through a proxy.
import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import type { Dispatcher } from "undici";

interface Request {
  method: string;
  headers: Record<string, string>;
  body: string | undefined;
  signal: AbortSignal;
}

export interface Response {
  status: number;
  headers: IncomingHttpHeaders;
  body: string;
}

export type Transport = (url: URL, request: Request) => Promise<Response>;

const direct: Transport = async (url, { body, ...options }) => {
  const { request } = await (url.protocol === "https:" ? import("node:https") : import("node:http"));
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    request(url, options, resolve).on("error", reject).end(body);
  });
  return { status: reply.statusCode ?? 0, headers: reply.headers, body: await text(reply) };
};

/** HTTPS_PROXY counts, as it does for the provider. A plain-HTTP proxy would see the token. */
export function transportFor(env: NodeJS.ProcessEnv): Transport {
  const httpsProxy = env.https_proxy || env.HTTPS_PROXY;
  if (!httpsProxy) return direct;
  let dispatcher: Dispatcher | undefined;
  return async (url, request) => {
    if (url.protocol !== "https:") return direct(url, request);
    const { EnvHttpProxyAgent } = await import("../../system/undici.js");
    dispatcher ??= new EnvHttpProxyAgent({ httpProxy: "", httpsProxy, noProxy: env.no_proxy ?? env.NO_PROXY });
    const reply = await dispatcher.request({ origin: url.origin, path: url.pathname + url.search, ...request });
    return { status: reply.statusCode, headers: reply.headers, body: await reply.body.text() };
  };
}
