// One request and its reply, on a connection of its own: no pool, proxy or redirect can answer in the target's place.
import { isIPv6 } from "node:net";
import type { PeerCertificate } from "node:tls";
import type { CheckTarget, HttpCheck } from "../contracts/config.js";
import { systemClock } from "../system/clock.js";
import { withinTimeLimit } from "../system/deadline.js";
import { readBody } from "./body.js";
import { describeFault } from "./faults.js";

/** As much as arrived. */
export interface Reply {
  status: number | null;
  /** Names are in lower case. */
  headers: Record<string, string>;
  body: string;
  /** Why the reply is missing or not whole. */
  fault: string | null;
  latencyMs: number;
  certExpiresAt: Date | null;
}

/** Escapes what a request line cannot hold, and leaves alone what the user has escaped. */
function escapePath(path: string): string {
  return path.replace(/%(?![0-9a-f]{2})|[^\w\-.~!$&'()*+,;=:@/?%[\]]+/gi, encodeURIComponent);
}

function flatten(headers: Record<string, string | string[] | undefined>): Record<string, string> {
  // A proxy in front of the app may repeat a header that the app has set.
  const join = (value: string | string[] = []): string => [...new Set([value].flat())].join(", ");
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), join(value)]));
}

export async function exchange(check: HttpCheck, target: CheckTarget, outer: AbortSignal): Promise<Reply> {
  const [{ Client }, tls] = await Promise.all([import("../system/undici.js"), import("node:tls")]);
  const reply: Reply = { status: null, headers: {}, body: "", fault: null, latencyMs: 0, certExpiresAt: null };
  const headers: Record<string, string> = {
    "user-agent": "cutover",
    accept: "*/*",
    ...(target.host === undefined ? {} : { host: target.host }),
    ...flatten(check.headers ?? {}),
  };
  const checkServerIdentity = (_name: string, certificate: PeerCertificate): Error | undefined => {
    reply.certExpiresAt = new Date(certificate.valid_to);
    return tls.checkServerIdentity(headers.host?.replace(/:\d+$/, "") ?? target.ip, certificate);
  };

  const started = systemClock.now();
  const fault = await withinTimeLimit(check.timeoutMs, outer, async (signal) => {
    const origin = `${target.protocol}://${isIPv6(target.ip) ? `[${target.ip}]` : target.ip}:${target.port}`;
    // undici takes the TLS server name from the Host header. Its own time limits are off in favour of the check's.
    const connect = { ca: target.ca, rejectUnauthorized: true, checkServerIdentity, timeout: 0, signal };
    const client = new Client(origin, { connect, headersTimeout: 0, bodyTimeout: 0 });
    try {
      const { method, body } = check;
      const response = await client.request({ path: escapePath(check.path), method, headers, body, signal });
      reply.status = response.statusCode;
      reply.headers = flatten(response.headers);
      reply.body = await readBody(response.body, reply.headers);
    } finally {
      void client.destroy();
    }
  }).then(() => null, describeFault);
  return { ...reply, fault, latencyMs: Math.round(systemClock.now() - started) };
}
