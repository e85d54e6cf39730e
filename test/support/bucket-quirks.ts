// What other S3 services are reported to do, for a fault proxy before MinIO.
import type { Quirk } from "./fault-proxy.js";

const refusal = (status: number, code: string, message: string) => ({
  status,
  headers: { "content-type": "application/xml" },
  body: `<Error><Code>${code}</Code><Message>${message}</Message></Error>`,
});

/** DigitalOcean Spaces compares If-Match with the ETag as it is without its quotes. */
export const spaces: Quirk = ({ method, headers }) =>
  method === "PUT" && headers["if-match"]?.includes('"') ? refusal(412, "PreconditionFailed", "") : undefined;

export const TOO_SOON = refusal(429, "TooManyRequests", "Reduce your concurrent request rate for the same object.");

/** Cloudflare R2 takes one write a second to a key. Here a delete counts too, and so does a write whose condition fails. */
export function r2() {
  const writtenAt = new Map<string, number>();
  const refused: string[] = [];
  const quirk: Quirk = ({ method, url }) => {
    if (method !== "PUT" && method !== "DELETE") return;
    const key = url.replace(/\?.*/, "");
    if (performance.now() - (writtenAt.get(key) ?? -Infinity) >= 1000)
      return void writtenAt.set(key, performance.now());
    refused.push(key);
    return TOO_SOON;
  };
  return { quirk, refused };
}
