// The shapes that users write. docs/config.md describes every key.
import type { AnalysisContext, AnalysisFunction } from "../contracts/analysis.js";
import type {
  CheckFunction,
  HookFunction,
  HookName,
  PlatformDefinition,
  PulumiConfig,
  ReadyFunction,
  StackContext,
  StackProgram,
} from "../contracts/config.js";
import type { Outcome } from "../contracts/results.js";
import type { Json } from "../contracts/json.js";
import type { ProjectOptions } from "./project.js";
import type { ServiceOptions, SshOptions } from "./service.js";

/** With a unit: "500ms", "30s", "1.5m", "2 hours". */
export type Duration = string;

export interface VersionReading {
  /** A regular expression, whose one group is the version. */
  pattern?: RegExp | string;
  /** The reply may have only the version's first 7 characters or more, as of a commit's id. */
  short?: boolean;
}

export interface HttpCheckOptions {
  name?: string;
  /** Default: "/". */
  path?: string;
  /** Default: "GET". */
  method?: string;
  headers?: Record<string, string>;
  body?: string;
  /** Default: "5s". */
  timeout?: Duration;
  /** Default: any 2xx. Redirects are not followed. */
  status?: number | number[];
  /** A reply with this status rejects green at once. */
  fatalStatus?: number | number[];
  contains?: string;
  /** Dotted path to the expected value. */
  json?: Record<string, Json | undefined>;
  maxLatency?: Duration;
  certValidFor?: Duration;
  /** Where the reply names the version: `{ json: "a.b" }`, `{ header: "x-version" }`, `{ pattern }` or "body". */
  version?: "body" | (VersionReading & { json: string }) | (VersionReading & { header: string }) | VersionReading;
}

export type CheckOptions =
  | HttpCheckOptions
  | CheckFunction
  | { run: CheckFunction; name?: string; timeout?: Duration }
  /** A list of words, run without a shell. It gets the target as CUTOVER_* variables, and must exit with 0. */
  | { command: string[]; name?: string; timeout?: Duration };

export interface ConnectionOptions {
  /** Default: "http". */
  protocol?: "http" | "https";
  /** Default: 80, or 443 for HTTPS. */
  port?: number;
  /** Sent as Host and as the TLS server name, while connecting by IP. */
  host?: string;
  /** A certificate authority to trust: PEM text, or the path of a file. */
  ca?: string;
}

export interface EndpointOptions extends ConnectionOptions {
  /** Overrides for checks at a machine's own address, where a certificate may not exist yet. */
  direct?: ConnectionOptions;
}

/** A command is a list of words, and runs without a shell. */
export type HookOptions = HookFunction | string[] | { run: HookFunction | string[]; timeout?: Duration };

/** "before-create" is for an app that does not start while a migration is pending. Default: "after-create". */
export type MigrateOptions =
  HookOptions | { run: HookFunction | string[]; timeout?: Duration; when?: "before-create" | "after-create" };

export type ReadyOptions =
  | ReadyFunction
  | { run: ReadyFunction; deadline?: Duration }
  | { url: string | ((context: StackContext) => string); checks?: CheckOptions[]; deadline?: Duration };

export interface OwnStackOptions {
  name: string;
  /** A shared stack outlives releases. A release stack is made and destroyed with each one. */
  scope: "shared" | "release";
  program: StackProgram | ProjectOptions<StackContext>;
  /** Must pass before the next stack starts. */
  ready?: ReadyOptions;
  afterMachine?: boolean;
  /** For its `up` and its destroy. Default: the environment's `timeouts`. */
  timeout?: Duration;
}

export interface ReferencedStackOptions {
  name: string;
  /** "org/project/stack" */
  ref: string;
  /** Default: `pulumi.backend`, else the backend that Pulumi is logged in to. */
  backend?: string;
  /** Default: PULUMI_CONFIG_PASSPHRASE. */
  passphrase?: string;
}

export interface NotificationOptions {
  /** If it is undefined or empty, the notification is left out, with a warning. */
  webhook: string | undefined;
  on?: Outcome[] | undefined;
}

/** `weight` is green's share of the traffic, in percent. A pause ends the command, until `promote` or `abort`. */
export type StepOptions = { weight: number; for: Duration } | { weight: number; pause: true };

