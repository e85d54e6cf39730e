// A platform is a Compute, where machines run, and a Router, which gives them the traffic. In both, reads retry passing
// faults themselves, for a bounded time, and then throw a CutoverError. Every call ends promptly when its signal is aborted.
// docs/platforms.md says which promises weaken without the optional methods.
import type { RequestQuery, Requests } from "./analysis.js";
import type { Connection, Endpoint, EnvironmentConfig, MachineContext } from "./config.js";
import type { Door } from "./doors.js";
import type { Engine, ProgramCall } from "./engine.js";
import type { JsonObject } from "./json.js";

/** The floating IP, or the balancer. An address program returns it as its output `address`. */
export interface Address {
  host: string;
  /** Overrides the endpoint's port. */
  port?: number | undefined;
  /** The platform's own handle, such as an allocation id. */
  id?: string | undefined;
}

/** A release program returns a list of these as its output `machines`. A floating IP goes to the first. */
export interface Machine {
  id: string;
  /** Its own address when it was created. `locate` has the present one. */
  host: string | null;
  /** Overrides the endpoint's port. */
  port?: number | undefined;
}

export type MachineStatus =
  /** `host` is null while it has no address of its own. */
  | { state: "running"; host: string | null; port?: number | undefined }
  | { state: "starting" }
  /** It exists but will not serve, such as a process that exited. `reason` is a phrase: "exited with code 1". */
  | { state: "stopped"; reason: string }
  | { state: "gone" };

/** A machine whose tags name this app and environment. */
export interface TaggedMachine {
  id: string;
  environmentId: string;
  release: string;
}

export type MoveAnswer =
  /** Carried out, although a read of the holder may still lag. */
  | { outcome: "done" }
  /** This call is over and will have no later effect. `retryAfterMs` is null where trying again is useless. */
  | { outcome: "refused"; reason: string; retryAfterMs: number | null }
  /** The reply was lost, or the cloud is still at it: it may land later. */
  | { outcome: "unknown"; reason: string };

export interface AddressRequest {
  environmentId: string;
  /** The machine that has the address, for platforms whose address program does the routing. */
  target: Machine | null;
  /** The target's release, and all of its machines. */
  pool?: Pick<Pool, "release" | "machines"> | undefined;
}

export interface ReleaseRequest {
  environmentId: string;
  context: MachineContext;
  /** From `machineInputs`. */
  inputs: JsonObject;
  /** The doors that the release has closed, of those that `doors` gave. */
  closed?: Door[] | undefined;
  /** Whether the release has SSH. A rebuilt one may differ from today's config, which is the default. */
  hasSsh?: boolean | undefined;
  /** It is missing in a plan that is made before the address exists. */
  address?: Address | undefined;
}

export interface Compute {
  /** Whether `machineInputs` tells all about a release. If not, a preview decides whether one is unchanged. */
  readonly inputsAreComplete: boolean;
  /** A machine keeps the address that it was created with, so it can be checked there while `locate` fails. */
  readonly keepsOwnAddress?: boolean | undefined;
  /** How many machines today's config gives a release, for a plan. Default: 1. */
  readonly count?: number | undefined;

  /** Credentials and names. Creates nothing. */
  preflight?: (signal: AbortSignal) => Promise<void>;
  /** Calls the user's input functions and checks their results, without any network. Throws "invalid". */
  machineInputs: (context: MachineContext) => Promise<JsonObject>;
  /** An earlier release's inputs, with SSH open to where today's config has it open. */
  withTodaysSsh?: (inputs: JsonObject) => JsonObject;
  /** Whether cutover's keys can be added to inputs that were made without them. */
  hasRoomForSsh?: (inputs: JsonObject) => boolean;
  /** The doors that can be closed on machines with these inputs. Without a release, it answers for today's config. */
  doors?: (release?: { inputs: JsonObject; hasSsh: boolean; addsNoFirewall?: boolean }) => Door[];
  /** For the door "groups": the inputs, less the open ports for which the user's own groups have a rule. */
  deferToOwnGroups?: (inputs: JsonObject, signal: AbortSignal) => Promise<{ inputs: JsonObject; left: number[] }>;
  /** Throws "invalid" if the checks could not reach a machine whose port is closed. Going back never calls this. */
  assertCheckable?: () => void;
  /** Today's config lets runners reach a machine's own port behind the balancer. */
  readonly admitsRunners?: boolean | undefined;
  /** The config's `env`, including the variables that have no value. Only for platforms whose inputs have an `env`. */
  variables?: (context: MachineContext) => Promise<Record<string, string | undefined>>;
  /** Warnings about inputs that are allowed, and are likely to be a mistake. */
  doubts?: (inputs: JsonObject) => string[];
  /** With `ssh`, the input `userData` is what the machine is to boot with, and has what lets cutover in. */
  releaseProgram: (request: ReleaseRequest) => ProgramCall;
  /** Throws unless the machines that a release program gave are fit to be journalled as its release's. */
  verifyMachines?: (call: ProgramCall, machines: Machine[], signal: AbortSignal) => Promise<void>;

