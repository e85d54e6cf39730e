// How an environment is reached and checked, once `endpoint`, `service` and the balancer have each had their say.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Check, Connection, Endpoint, EnvironmentConfig } from "../contracts/config.js";
import { invalid, messageOf } from "../contracts/errors.js";
import { balancerOf } from "./platforms/fleet.js";
import { type ParsedEnvironment } from "./schema.js";
import { serviceConfig, sshSchema } from "./service.js";

const DEFAULT_PORTS = { http: 80, https: 443 };

function readAuthority(ca: string | undefined, directory: string, key: string): string | undefined {
  if (ca === undefined || ca.includes("-----BEGIN")) return ca;
  try {
    return readFileSync(resolve(directory, ca), "utf8");
  } catch (error) {
    throw invalid("invalid-config", `${key} is neither PEM text nor a file that can be read: ${messageOf(error)}`);
  }
}

function resolveEndpoint(
  { direct = {}, ...given }: ParsedEnvironment["endpoint"],
  directory: string,
  key: string,
): Endpoint {
  const protocol = given.protocol ?? "http";
  const ca = readAuthority(given.ca, directory, `${key}.ca`);
  const outer: Connection = { protocol, port: given.port ?? DEFAULT_PORTS[protocol], host: given.host, ca };
  const directProtocol = direct.protocol ?? protocol;
  return {
    ...outer,
    direct: {
      protocol: directProtocol,
      port: direct.port ?? (directProtocol === protocol ? outer.port : DEFAULT_PORTS[directProtocol]),
      host: direct.host ?? outer.host,
      ca: readAuthority(direct.ca, directory, `${key}.direct.ca`) ?? ca,
    },
  };
}

/** With `service`, the proxy names the version in a header. If no check reads a version, the first one reads that header. */
function withVersionHeader(checks: Check[]): Check[] {
  if (checks.some((check) => check.kind === "http" && check.version)) return checks;
  const version = { header: "x-cutover-version" };
  const first = checks.find((check) => check.kind === "http");
  if (first) return checks.map((check) => (check === first ? { ...first, version } : check));
  const status = Array.from({ length: 300 }, (_, index) => 200 + index);
  return [...checks, { kind: "http", name: "version", method: "GET", path: "/", timeoutMs: 5000, status, version }];
}

/** Resolves the keys whose values depend on `service`. */
export function resolveService(
  { platform, service, ssh, endpoint: given }: ParsedEnvironment,
  checks: Check[],
  directory: string,
  key: string,
): Pick<EnvironmentConfig, "service" | "ssh" | "endpoint" | "checks"> {
  const [host] = service?.domain ?? [];
  const https = host === undefined ? {} : { protocol: "https" as const, host: given.host ?? host };
  const balancer = balancerOf(platform);
  // A balancer ends TLS, and speaks plain HTTP to the machines.
  const behindTls = (balancer?.hasCertificate || (balancer && given.protocol === "https")) && {
    protocol: "https" as const,
    direct: { ...given.direct, protocol: given.direct?.protocol ?? ("http" as const) },
  };
  const endpoint = resolveEndpoint({ ...given, ...https, ...behindTls }, directory, `${key}.endpoint`);
  if (!service) return { endpoint, checks, ssh: ssh || undefined };
  return {
    endpoint,
    checks: withVersionHeader(checks),
    ssh: ssh || sshSchema.parse(true) || undefined,
    service: serviceConfig(service, endpoint, {
      ca: readAuthority(service.acme.ca, directory, `${key}.service.acme.ca`),
      isBalanced: balancer !== null,
    }),
  };
}
