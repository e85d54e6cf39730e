// The config after loading: checked, with defaults filled in and durations in milliseconds.
// src/config/user-config.ts has the shapes that users write.
import type { Query } from "./analysis.js";
import type { ExistingProject } from "./engine.js";
import type { Json, JsonObject } from "./json.js";
import type { Access, RegistryLogin, ServiceSpec } from "./remote.js";
import type { Outcome, ReleaseReport } from "./results.js";

/** Earlier stacks' outputs, by the stack's name in the config. */
export type Outputs = Record<string, JsonObject>;

export interface MachineContext {
  app: string;
  environment: string;
  version: string;
  /** The release's id. */
  release: string;
  outputs: Outputs;
}

export interface Connection {
  protocol: "http" | "https";
  port: number;
  /** Sent as Host and as the TLS server name, while connecting by IP. */
  host?: string | undefined;
  /** PEM text. */
  ca?: string | undefined;
}

export interface Endpoint extends Connection {
  /** For checks at a machine's own address. */
  direct: Connection;
}

export interface CheckTarget extends Connection {
  /** What to connect to: an IP, or a name to resolve. */
  ip: string;
  /** The origin by IP, such as "http://203.0.113.7". */
  url: string;
  /** The version that must answer, or null if any will do. */
  version: string | null;
  via: "machine" | "address" | "stack";
}

/** With neither `json` nor `header`, it is in the body. */
export type VersionSource =
  | "body"
  | {
      json?: string;
      header?: string;
      /** A regular expression, whose one group is the version. */
      pattern?: { source: string; flags: string } | undefined;
      /** The version's start will do. */
      short?: boolean | undefined;
    };

export interface HttpCheck {
  kind: "http";
  name: string;
  path: string;
  method: string;
  headers?: Record<string, string> | undefined;
  body?: string | undefined;
  timeoutMs: number;
  /** Unset: any 2xx. */
  status?: number[] | undefined;
  fatalStatus?: number[] | undefined;
  contains?: string | undefined;
  /** Dotted path to the expected value. */
  json?: Record<string, Json> | undefined;
  maxLatencyMs?: number | undefined;
  certValidForMs?: number | undefined;
  version?: VersionSource | undefined;
  /** Set if it cannot be run, and names the key that needs an unset secret. What held the secret is left out. */
  unset?: string | undefined;
}

/** Fails by throwing, or by returning false. */
export type CheckFunction = (target: CheckTarget & { signal: AbortSignal }) => unknown;

export interface FunctionCheck {
  kind: "function";
  name: string;
  run: CheckFunction;
  timeoutMs: number;
  /** Set if it may need an unset secret, in which case `run` throws. */
  unset?: string | undefined;
}

/** Fails unless it exits with 0. */
export interface CommandCheck {
  kind: "command";
  name: string;
  command: string[];
  /** Where it runs. */
  directory: string;
  /** Besides those of its target. */
  variables: Record<string, string>;
  timeoutMs: number;
  /** As for an HTTP check. */
  unset?: string | undefined;
}

export type Check = HttpCheck | FunctionCheck | CommandCheck;

export const HOOK_NAMES = [
  "beforeCreate",
  "afterCreate",
  "migrate",
  "beforeSwitch",
  "afterSwitch",
  "beforeDestroy",
  "onFailure",
] as const;

export type HookName = (typeof HOOK_NAMES)[number];

export type HookReason = "deploy" | "rollback" | "abort";

export interface HookContext {
  hook: HookName;
  app: string;
  environment: string;
  reason: HookReason;
  /** The same when a hook that was cut off runs again, and different otherwise. */
  key: string;
  /** The release concerned. In a switch, it is `to`. */
  release: ReleaseReport;
  /** That release's version. */
  version: string | null;
  /** The release that is giving up the address, or would. */
  from: ReleaseReport | null;
  /** The release that is taking the address, or would. */
  to: ReleaseReport | null;
  /** The floating IP. */
  address: string | null;
  url: string | null;
  outputs: Outputs;
  /** For onFailure: what went wrong. */
  error: string | null;
  signal: AbortSignal;
}

export type HookFunction = (context: HookContext & { log: (line: string) => void }) => unknown;

export interface Hook {
  run: HookFunction | string[];
  timeoutMs: number;
  /** Only `migrate` has it. Unset: after. */
  when?: "before-create" | "after-create" | undefined;
}

