// The state of an environment, which is what its journal's entries add up to. It is stored in checkpoints, so a change
// here, even of a field's name, is a change of the stored format.
import type { StepAnalysis } from "../../contracts/analysis.js";
import type { Connection, HookName, HookReason, HttpCheck } from "../../contracts/config.js";
import type { Door } from "../../contracts/doors.js";
import type { JsonObject } from "../../contracts/json.js";
import type { StopRequest } from "../../contracts/lock.js";
import type { Address, Machine } from "../../contracts/platform.js";
import type { ServiceSpec } from "../../contracts/remote.js";
import type { Actor, ErrorReport, FailedOutcome, Leftover, Outcome } from "../../contracts/results.js";
import type { Evidence } from "../health/requests/evidence.js";
import type { Split } from "./split.js";
import type { VolumeRecord, VolumeUse } from "./volume-records.js";

/** The name, among a release's stacks, of the one that holds its machines. */
export const MACHINE = "machine";

export interface StackRecord {
  /** MACHINE, or the stack's name in the config. */
  name: string;
  /** The stack's name in Pulumi. */
  stack: string;
  /** The names of the stacks that the config listed before this one. It may depend on them, so they must outlive it. */
  above: string[];
  status: "creating" | "created" | "ready";
  /** Null if the outputs contain secrets or are large. They are then read from the engine when needed. */
  outputs: JsonObject | null;
  timeoutMs: number | null;
}

export interface ProvenCheck {
  /** Identifies the check, so that it can be found again in a later config. */
  key: string;
  /** Left out if the name may contain a secret. */
  name?: string;
  /** Null if the check is a function, or may itself contain a secret. It never includes headers or a body. */
  spec: HttpCheck | null;
  /** The check has headers or a body. Those are not in `spec`, but are stored sealed. */
  borrows: boolean;
}

/** The checks that a release passed. Going back to it uses the same checks, even if the config has changed since. */
export interface Proof {
  checks: ProvenCheck[];
  endpoint: Omit<Connection, "ca">;
  direct: Omit<Connection, "ca">;
  /** The endpoint had a `ca`, which is kept sealed. */
  hasAuthority?: boolean;
}

export interface SshRecord {
  user: string;
  /**
   * By machine id, the host key that the machine generated for itself. Until that key is in use, the one from the
   * machine's user data is accepted too.
   */
  hostKeys: Record<string, { key: string; isInUse: boolean }>;
}

export interface ServiceRecord {
  /** "migrating" is recorded before the migration starts, so it means that the migration may be running. */
  stage: "created" | "installed" | "migrating" | "migrated" | "started";
  hasMigration: boolean;
  stopTimeoutMs: number;
  /** The images' digests. They are filed under the config's key, because an image's name may contain a secret. */
  digests: { image?: string; proxyImage?: string };
  domains: string[];
  /** The domains for which the release's proxy has a certificate. */
  covered: string[];
  /** A hash of the certificate authority's URL. */
  issuer: string;
  /** The root certificate of the proxy's own authority, with which the release is checked until it has a real one. */
  previewCa: string | null;
  /** "unsure" is recorded before the workers are started or stopped, so they may be in either state. */
  workers: "none" | "stopped" | "unsure" | "running";
  /** Why the last try to start or stop the workers failed. */
  obstacle: string | null;
  /**
   * The volumes and database files outside `scratch` that the last look inside the machines found. Unset until there
   * has been a look.
   */
  data?: string[];
  /** That look came after the release was condemned, and found no reason to keep it. */
  isCleared?: boolean;
  /** What the config asked of the volume when the release was built. */
  volume?: ServiceSpec["volume"];
}

/**
 * A hold makes new connections to a release's first machine wait while the address moves. It ends by itself, at most
 * `ms` after it was recorded.
 */
export interface Hold {
  /** The sequence number of the record that announced the hold. */
  id: number;
  at: string;
  ms: number;
}

