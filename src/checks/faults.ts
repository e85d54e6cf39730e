import { codeOf, messageOf } from "../contracts/errors.js";

const CLOSED_EARLY = "connection closed before the reply was complete";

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
  ERR_SSL_WRONG_VERSION_NUMBER: "TLS: the port does not speak TLS",
  ERR_SSL_PACKET_LENGTH_TOO_LONG: "TLS: the port does not speak TLS",
};

/** Why a request got no whole reply, as a phrase. */
export function describeFault(error: unknown): string {
  const code = codeOf(error) ?? "";
  const phrase = PHRASES[code];
  if (phrase) return phrase;
  if (!/TLS|SSL|CERT|SIGNATURE|^INVALID_(CA|PURPOSE)$/.test(code)) return messageOf(error);
  // OpenSSL's own message is a line of addresses and source files.
  const { reason } = error as { reason?: string };
  return `TLS: ${code.startsWith("ERR_SSL") && reason ? reason : messageOf(error)} (${code})`;
}
