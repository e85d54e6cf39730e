// What cutover does on a machine, over SSH. Every call is safe to repeat, and ends promptly when its signal is aborted.
// One that did not get through throws a transient "ssh-unreachable", and may still take effect later.
import type { ErrorCode } from "./error-codes.js";
import type { RequestQuery, Requests } from "./analysis.js";
import type { Door } from "./doors.js";

/** Who may log in, and from where. */
export type Access = {
  user: string;
  /** IPv4 networks. Empty: anywhere. */
  from: string[];
};

/** What a release runs. It is a machine input, so a change in it makes a deploy a replacement. */
export type ServiceSpec = {
  image: string;
  port: number;
  entrypoint?: string[] | undefined;
  command?: string[] | undefined;
  env: Record<string, string>;
  migrate?: string[] | undefined;
  workers: Record<string, string[]>;
  stopTimeoutMs: number;
  /** The app's, in place of its image's. */
  stopSignal?: string | undefined;
  /** Left out unless it is off. */
  init?: false | undefined;
  proxyImage: string;
  /** The proxy's. With domains it speaks HTTPS there, and port 80 redirects. */
  publicPort: number;
  /** The first is the one that checks use. */
  domains: string[];
  acme: { email?: string | undefined; directory?: string | undefined; ca?: string | undefined };
  /** The proxy then believes a balancer about the visitor, and counts only what came through one. */
  isBehindBalancer?: true | undefined;
};

export interface RegistryLogin {
  /** The image that the config gives it for. It is sent to no other image's registry. */
  image: string;
  username: string;
  password: string;
}

/** A machine, and the keys by which it is known. */
export interface Host {
  release: string;
  machine: string;
  ip: string;
  user: string;
  /** The public key that it made for itself, once it has. */
  ownKey: string | null;
  /** The key in its user data, which any process on it can read, is still accepted. */
  isFirstContact: boolean;
}

/** Public, and built for every processor that a cloud offers. */
export const DEFAULT_PROXY_IMAGE = "caddy:2";

/** For each image as the config names it, its digest: "sha256:…". */
export type PinnedImages = Record<string, string>;

export interface PullOrder {
  spec: ServiceSpec;
  /** These are pulled by their digests. */
  images: PinnedImages;
  login: RegistryLogin | null;
  onProgress: (line: string) => void;
}

export interface Launch {
  spec: ServiceSpec;
  images: PinnedImages;
  version: string;
  /** Names the certificate authority, whose certificates are kept apart from any other's. */
  issuer: string;
}

export interface Condition {
  /** cloud-init has finished, or Docker runs and there is no boot script to wait for. */
  isBooted: boolean;
  /** What a machine that is not ready yet is doing. The machine may have worded it. */
  doing: string | null;
  /** Why it will never serve. `message` continues "1.4.2 failed: ". */
  fault: { code: ErrorCode; message: string; hint: string; lastLines: string } | null;
  /** What is wrong with the workers, supposing that they are meant to run. `message` continues "1.4.2 has the address, but ". */
  ailment: { message: string; lastLines: string } | null;
}

/** What would be lost with a machine. Paths are as the containers see them. */
export interface Holdings {
  /** What the image of the app's container declares. */
  volumes: string[];
  /** Database files that the app or a worker has made or changed, in a volume or not. */
  databases: string[];
  /** How many commands of `cutover exec` still run. */
  commands: number;
}

/** A container that was stopped before it had finished. */
export interface CutShort {
  role: "app" | "worker" | "migration";
  /** A worker's name in the config, or the role. */
  name: string;
  /** It outlasted `stopTimeout`. False only for a migration, which SIGTERM ended. */
  wasKilled: boolean;
}

export interface Migration {
  /** Null while it runs, and where none has begun. */
  exitCode: number | null;
  isRunning: boolean;
  /** The machine or Docker went down while it ran, so its exit code says nothing. */
  wasCutShort: boolean;
  lastLines: string;
}

/** Until a release has its certificate, checks reach it under this name, which its own authority vouches for. */
export const PREVIEW_HOST = "preview.cutover.invalid";

export interface Terminal {
  signal: AbortSignal;
  /** Gets masked text. */
  onOutput: (text: string, stream: "stdout" | "stderr") => void;
  /** Pass on this process's standard input, and its terminal if it has one. */
  attach?: boolean | undefined;
  /** Gets standard output in place of `onOutput`, as it is and not masked. */
  onBytes?: ((bytes: Uint8Array) => void) | undefined;
}

export interface WindDownOrder {
  ports: number[];
  /** The longest that it waits for the connections which are open at its start. */
  noticeMs: number;
  /** Is first called when the machine has answered. `open` are the connections that are being waited for. */
  onProgress: (open: number | null) => void;
}