/** A spare is a release that has no version yet. It keeps this record after a run has taken it. */
export interface SpareRecord {
  preparedAt: string;
  /** The keyed hash of the program that made its machines. It fits a release whose own would have the same. */
  shape: string | null;
  /** Its machines have booted, and have Docker. */
  isStocked: boolean;
}

export type Role = "spare" | "green" | "staged" | "live" | "standby" | "kept" | "condemned";

export interface Release {
  id: string;
  version: string | null;
  role: Role;
  since: string;
  /** cutover did not build this release. It has no stacks, and is forgotten instead of destroyed. */
  adopted: boolean;
  /** The release has passed its checks through the address for the whole watch. */
  proven: boolean;
  irreversible: boolean;
  /** The keyed hash of the release's machine inputs. */
  fingerprint: string | null;
  /**
   * A hash of the same inputs without secrets, the release's id and stacks' outputs, so that two releases can be
   * compared.
   */
  blueprint?: string;
  /** A rollback rebuilt this release from the inputs of an earlier one, and not from today's config. */
  hasOwnInputs?: boolean;
  /** `ssh` and `service` are set if the config had those keys when the release was built. */
  ssh?: SshRecord;
  service?: ServiceRecord;
  /** The doors that were closed when the release was built. Missing if an older cutover built it, which closed none. */
  closedDoors?: Door[] | undefined;
  hold?: Hold | undefined;
  spare?: SpareRecord;
  volume?: VolumeUse;
  /** The `--order` that the release was staged with. */
  order?: number;
  /** The release was staged by a restart of this one, whose image it runs. */
  restarts?: string;
  proof: Proof | null;
  /** In order of creation. */
  stacks: StackRecord[];
  machines: Machine[];
  finishedHooks: HookName[];
  expiresAt: string | null;
  lostAddressAt: string | null;
  /** Why the release is kept, or why it could not be destroyed. */
  note: string | null;
  /**
   * Set if the release is kept on purpose: one of its machines was adopted, it holds data, or the green that replaced
   * it is not proven yet.
   */
  keptFor?: "adopted-machine" | "data" | "unproven-successor" | undefined;
}

/** A release that has been live, and can be rebuilt. */
export type PastRelease = Pick<Release, "id" | "version" | "fingerprint" | "blueprint" | "proof" | "irreversible"> & {
  /** The release was rolled back from, or was never proven, so a rollback goes to it only if the user names it. */
  avoid: boolean;
  digests?: ServiceRecord["digests"];
  /**
   * An `--irreversible` release that began its migration while this one was live. Releases older than this one may not
   * be able to run on the new schema.
   */
  barrier?: Pick<Release, "id" | "version">;
};

export interface RunOptions {
  /** If false, the run stops once green is staged. */
  promote: boolean;
  replace: boolean;
  keepFailed: boolean;
  irreversible: boolean;
  allowDelete: boolean;
  /** The run is a rollback by `canary --rollback`, which never rebuilds a release. */
  automatic: boolean;
  /** `rollback --current-config`. */
  currentConfig?: boolean;
  /** `--full`: green gets all the traffic at once, with no smaller shares and no pause. */
  full?: boolean;
  /** `--order`. */
  order?: number;
  /** The run is `cutover restart`, which is a deploy of this release's own image with no migration. */
  restarts?: string;
}

export interface Failure extends ErrorReport {
  /** The run's outcome if traffic never moved. */
  outcome: FailedOutcome;
}

export interface StepTiming {
  name: string;
  durationMs: number;
}

export interface RunIntent {
  id: string;
  command: "deploy" | "promote" | "rollback" | "destroy";
  version: string | null;
  options: RunOptions;
  by: Actor;
  /**
   * The release that is to get the address. A promote starts with the staged release, and a rollback may start with the
   * standby. Otherwise it is null until the run has chosen one.
   */
  green: string | null;
  /** For a rollback: the release to go back to. */
  target: PastRelease | null;
}

