// Caddy, before the app: it names the release in every reply, and ends TLS.
import { APP_PORT } from "../config/service.js";
import { PROBE } from "../system/request-log.js";
import { sh } from "../system/sh.js";
import type { JsonObject } from "../contracts/json.js";
import { PREVIEW_HOST, type Launch } from "../contracts/remote.js";
import { LOG_ROTATION, UNLESS_STOPPED } from "./containers.js";
import { createAndStart } from "./docker.js";
import { pinned } from "./images.js";

/** On the machine, and at the same path in the proxy's container. Only root can open it. */
const FOLDER = "/var/lib/cutover";

export const PROXY_CONFIG = `${FOLDER}/proxy.json`;
export const ADMIN_SOCKET = `${FOLDER}/admin.sock`;
/** Keep-alive is off during each second whose Unix time names a file in here. */
export const CLOSING = `${FOLDER}/closing`;
/** The app, under two names, so that Caddy counts WebSockets apart from requests. */
export const UPSTREAMS = { plain: `127.0.0.1:${APP_PORT}`, upgraded: `[::ffff:127.0.0.1]:${APP_PORT}` };

/** One line for each request, with nothing of the visitor's in it. */
export const STATUS_LOG = `${FOLDER}/statuses.log`;

const LOGGING = {
  logs: {
    // An error names its request, whose address and headers may hold a visitor's token.
    default: {
      exclude: ["http.log.access"],
      encoder: { format: "filter", wrap: { format: "json" }, fields: { request: { filter: "delete" } } },
    },
    statuses: {
      include: ["http.log.access"],
      writer: { output: "file", filename: STATUS_LOG, roll_size_mb: 10, roll_keep: 1, roll_gzip: false },
      encoder: {
        format: "filter",
        wrap: { format: "json", level_key: "", name_key: "", message_key: "" },
        fields: Object.fromEntries(
          ["request", "resp_headers", "bytes_read", "size"].map((name) => [name, { filter: "delete" }]),
        ),
      },
    },
  },
};

/** Caddy 2.8 renamed the variable. */
const SKIP_LOG = { handler: "vars", skip_log: true, log_skip: true };

/** cutover's probes, scans for an open proxy, and behind a balancer its health checks, which are not forwarded. */
function uncounted(isBehindBalancer: boolean | undefined): JsonObject {
  const headers = [{ [PROBE.header]: ["*"] }, { "User-Agent": [PROBE.agent] }];
  return {
    match: [
      ...[...headers, ...(isBehindBalancer ? [{ "X-Forwarded-For": null }] : [])].map((header) => ({ header })),
      { method: ["CONNECT"] },
    ],
    handle: [SKIP_LOG],
  };
}

/** Logs how long the app took to begin its answer. The user's id is the one field that Caddy 2.7 lets a config fill. */
const NOTE_WAIT = {
  handle: [
    {
      handler: "map",
      source: "",
      destinations: ["{http.auth.user.id}"],
      defaults: ["{http.reverse_proxy.upstream.latency_ms}"],
    },
  ],
};

/**
 * An app may close a connection just as a request is sent on it, so the proxy closes first. It sends a read again if that happens
 * all the same. It cannot do so for a write, which therefore has a connection of its own.
 */
const KEEP_ALIVE = { read: { idle_timeout: "1s", max_idle_conns_per_host: 32 }, write: { enabled: false } };
const IS_READ = { method: ["GET", "HEAD", "OPTIONS"], header: { "Content-Length": null } };

/** With no TCP probes, by which requests.ts tells these connections from WebSockets. */
function transportWith(keepAlive: JsonObject): JsonObject {
  return { transport: { protocol: "http", keep_alive: { ...keepAlive, probe_interval: "-1s" } } };
}

/** Caddy takes an upload that its visitor gave up, or garbled, for a fault of the app's. */
const BROKEN_UPLOAD = {
  match: [
    {
      vars_regexp: {
        "{http.error.message}": { pattern: "^readfrom tcp .*(unexpected EOF|read: connection reset by peer)$|chunk" },
      },
    },
  ],
  handle: [SKIP_LOG, { handler: "static_response", status_code: 400 }],
};

/** Caddy logs only the errors that its error routes do not settle. */
const LOG_ERROR = { handle: [{ handler: "error", status_code: "{http.error.status_code}" }] };

const CLOSE_WHEN_TOLD = {
  match: [{ file: { root: CLOSING, try_files: ["/{time.now.unix}"] } }],
  handle: [{ handler: "headers", response: { set: { Connection: ["close"] } } }],
};

/** Caddy's own storage. Certificates from another authority are in another. */
export function storageOf(issuer: string): string {
  return `${FOLDER}/${issuer}`;
}

function toApp(release: string, version: string, dial: string, host?: string): JsonObject {
  return {
    handler: "reverse_proxy",
    upstreams: [{ dial }],
    headers: {
      request: host === undefined ? undefined : { set: { Host: [host], "X-Forwarded-Host": [host] } },
      response: { set: { "X-Cutover-Release": [release], "X-Cutover-Version": [version] } },
    },
  };
}