export interface HoldOrder extends Pick<WindDownOrder, "ports" | "noticeMs"> {
  /** Higher than that of any earlier hold. */
  id: number;
  /** It ends this long after the call began, however late the call lands. */
  ms: number;
  /** For how long requests may still run. */
  boundMs: number;
  /** Is first called when new connections have begun to wait. */
  onProgress: WindDownOrder["onProgress"];
}

/** The calls that change a machine. Each needs a `claim` first. */
export interface Changes {
  /** Installs Docker where it is missing, and pulls the images. */
  install(host: Host, order: PullOrder, signal: AbortSignal): Promise<PinnedImages>;
  /** Starts the migration unless this machine has, and does not wait for it. */
  beginMigration(host: Host, launch: Launch, signal: AbortSignal): Promise<void>;
  /** Starts the app, and the proxy with the stored certificates. `covered` are the domains that those are for. */
  start(host: Host, launch: Launch, signal: AbortSignal): Promise<{ covered: string[]; previewCa: string | null }>;
  /**
   * Gives the proxy the stored certificates, has it get one for each domain that lacks one, and does not wait for it.
   * `isDue`: it is to try now, even if it was waiting to try again.
   */
  requestCertificates(host: Host, issuer: string, isDue: boolean, signal: AbortSignal): Promise<void>;
  /** A reboot leaves them as they were set. Returns those that this stop, or an earlier try of it, had to kill. */
  setWorkers(host: Host, areRunning: boolean, signal: AbortSignal): Promise<CutShort[]>;
  /** Stops every container but the proxy, each within its `stopTimeout`. Returns what this stop, or an earlier try of it, cut short. */
  shutDown(host: Host, signal: AbortSignal): Promise<CutShort[]>;
}

export interface Remote extends Changes {
  /** Throws "ssh-missing" unless this runner has OpenSSH's client. */
  preflight(signal: AbortSignal): Promise<void>;
  /** The user's own user data, with what lets cutover in and closes those doors. */
  userData(
    release: string,
    access: Access & { closed?: Door[] },
    own: string | undefined,
    signal: AbortSignal,
  ): Promise<string>;
  /** A place on this runner that leads to the machine's own port. It resolves only once the machine has answered anew. */
  tunnel(host: Host, port: number, signal: AbortSignal): Promise<{ host: string; port: number }>;
  /** Has the machine make a host key, unless it has, and returns its public half. */
  makeHostKey(host: Host, signal: AbortSignal): Promise<string>;
  /** Also claims the machine. */
  useHostKey(host: Host, signal: AbortSignal): Promise<void>;
  /** From now on the machine refuses any change that another process sent, or that a later one of ours has overtaken. */
  claim(host: Host, signal: AbortSignal): Promise<void>;

  /** Turns keep-alive off for a while, where the proxy is ours. Throws "no-hold" for a machine that cannot hold. */
  windDown(host: Host, order: WindDownOrder, signal: AbortSignal): Promise<void>;
  /** After `windDown`. Makes new connections wait and empties the machine of others. Returns how many it had to end. */
  hold(host: Host, order: HoldOrder, signal: AbortSignal): Promise<number>;
  /** Ends that hold and any earlier one, also if it has yet to land. */
  lift(host: Host, id: number, signal: AbortSignal): Promise<void>;

  inspect(host: Host, signal: AbortSignal): Promise<Condition>;
  /** It only reads. */
  holdings(host: Host, signal: AbortSignal): Promise<Holdings>;
  /** The volumes that the pulled image declares, as absolute paths with no slash at the end. */
  volumesOf(host: Host, launch: Launch, signal: AbortSignal): Promise<string[]>;
  /** What the image's name stands for in its registry now. Null where the registry does not say within a few seconds. */
  digestOf(
    host: Host,
    wanted: { image: string; login: RegistryLogin | null },
    signal: AbortSignal,
  ): Promise<string | null>;
  /** The real requests that the proxy has seen. */
  count(host: Host, query: RequestQuery, signal: AbortSignal): Promise<Requests>;
  /** Waits a few seconds for one that is running. */
  migration(host: Host, signal: AbortSignal): Promise<Migration>;
  /** Seals the machine's certificates in the store, where they are newer. Returns the domains that it has valid ones for. */
  saveCertificates(host: Host, issuer: string, signal: AbortSignal): Promise<string[]>;
  /** The proxy's last complaints. */
  proxyErrors(host: Host, signal: AbortSignal): Promise<string>;
  /** The addresses that DNS gives for a name, as this runner sees it. Empty if it gives none. */
  resolve(domain: string): Promise<string[]>;

  logs(host: Host, options: { lines: number; follow: boolean }, terminal: Terminal): Promise<void>;
  /** Runs a command in a container of its own, with the app's image and variables. Returns its exit code. */
  exec(host: Host, command: string[], terminal: Terminal): Promise<number>;
  shell(host: Host, terminal: Terminal): Promise<number>;
  /** Ends the helper that holds the client key. */
  close(): Promise<void>;
}