/**
 * How far a run has got in moving the traffic to green. "prepared": the `beforeSwitch` hook has finished, so blue has
 * begun to hand over. "sent": a move to green was sent. "seen": green was seen with traffic.
 */
export type Reach = "none" | "prepared" | "sent" | "seen";

/** A run that is left open on purpose, with no process at work on it, until `promote` or `abort`. */
export interface Pause {
  /**
   * The weight, in the config's `steps`, of the share at which the run paused. It is 100 for a pause after the watch.
   */
  weight: number;
  split: Split;
  outcome: "staged" | "inconclusive";
}

/** How far a run has got through the shares in the config's `steps`. */
export interface Ramp {
  /** The weight of the last share that green has passed. 100 means that a person has accepted an inconclusive watch. */
  passed: number;
  pause?: Pause | undefined;
  /** `cutover promote` has continued the run. */
  wasPromoted?: boolean;
  evidence?: Evidence | undefined;
  analysis: StepAnalysis[];
}

/**
 * "forward": the run is bringing the traffic to green, or is paused on the way. "back": the run has a `failure`, and is
 * being unwound. "clean-up": the run has its final `outcome`.
 */
export type Phase = "forward" | "back" | "clean-up";

export interface Run extends RunIntent {
  phase: Phase;
  startedAt: string;
  /** "<release>/<name>" for each shared stack that was brought up and passed its gate on that release's behalf. */
  sharedReady: string[];
  migrated: boolean;
  reach: Reach;
  ramp?: Ramp;
  /**
   * The split to go back to if green fails. It is recorded in advance, so that it can be sent while the store is down.
   */
  wayBack?: Split;
  /** An earlier owner of the lease may have sent `wayBack` without recording it. */
  mayHaveGoneBack?: boolean;
  /** The run was stopped after the process that ran it had already ended. */
  wasAbandoned?: boolean;
  /** Sentences for the report about work that was cut short, such as a worker that had to be killed. */
  cutShort?: string[];
  /** The id of the snapshot from before green got the volume. Null if the run went on without one. */
  snapshot?: string | null;
  /** The id of the newest snapshot from before the handover, or null. It lacks writes, so it cannot be the run's own. */
  olderSnapshot?: string | null;
  /** The URLs that redirected in a loop before green had any traffic. */
  earlierLoops?: string[];
  failure: Failure | null;
  /** The request with which another command stopped the run. */
  stop: StopRequest | null;
  outcome: Outcome | null;
  /** How long each step of the loop took. These are not the config's `steps`. */
  steps: StepTiming[];
}

/** A switch brings the traffic to a release, at once or share by share. It calls each switch hook once. */
export interface Switch {
  id: number;
  from: string | null;
  purpose: "forward" | "back" | "repair";
  reason: HookReason;
  finishedHooks: HookName[];
}

/**
 * The moves to one split that were sent and not seen to land. While they may still land, no release in that split is
 * destroyed.
 */
export interface Send {
  split: Split;
  /**
   * How many such moves there are. Null if some may not have been recorded: then the send stays open until it expires.
   */
  count: number | null;
  /** When the last of the moves was sent. */
  at: string;
}

/** Where the traffic is, and where it should be. When `seen` differs from `wanted`, the decision sends a move. */
export interface Traffic {
  /** The split that the open switch aims for. With no open switch, all the traffic is wanted on the live release. */
  wanted: Split;
  /** How often the open switch has sent `wanted`. */
  tries: number;
  seen: Split;
  sends: Send[];
  /**
   * A move may have landed unseen since the last one that was seen to land. This matters when the router cannot be
   * read.
   */
  inDoubt: boolean;
  /** How often `seen` has changed. A check from before a change says nothing about the time after it. */
  epoch: number;
  /**
   * How long the last move took, for planning the hold around the next. It is only measured with SSH, which a hold
   * needs.
   */
  lastMoveMs?: number;
}