/** `managed` are the domains that it has certificates for, or is to get them for. */
export function configFor(
  { spec, version, issuer }: Launch,
  release: string,
  managed: string[],
  hasPreview: boolean,
): JsonObject {
  const { domains, publicPort, acme } = spec;
  // HTTP/3 would need UDP, which no firewall here opens, and which would escape the hold.
  const server = { listen: [`:${publicPort}`], protocols: ["h1", "h2"], automatic_https: { disable: true } };
  const counted = { ...server, logs: {}, errors: { routes: [BROKEN_UPLOAD, LOG_ERROR] } };
  const app = [
    // Java asks for h2c in every plain request, and is not given it.
    {
      match: [{ header: { Upgrade: ["*"] }, not: [{ header: { Upgrade: ["h2c"] } }] }],
      handle: [toApp(release, version, UPSTREAMS.upgraded)],
    },
    CLOSE_WHEN_TOLD,
    { match: [IS_READ], handle: [{ ...toApp(release, version, UPSTREAMS.plain), ...transportWith(KEEP_ALIVE.read) }] },
    { handle: [{ ...toApp(release, version, UPSTREAMS.plain), ...transportWith(KEEP_ALIVE.write) }] },
  ];
  const counting = [uncounted(spec.isBehindBalancer), NOTE_WAIT];
  const common = {
    admin: { listen: `unix/${ADMIN_SOCKET}`, config: { persist: false } },
    storage: { module: "file_system", root: storageOf(issuer) },
    logging: LOGGING,
  };
  // Both clouds' balancers reach a machine from a private address.
  const trusted = spec.isBehindBalancer && {
    source: "static",
    ranges: ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"],
  };
  const plain = { ...counted, trusted_proxies: trusted, routes: [...counting, ...app] };
  if (domains.length === 0) return { ...common, apps: { http: { servers: { app: plain } } } };

  const preview = { match: [{ host: [PREVIEW_HOST] }], handle: [toApp(release, version, UPSTREAMS.plain, domains[0])] };
  const location = `https://{http.request.host}${publicPort === 443 ? "" : `:${publicPort}`}{http.request.uri}`;
  const redirect = { handle: [{ handler: "static_response", status_code: 308, headers: { Location: [location] } }] };
  const authority = {
    module: "acme",
    ca: acme.directory,
    email: acme.email,
    trusted_roots_pem_files: acme.ca === undefined ? undefined : [`${FOLDER}/acme.pem`],
  };
  const servers = {
    app: { ...counted, routes: [...counting, ...(hasPreview ? [preview] : []), ...app], tls_connection_policies: [{}] },
    redirect: { ...server, listen: [":80"], routes: [CLOSE_WHEN_TOLD, redirect] },
  };
  const previewed = hasPreview ? [PREVIEW_HOST] : [];
  const policies = [
    ...previewed.map((name) => ({ subjects: [name], issuers: [{ module: "internal" }] })),
    { issuers: [authority] },
  ];
  return {
    ...common,
    apps: {
      http: { servers },
      tls: { certificates: { automate: [...previewed, ...managed] }, automation: { policies } },
      pki: hasPreview ? { certificate_authorities: { local: { install_trust: false } } } : undefined,
    },
  };
}

/**
 * It starts with only the `covered` domains, because a challenge for any other would fail until the machine has the address.
 * Without the first domain, the script prints the root of the authority that vouches for PREVIEW_HOST.
 */
export function startProxy(launch: Launch, release: string, covered: string[]): string {
  const { domains, proxyImage, publicPort, acme } = launch.spec;
  const hasPreview = domains[0] !== undefined && !covered.includes(domains[0]);
  const config = (managed: string[]): string => JSON.stringify(configFor(launch, release, managed, hasPreview));
  const root = `${storageOf(launch.issuer)}/pki/authorities/local/root.crt`;
  return [
    sh`
      mkdir -p ${FOLDER}
      printf %s ${config(covered)} >${PROXY_CONFIG}
      printf %s ${config(domains)} >${FOLDER}/all-domains.json
      printf %s ${acme.ca ?? ""} >${FOLDER}/acme.pem
      if ufw status 2>/dev/null | grep -qx 'Status: active'; then
        for port in ${domains.length > 0 ? [publicPort, 80] : [publicPort]}; do ufw allow $port/tcp >/dev/null; done
      fi
    `,
    createAndStart("cutover-proxy", {
      Image: pinned(proxyImage, launch.images),
      User: "0",
      Entrypoint: ["caddy"],
      Cmd: ["run", "--config", PROXY_CONFIG],
      Labels: { "cutover.role": "proxy" },
      HostConfig: {
        NetworkMode: "host",
        Binds: [`${FOLDER}:${FOLDER}`],
        LogConfig: LOG_ROTATION,
        RestartPolicy: UNLESS_STOPPED,
      },
    }),
    hasPreview
      ? sh`
          for _ in $(seq 100); do [ -s ${root} ] || sleep 0.1; done
          cat ${root} || { docker logs --tail 20 cutover-proxy >&2; exit 1; }
        `
      : "",
  ].join("");
}

/** A forced reload makes Caddy read its storage, and try at once where it was waiting to. It also ends WebSockets. */
export function serveAllDomains(isForced: boolean): string {
  return sh`
    cp ${FOLDER}/all-domains.json ${PROXY_CONFIG}
    docker exec cutover-proxy caddy reload ${isForced ? ["--force"] : []} --config ${PROXY_CONFIG}
  `;
}

/** An earlier cutover's proxy quotes visitors' requests, and those lines are left out. */
export const PROXY_ERRORS = sh`docker logs --tail 200 cutover-proxy 2>&1 | grep '"level":"error"' | grep -v '"request":' | tail -n 3`;