/** What users' own programs get. */
export interface StackContext extends MachineContext {
  environmentId: string;
  /** The floating IP. */
  address: string | null;
  /** The release's machines, for a stack that comes after them. */
  machines: { id: string; host: string | null; port?: number | undefined }[];
}

/** A Pulumi program. What it returns becomes the stack's outputs. */
export type StackProgram = (context: StackContext) => unknown;

/** Not ready while it throws or returns false. `outputs` includes the stack's own. */
export type ReadyFunction = (context: StackContext & { signal: AbortSignal }) => unknown;

export type ReadyGate = { deadlineMs: number } & (
  { run: ReadyFunction } | { url: string | ((context: StackContext) => string); checks: Check[] }
);

export interface OwnStack {
  scope: "shared" | "release";
  name: string;
  program: StackProgram | ExistingProject;
  ready?: ReadyGate | undefined;
  afterMachine: boolean;
  /** For its `up` and its destroy. */
  timeoutMs?: number | undefined;
}

export interface ReferencedStack {
  scope: "ref";
  name: string;
  ref: string;
  backend?: string | undefined;
  passphrase?: string | undefined;
}

export type StackConfig = OwnStack | ReferencedStack;

export interface Notification {
  webhook: string;
  on?: Outcome[] | undefined;
  /** Its place in the config's list, from which those that are unset have been left out. */
  position?: number;
}

export interface ServiceConfig {
  /** Absolute paths with no slash at the end, whose contents may go with a machine. Not an input. */
  scratch: string[];
  domains: string[];
  /** Calls the user's input functions and checks their results. Throws "invalid". */
  spec(context: MachineContext): Promise<ServiceSpec>;
  /** `env` as the config lists it, with the variables that have no value. */
  variables(context: MachineContext): Promise<Record<string, string | undefined>>;
  /** Not an input: a new password replaces nothing, and a rollback uses today's. */
  login(context: MachineContext): Promise<RegistryLogin | null>;
}

export type PlatformKind = "local" | "digitalocean" | "ec2" | "custom";

/** What `local()`, `digitalocean()`, `ec2()` and `custom()` return. */
export interface PlatformDefinition {
  kind: PlatformKind;
  options: unknown;
}

export type StateConfig =
  | { kind: "directory"; path: string }
  | {
      kind: "s3";
      bucket: string;
      /** Without a slash at either end; may be empty. */
      prefix: string;
      endpoint?: string | undefined;
      region?: string | undefined;
      profile?: string | undefined;
    };

export interface PulumiConfig {
  backend?: string | undefined;
  org?: string | undefined;
  secretsProvider?: string | undefined;
}

export interface Timing {
  intervalMs: number;
  passes: number;
  healthyDeadlineMs: number;
  switchDeadlineMs: number;
  maxOutageMs: number;
  maxHoldMs: number;
  watchMs: number;
  failureLimit: number;
  drainMs: number;
  keepBlueMs: number;
  leaseMs: number;
  upTimeoutMs: number;
  destroyTimeoutMs: number;
}

export interface RolloutStep {
  /** Green's share, in percent. */
  weight: number;
  /** Null for a pause. */
  forMs: number | null;
}

/** How traffic is shifted, and what judges green besides the checks. */
export interface Judging {
  /** Rising. */
  steps: RolloutStep[];
  /** From 0 to 1. false: requests judge nothing. */
  maxErrorRate?: number | false | undefined;
  analysis: Query[];
  minRequests: number;
  /** Unless it is set, a step pauses and the watch goes on. */
  whenInconclusive?: "pause" | "continue" | "fail" | undefined;
}

/** "build" is machine inputs, the platform's functions, stacks, and any secret that no key holds. */
export type SecretUse = "checks" | "hooks" | "build" | "nothing";

export interface UnsetSecret {
  /** The config's key, and the call: "environments.prod.hooks.migrate at /shop/orchestrator.config.ts:12". */
  where: string;
  neededFor: SecretUse;
}

/** One environment, with the top-level keys that apply to it. */
export interface EnvironmentConfig extends Timing, Judging {
  /** The config file's absolute path. */
  file: string;
  directory: string;
  app: string;
  environment: string;
  state: StateConfig;
  pulumi: PulumiConfig;
  platform: PlatformDefinition;
  service?: ServiceConfig | undefined;
  /** Set where there is a `service`. */
  ssh?: Access | undefined;
  endpoint: Endpoint;
  checks: Check[];
  autoPromote: boolean;
  hooks: Partial<Record<HookName, Hook>>;
  notify: Notification[];
  stacks: StackConfig[];
  unsetSecrets: UnsetSecret[];
}
