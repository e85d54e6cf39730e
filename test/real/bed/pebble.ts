// Pebble, the ACME server for tests. It really validates: at ports 80 and 443 of the address that a domain points at.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createAuthority } from "../../support/certificates.js";
import { until } from "../../support/until.js";
import { bedPath } from "./install.js";
import { startServer } from "./programs.js";
import { request } from "./request.js";
import type { Site } from "./site.js";

/** Left alone, it delays validations, refuses good nonces and skips challenges, all at random. */
const PREDICTABLE = { PEBBLE_VA_NOSLEEP: "1", PEBBLE_WFE_NONCEREJECT: "0", PEBBLE_AUTHZREUSE: "0" };

export async function startPebble({ folder, hosts }: Site, certificateSeconds = 90 * 86_400) {
  const write = (name: string, text: string | Buffer) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const { ca, issue } = createAuthority();
  const { cert, key } = issue(hosts.pebble);
  const pebble = {
    listenAddress: `${hosts.pebble}:443`,
    managementListenAddress: `${hosts.pebble}:15000`,
    certificate: write("pebble.crt", cert),
    privateKey: write("pebble.key", key),
    httpPort: 80,
    tlsPort: 443,
    certificateValidityPeriod: certificateSeconds,
  };
  const args = ["-config", write("pebble.json", JSON.stringify({ pebble }))];
  const server = await startServer(bedPath("servers/usr/bin/pebble"), args, /ACME directory available/, PREDICTABLE);
  const root = await until("Pebble gives its root", () =>
    request(`https://${pebble.managementListenAddress}/roots/0`, { ca }).catch(() => null),
  );
  return {
    /** For `service.acme`. */
    acme: { directory: `https://${hosts.pebble}/dir`, ca },
    /** The root of the certificates that it issues, for `endpoint.ca`. */
    root: root.body,
    issued: () => server.log().match(/Issued certificate serial/g)?.length ?? 0,
    ...server,
  };
}
