// Talking to HAProxy: the files that it starts from, and its socket. Both follow the address's records, so that a restart,
// which forgets all that the socket was told, comes back to the same pools and shares.
import { existsSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { delimiter, join } from "node:path";
import { text } from "node:stream/consumers";
import { CutoverError, messageOf } from "../../contracts/errors.js";
import { PROBE } from "../../system/request-log.js";
import { LOOPBACK } from "./host.js";
import { addressRecords, machineRecords, socketOf, type PoolRecord, type Site } from "./records.js";

export const CONFIG_FILE = "haproxy.cfg";
/** The split is a single entry of this map, so that one command changes it. Each backend's health path is an entry too. */
export const MAP_FILE = "haproxy.map";
/** The socket can add servers, but no backends. */
export const BACKENDS = Array.from({ length: 16 }, (_, index) => `pool${index + 1}`);
export const SERVER_OPTIONS = "check inter 1s fastinter 100ms downinter 200ms rise 1 fall 3";

/** The log of requests, in memory. It holds no data about the visitors. */
export const RING = "requests";

const SBIN = ["/usr/sbin", "/usr/local/sbin", "/sbin"];
const LONGEST_SOCKET_PATH = 90;
const COMMAND_MS = 5000;
const NOBODY = "none:0:none";

export function requireHaproxy(site: Site): string {
  if (Buffer.byteLength(socketOf(site)) > LONGEST_SOCKET_PATH) {
    const hint = "Set CUTOVER_LOCAL_DIR to a folder with a shorter path, the same for every command.";
    throw new CutoverError("local-folder", `${socketOf(site)} is too long a path for HAProxy's socket.`, { hint });
  }
  const folders = [...(process.env.PATH ?? "").split(delimiter).filter((folder) => folder.startsWith("/")), ...SBIN];
  const program = folders.map((folder) => join(folder, "haproxy")).find((path) => existsSync(path));
  if (program) return program;
  throw new CutoverError("haproxy-missing", "The local balancer is HAProxy, which is neither on PATH nor in sbin.", {
    hint: "Install version 2.6 or later: `sudo apt-get install haproxy`, `sudo dnf install haproxy` or `brew install haproxy`.",
  });
}

/** The recorded split as the map has it: "backend:percent:backend". */
export function splitEntry(site: Site): string {
  const records = addressRecords(site);
  const [split, pools] = [records.read("split"), records.read("pools") ?? []];
  const backendOf = (name: string): string => pools.find((pool) => pool.name === name)?.backend ?? "none";
  return split ? `${backendOf(split.first)}:${split.percent}:${backendOf(split.second)}` : NOBODY;
}

/** Those of a pool's machines that still exist. */
export function serversOf(site: Site, pool: PoolRecord | undefined): { id: string; target: string }[] {
  return (pool?.machines ?? []).flatMap((id) => {
    const machine = machineRecords(site, id).read("machine");
    return machine ? { id, target: `${LOOPBACK}:${machine.port}` } : [];
  });
}

function backendSection(site: Site, backend: string, pool: PoolRecord | undefined): string {
  return `
backend ${backend}
  option httpchk
  http-check send meth GET uri-lf %[str(${backend}),map(${MAP_FILE})] ver HTTP/1.1 hdr host ${LOOPBACK}
  http-check expect status 200-499
${serversOf(site, pool)
  .map(({ id, target }) => `  server ${id} ${target} ${SERVER_OPTIONS}\n`)
  .join("")}`;
}

/** HAProxy is to run in the address's folder, with the socket's path in CUTOVER_SOCKET. */
export function writeFiles(site: Site): void {
  const records = addressRecords(site);
  const pools = records.read("pools") ?? [];
  const poolIn = (backend: string): PoolRecord | undefined => pools.find((pool) => pool.backend === backend);
  const paths = BACKENDS.map((backend) => `${backend} ${poolIn(backend)?.healthPath ?? "/"}\n`);
  writeFileSync(join(records.folder, MAP_FILE), `split ${splitEntry(site)}\n${paths.join("")}`);
  const config = `# Written by cutover whenever it starts HAProxy.
global
  noreuseport
  stats socket "unix@\${CUTOVER_SOCKET}" mode 600 level admin

ring ${RING}
  format iso
  size 2097152

defaults
  mode http
  balance roundrobin
  # An app may close an idle connection just as a request is sent on it.
  option http-server-close
  option abortonclose
  option forwardfor
  option redispatch 1
  timeout connect 5s
  timeout check 5s
  timeout client 1h
  timeout server 1h

frontend address
  bind ${LOOPBACK}:${site.port}
  log ring@${RING} local0
  log-format "%b %ST %Tr %Ta %ts"
  option dontlognull
  http-request set-log-level silent if { req.hdr(${PROBE.header}) -m found } || { req.fhdr(user-agent) -m str ${PROBE.agent} }
  http-request set-var(txn.split) str(split),map(${MAP_FILE})
  http-request set-var(txn.percent) var(txn.split),field(2,:),add(0)
  http-request set-var(txn.pool) var(txn.split),field(1,:)
  http-request set-var(txn.other) var(txn.split),field(3,:)
  http-request set-var(txn.dice) rand(100),sub(txn.percent)
  http-request set-var(txn.pool) var(txn.split),field(3,:) if { var(txn.dice) -m int ge 0 }
  http-request set-var(txn.other) var(txn.split),field(1,:) if { var(txn.dice) -m int ge 0 }
  http-request set-var(txn.pool) var(txn.other) if { var(txn.pool),nbsrv eq 0 } { var(txn.other),nbsrv gt 0 }
  use_backend %[var(txn.pool)]
${BACKENDS.map((backend) => backendSection(site, backend, poolIn(backend))).join("")}`;
  writeFileSync(join(records.folder, CONFIG_FILE), config);
}

/** Returns HAProxy's reply. A refusal is plain text like any other reply, so the caller must read back what it changed. */
export async function command(site: Site, line: string, signal?: AbortSignal): Promise<string> {
  const limit = AbortSignal.any([AbortSignal.timeout(COMMAND_MS), ...(signal ? [signal] : [])]);
  const socket = connect({ path: socketOf(site) });
  const cut = (): void => void socket.destroy(new Error("it took too long"));
  limit.addEventListener("abort", cut);
  try {
    socket.write(`${line}\n`);
    return (await text(socket)).trim();
  } catch (cause) {
    signal?.throwIfAborted();
    throw new CutoverError("cloud-unreachable", `HAProxy did not answer: ${messageOf(cause)}`, {
      transient: true,
      cause,
    });
  } finally {
    limit.removeEventListener("abort", cut);
  }
}

/** The entry that HAProxy is routing by. */
export async function runningSplit(site: Site, signal?: AbortSignal): Promise<string> {
  const reply = await command(site, `show map ${MAP_FILE}`, signal);
  const [, entry] = /^\S+ split (\S+)$/m.exec(reply) ?? [];
  if (entry) return entry;
  throw new CutoverError("cloud-error", "HAProxy did not say how it splits the traffic.", { transient: true });
}

/** A row of `show stat`, by HAProxy's own names. A backend's own row has the `svname` "BACKEND". */
export type Stat = Partial<Record<string, string>>;

export const isServerOf = (backend: string) => (row: Stat) => row.pxname === backend && row.svname !== "BACKEND";

export function sum(rows: Stat[], ...fields: string[]): number {
  return rows.flatMap((row) => fields.map((field) => Number(row[field] ?? 0))).reduce((a, b) => a + b, 0);
}

export async function stats(site: Site, signal: AbortSignal): Promise<Stat[]> {
  const [names = [], ...rows] = (await command(site, "show stat", signal)).split("\n").map((line) => line.split(","));
  if (rows.length === 0) throw new CutoverError("cloud-error", "HAProxy gave no statistics.", { transient: true });
  return rows.map((row) => Object.fromEntries(names.map((name, index) => [name.replace("# ", ""), row[index]])));
}