export interface PrometheusOptions {
  name: string;
  /** The server's URL. */
  prometheus: string;
  /** An instant query. Every series that it gives must be within the bounds. */
  query: string | ((context: AnalysisContext) => string);
  min?: number;
  max?: number;
  headers?: Record<string, string>;
}

export type AnalysisOptions = PrometheusOptions | AnalysisFunction | { run: AnalysisFunction; name?: string };

export interface EnvironmentOptions {
  platform: PlatformDefinition;
  /** A container image that cutover runs on each machine, behind a proxy. */
  service?: ServiceOptions;
  /** Lets cutover in, to see why a boot failed and for `logs` and `ssh`. Default: on with `service`. */
  ssh?: boolean | SshOptions;
  endpoint?: EndpointOptions;
  /** One round runs them all, each on a new connection. */
  checks: CheckOptions[];
  /** Between rounds. Default: "2s". */
  interval?: Duration;
  /** Unbroken passing rounds needed, before the switch and again after it. Default: 5. */
  passes?: number;
  /** For green to boot and pass. Default: "10m". */
  healthyDeadline?: Duration;
  /** For the address to stop answering as blue. Default: "5m". */
  switchDeadline?: Duration;
  /** How long the address may fail after the switch before going back. Default: "30s". */
  maxOutage?: Duration;
  /** The longest that new connections wait during a switch. It needs SSH. Default: "10s" with `service`, else "0s", which is off. */
  maxHold?: Duration;
  /** Rounds through the address before green is proven. Default: "1m". */
  watch?: Duration;
  /** Failed rounds tolerated in a watch or a canary. Default: 2. */
  failureLimit?: number;
  /** Least time between a machine's losing the address and its destruction. Default: "30s", or "2m" behind an ALB. */
  drain?: Duration;
  /** Rising shares for green, before it gets all the traffic. They need a balancer. */
  steps?: StepOptions[];
  /** Such as "2%": the share of green's real requests that may fail, in steps and in the watch. false: requests judge nothing. */
  maxErrorRate?: string | false;
  /** What else judges green, in steps and in the watch. */
  analysis?: AnalysisOptions[];
  /** Green's real requests that a step needs for a verdict. Default: 300. */
  minRequests?: number;
  /** Default: "pause" in a step, and "continue" in the watch. */
  whenInconclusive?: "pause" | "continue" | "fail";
  /** How long blue stays on standby. Default: "0s". */
  keepBlue?: Duration;
  /** Keeps a machine ready for the next release at all times, and replaces it after `maxAge` ("24h"). Default: false. */
  spare?: boolean | { maxAge?: Duration };
  /** false stages every deploy. */
  autoPromote?: boolean;
  /** Some check must carry `version`, unless this is false or there is a `service`. */
  versionProof?: boolean;
  /** Silence after which the lock's owner counts as dead. Default: "30s". */
  lease?: Duration;
  /** For each Pulumi operation. Defaults: "30m" and "10m". */
  timeouts?: { up?: Duration; destroy?: Duration };
  hooks?: Partial<Record<Exclude<HookName, "migrate">, HookOptions>> & { migrate?: MigrateOptions };
  notify?: NotificationOptions[];
  /** In order of creation. */
  stacks?: (OwnStackOptions | ReferencedStackOptions)[];
}

export interface Config {
  app: string;
  /** "s3://bucket/prefix" or a directory. Default: ".cutover" beside the config file. */
  state?:
    | string
    | { url: string | undefined; endpoint?: string | undefined; region?: string | undefined; profile?: string }
    | undefined;
  pulumi?: PulumiConfig;
  /** Keys for every environment. An environment's own replaces one whole. */
  defaults?: Partial<EnvironmentOptions>;
  environments: Record<string, EnvironmentOptions>;
}

/** A config whose `defaults` may have the keys that an environment needs. */
export interface ConfigWithDefaults extends Omit<Config, "environments"> {
  defaults: Partial<EnvironmentOptions>;
  environments: Record<string, Partial<EnvironmentOptions>>;
}

/** Gives an editor the types. The config is checked when it is loaded. */
export function defineConfig(config: ConfigWithDefaults): ConfigWithDefaults;
export function defineConfig(config: Config): Config;
export function defineConfig(config: Config | ConfigWithDefaults): Config | ConfigWithDefaults {
  return config;
}
