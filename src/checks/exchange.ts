// Sends one HTTP request and reads its reply. Each request has a connection of its own, and uses no proxy and follows
// no redirect, so that only the target can answer.
import { isIPv6 } from "node:net";
import type { PeerCertificate } from "node:tls";
import { brotliDecompressSync, unzipSync } from "node:zlib";
import type { Connection, HttpCheck } from "../contracts/config.js";
import { codeOf, messageOf } from "../contracts/errors.js";
import { ifPossible } from "../system/attempts.js";
import { systemClock } from "../system/clock.js";
import { TimeLimitError, withinTimeLimit } from "../system/deadline.js";
import { PROBE } from "../system/request-log.js";

const CLOSED_EARLY = "connection closed before the reply was complete";

const LARGEST_HEADERS = 2 ** 16;
const ONLY_HTTP_2 = "the port may speak only HTTP/2, and checks use HTTP/1.1";

const PHRASES: Record<string, string> = {
  ECONNREFUSED: "connection refused",
  ECONNRESET: "connection reset",
  EPIPE: "connection reset",
  ETIMEDOUT: "connection timed out",
  EHOSTUNREACH: "no route to the host",
  ENETUNREACH: "no route to the network",
  ENOTFOUND: "the host name does not resolve",
  EAI_AGAIN: "the host name could not be looked up",
  UND_ERR_SOCKET: CLOSED_EARLY,
  UND_ERR_RES_CONTENT_LENGTH_MISMATCH: CLOSED_EARLY,
  UND_ERR_HEADERS_OVERFLOW: "the reply's headers are larger than 64 KiB",
  ERR_SSL_TLSV1_ALERT_NO_APPLICATION_PROTOCOL: `TLS: the protocol was refused: ${ONLY_HTTP_2}`,
  ERR_SSL_WRONG_VERSION_NUMBER: "TLS: the port does not speak TLS",
  ERR_SSL_PACKET_LENGTH_TOO_LONG: "TLS: the port does not speak TLS",
};

/** Why a request got no whole reply, as a phrase. */
function describeFault(error: unknown): string {
  const code = codeOf(error) ?? "";
  const phrase = PHRASES[code];
  if (phrase) return phrase;
  // undici's parser gives this fault no code, so its message has to be matched. That affects only the wording.
  if (messageOf(error).includes("Expected HTTP/")) return `the reply is not HTTP: ${ONLY_HTTP_2}`;
  if (!/TLS|SSL|CERT|SIGNATURE|^INVALID_(CA|PURPOSE)$/.test(code)) return messageOf(error);
  // OpenSSL's own message is a line of memory addresses and source files, so its short `reason` is shown instead.
  const { reason } = error as { reason?: string };
  return `TLS: ${code.startsWith("ERR_SSL") && reason ? reason : messageOf(error)} (${code})`;
}

const LARGEST_BODY = 2 ** 20;
const TOO_LARGE = "the reply is larger than 1 MiB";

/** Checks do not ask for compression, but static files are often served compressed anyway. */
function decompress(bytes: Buffer, encoding: string): Buffer {
  if (bytes.length === 0 || !["gzip", "x-gzip", "deflate", "br"].includes(encoding)) return bytes;
  try {
    return (encoding === "br" ? brotliDecompressSync : unzipSync)(bytes, { maxOutputLength: LARGEST_BODY });
  } catch (error) {
    const isTooLarge = codeOf(error) === "ERR_BUFFER_TOO_LARGE";
    throw new Error(isTooLarge ? TOO_LARGE : `the reply is not valid ${encoding}`, { cause: error });
  }
}

/** A byte order mark outranks the declared charset, and is left out of the text. */
function decode(bytes: Buffer, contentType: string): string {
  const marks = { efbbbf: "utf-8", fffe: "utf-16le", feff: "utf-16be" };
  const marked = Object.entries(marks).find(([mark]) => bytes.toString("hex", 0, 3).startsWith(mark))?.[1];
  const charset = marked ?? /charset="?([\w-]+)/i.exec(contentType)?.[1];
  return ifPossible(() => new TextDecoder(charset).decode(bytes)) ?? bytes.toString();
}

async function readBody(stream: AsyncIterable<Buffer>, headers: Record<string, string>): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of stream) {
    size += chunk.length;
    if (size > LARGEST_BODY) throw new Error(TOO_LARGE);
    chunks.push(chunk);
  }
  const bytes = decompress(Buffer.concat(chunks), headers["content-encoding"]?.toLowerCase() ?? "");
  return decode(bytes, headers["content-type"] ?? "");
}

/** As much of a reply as has arrived. */
export interface HttpReply {
  status: number | null;
  /** Names are in lower case. */
  headers: Record<string, string>;
  body: string;
  /** Why the reply is missing or incomplete. */
  fault: string | null;
  timedOut?: boolean;
  latencyMs: number;
  certExpiresAt: Date | null;
}

/** Escapes the characters that a request line cannot contain, and keeps the escapes that the user wrote. */
function escapePath(path: string): string {
  return path.replace(/%(?![0-9a-f]{2})|[^\w\-.~!$&'()*+,;=:@/?%[\]]+/gi, encodeURIComponent);
}

function flatten(headers: Record<string, string | string[] | undefined>): Record<string, string> {
  // A proxy in front of the app may repeat a header that the app has set.
  const join = (value: string | string[] = []): string => [...new Set([value].flat())].join(", ");
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), join(value)]));
}

export async function exchange(
  check: HttpCheck,
  target: Connection & { ip: string },
  outer: AbortSignal,
): Promise<HttpReply> {
  const [{ Client }, tls] = await Promise.all([import("../system/undici.js"), import("node:tls")]);
  const reply: HttpReply = { status: null, headers: {}, body: "", fault: null, latencyMs: 0, certExpiresAt: null };
  const headers: Record<string, string> = {
    "user-agent": PROBE.agent,
    [PROBE.header]: "1",
    accept: "*/*",
    ...(target.host === undefined ? {} : { host: target.host }),
    ...flatten(check.headers ?? {}),
  };
  const checkServerIdentity = (_name: string, certificate: PeerCertificate): Error | undefined => {
    reply.certExpiresAt = new Date(certificate.valid_to);
    return tls.checkServerIdentity(headers.host?.replace(/:\d+$/, "") ?? target.ip, certificate);
  };

  const started = systemClock.now();
  await withinTimeLimit(check.timeoutMs, outer, async (signal) => {
    const origin = `${target.protocol}://${isIPv6(target.ip) ? `[${target.ip}]` : target.ip}:${target.port}`;
    // undici takes the TLS server name from the Host header. Its own time limits are turned off, so that only the
    // check's applies.
    const connect = { ca: target.ca, rejectUnauthorized: true, checkServerIdentity, timeout: 0, signal };
    const client = new Client(origin, {
      connect,
      headersTimeout: 0,
      bodyTimeout: 0,
      maxHeaderSize: LARGEST_HEADERS + 1,
    });
    try {
      const { method, body } = check;
      const response = await client.request({ path: escapePath(check.path), method, headers, body, signal });
      reply.status = response.statusCode;
      reply.headers = flatten(response.headers);
      reply.body = await readBody(response.body, reply.headers);
    } finally {
      void client.destroy();
    }
  }).catch((error: unknown) => {
    reply.fault = describeFault(error);
    reply.timedOut = error instanceof TimeLimitError;
  });
  return { ...reply, latencyMs: Math.round(systemClock.now() - started) };
}