  /**
   * Asks about all the machines at once, also ones that are not ours. Each has an answer of its own, so that a lookup which
   * fails or hangs for one hides nothing about the others. Never gives the floating IP as a machine's own address.
   */
  locate?: (machineIds: string[], address: Address | null, signal: AbortSignal) => Promise<MachineStatus>[];
  /** The machine's last lines of output. */
  logs?: (machineId: string) => Promise<string>;
  /** Every machine, not yet gone, that is tagged with this app and environment, under any environment id. */
  findMachines?: (signal: AbortSignal) => Promise<TaggedMachine[]>;
  /** Reads the machine's tags again, refuses unless they match, deletes it and sees it go. Succeeds if it is gone. */
  removeMachine?: (machine: TaggedMachine, signal: AbortSignal) => Promise<void>;
  /** Call once a release's stack and machines are gone. Deletes what they held on to, such as a security group. */
  removeRemains?: (release: Omit<TaggedMachine, "id">, signal: AbortSignal) => Promise<void>;
}

export interface RouterAbilities {
  /** "none": one machine has all the traffic. "machines": each attached one has an equal share. "percent": any shares. */
  weights: "none" | "machines" | "percent";
  /** It can say when a machine that has lost its share has no request left. */
  drain: boolean;
  /** It counts each release's requests and failures. */
  counters: boolean;
}

/** A release's machines, as a router groups them. */
export interface Pool {
  release: string;
  /** At most 32 letters, digits and dashes, and no other environment's. For an adopted pool, what `read` called it. */
  name: string;
  machines: Machine[];
}

/** A release, and the share of the traffic that it is to have. */
export interface RouteTarget extends Pool {
  percent: number;
  /** A router without weights gives everything to the first. One that weighs by machine gets only those that are to serve. */
  machines: [Machine, ...Machine[]];
}

export interface RouteRequest {
  environmentId: string;
  address: Address;
  addressStack: string;
  /** The largest share first. A router without weights gets exactly one. */
  targets: [RouteTarget, ...RouteTarget[]];
  /** For a router that weighs by machine, and must not take one out before those that replace it serve. */
  handover?: {
    isWayBack: boolean;
    /** One round through the address: whether the release that gains has answered, as far as the checks can tell. */
    isAnswering: (signal: AbortSignal) => Promise<boolean>;
  };
}

/** Shares in percent, by machine's id, or by pool's name where `weights` is "percent". Empty if the address is unassigned. */
export type MachineShares = Record<string, number>;

export interface PoolRequest {
  environmentId: string;
  address: Address;
  pool: Pool;
}

export interface AttachRequest extends PoolRequest {
  direct: Connection;
  /** A path that the release answers below 500 while it is well. */
  healthPath: string | null;
}

export interface CountRequest extends RequestQuery {
  address: Address;
  pool: Pool;
}

export interface Router {
  readonly can: RouterAbilities;
  /** `route` is an `up`, which can fail half-way. So going back sends one even if the traffic seems unchanged. */
  readonly routesByUp?: boolean | undefined;
  /** How long `read` may lag behind a move. */
  readonly readLagMs: number;
  /** How long after its sender died a move may still land. `switchDeadline` caps it. */
  readonly lateMoveMs: number;

  /** Credentials, region, names. Creates nothing, and returns warnings. `address` is null until there is one. */
  preflight: (address: Address | null, signal: AbortSignal) => Promise<string[]>;
  /** The address stack is updated only when the call for a null target differs from the one that made the stack. */
  addressProgram: (request: AddressRequest) => ProgramCall;

  /** Sends one move and never repeats it: the caller reads the traffic back, and decides. It throws only when aborted. */
  route: (request: RouteRequest, signal: AbortSignal) => Promise<MoveAnswer>;
  read?: (address: Address, signal: AbortSignal) => Promise<MachineShares>;

  /**
   * Makes the pool known, with no share, and sees the balancer find each of its machines healthy. Like `detach`, it does what
   * can be done now and says what it is waiting for, and the caller repeats it until that is null.
   */
  attach?: (request: AttachRequest, signal: AbortSignal) => Promise<string | null>;
  /** Removes a pool that has no share, once it has no request left. With `isFinal`, at once and whatever it has. */
  detach?: (request: PoolRequest & { isFinal: boolean }, signal: AbortSignal) => Promise<string | null>;
  /** `attach` and `detach` write all the weights again, so one of them that lands late can undo a move. */
  readonly rewritesWeights?: boolean | undefined;

  /** The pool's real requests. */
  count?: (request: CountRequest, signal: AbortSignal) => Promise<Requests>;
  /** How long a request may take to show in `count`. */
  readonly countLagMs?: number | undefined;

  /**
   * Whether a destroy of the address stack failed only because the cloud had not finished with the address yet. It gets
   * text, because Pulumi passes on a provider's error in no other form.
   */
  wasBusy?: (failure: string) => boolean;
  /** An address that exists without our stack: the configured one, else the one that a machine from `findMachines` has. */
  findAddress?: (signal: AbortSignal) => Promise<Address | null>;
  /** Unassigned addresses that a cut-off address program could have made. `ours` only where tags prove it. */
  idleAddresses?: (environmentId: string, signal: AbortSignal) => Promise<(Address & { ours: boolean })[]>;
  /** Releases an address that `idleAddresses` called ours. */
  removeAddress?: (address: Address, environmentId: string, signal: AbortSignal) => Promise<void>;
}

export interface PlatformParts {
  /** What must never change under a live environment: the kind, the region, the configured address. */
  readonly identity: Record<string, string>;
  readonly compute: Compute;
  readonly router: Router;
}

/** What a platform is opened with. Opening is cheap: no network, and no import of a cloud's SDK. */
export interface PlatformContext extends Pick<EnvironmentConfig, "ssh" | "service" | "maxErrorRate"> {
  app: string;
  environment: string;
  /** The config file's folder. */
  directory: string;
  endpoint: Endpoint;
  /** For platforms that switch by `up`. */
  engine: Engine;
  upTimeoutMs: number;
}