export interface AddressRecord {
  address: Address;
  /** Null for an address that was adopted without a stack. */
  stack: string | null;
  /** The hash of the program call that made the address. */
  call: string | null;
}

/** An `up` of the address stack that may have allocated an address which no state knows. */
export interface AddressAttempt {
  /** Null once the stack is destroyed. */
  stack: string | null;
  tries: number;
  at: string;
  /** The idle addresses that existed before the attempt, and so cannot have come from it. */
  known: string[];
}

/** What must not change while the environment owns anything. */
export interface Settings {
  platform: Record<string, string>;
  backend: string;
}

/** A migration that was begun, by the `migrate` hook or by a service. */
export interface MigrationRecord extends Pick<Release, "id" | "version"> {
  run: string;
  isFinished: boolean;
}

export interface State {
  environmentId: string;
  settings: Settings | null;
  address: AddressRecord | null;
  addressAttempt: AddressAttempt | null;
  /** The address stack's destroy was begun, so `address` may be gone. */
  removingAddress: boolean;
  /** It outlives a destroy. */
  volume?: VolumeRecord;
  /** It has had a volume that was deleted. So snapshots without a volume are no sign of a lost store. */
  hadVolume?: boolean;
  shared: StackRecord[];
  /**
   * How many shared and address stacks have been destroyed. It goes into new stacks' names, so that none is used twice.
   */
  generation: number;
  /** Every release that may still own something, oldest first. */
  releases: Release[];
  releaseCount: number;
  runCount: number;
  traffic: Traffic;
  switch: Switch | null;
  run: Run | null;
  /**
   * The last run that finished. `failedVersion` is set if it was a deploy or a promote that failed, and left the live
   * release as it was.
   */
  lastRun: (Pick<Run, "id" | "reach"> & { failedVersion: string | null }) | null;
  /**
   * The ids of the releases that most recently left `releases`. A machine that turns up late for one is ours to remove.
   */
  forgotten: string[];
  /** Every machine that was ever adopted. Only `destroy` deletes one, and only if this journal built it. */
  adoptedMachines: string[];
  /** The releases that have been live, oldest first. A rollback chooses among them. */
  past: PastRelease[];
  /** The command that made the live release live. Repeating that command has the outcome "unchanged". */
  liveBy: "deploy" | "promote" | "rollback" | "adopt" | null;
  /** The highest `--order` that has gone live, or begun its migration. A rollback does not lower it. */
  highest?: { order: number; version: string | null; hasOnlyMigrated?: boolean } | undefined;
  /** The last migration that was begun. */
  migration?: MigrationRecord;
  /** The id of the live release, if it was failing when the last run ended. */
  failing?: string | undefined;
  /**
   * Machines that another store built. Their workers cannot be stopped from here, and may run until the machines are
   * off or gone.
   */
  foreignWorkers?: string[];
  /**
   * The most recent versions that waited for a promote. They are remembered so that, once 1.2.3-rc10 has replaced a
   * staged 1.2.3-rc1, `cutover promote 1.2.3-rc1` is not taken as short for the newer one.
   */
  offered?: string[] | undefined;
  /** A canary has already tried to roll back the present deploy. */
  canaryActed: boolean;
  /**
   * The environment ids of other stores, whose foreign machines `cutover adopt` has accepted. They no longer stop a
   * deploy.
   */
  strangers: string[];
  /** Machines, addresses and shared stacks that should be gone. Releases carry their own note. */
  strays: Leftover[];
  /** Machines with the environment's tags that are not cutover's to remove. */
  leftAlone: Leftover[];
  freeze: { reason: string; by: Actor; since: string } | null;
  /** The sequence number of the record that has the newest report in the history. */
  lastReport: number | null;
}

/** The options of a run that the person who deploys can set. */
export type DeployFlags = Omit<RunOptions, "automatic" | "currentConfig">;
