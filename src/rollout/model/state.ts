// What the journal folds into. It is stored in checkpoints, so a change here is a change of the stored format.
import type { StepAnalysis } from "../../contracts/analysis.js";
import type { Connection, HookName, HookReason, HttpCheck } from "../../contracts/config.js";
import type { Door } from "../../contracts/doors.js";
import type { JsonObject } from "../../contracts/json.js";
import type { StopRequest } from "../../contracts/lock.js";
import type { Address, Machine } from "../../contracts/platform.js";
import type { Actor, ErrorReport, FailedOutcome, Leftover, Outcome } from "../../contracts/results.js";
import type { Evidence } from "../health/requests/evidence.js";
import type { Split } from "./split.js";

/** The name, among a release's stacks, of the one that holds its machines. */
export const MACHINE = "machine";

export interface StackRecord {
  /** MACHINE, or its name in the config. */
  name: string;
  /** Its name in Pulumi. */
  stack: string;
  /** The names of the stacks that were listed before it, which must outlive it. */
  above: string[];
  status: "creating" | "created" | "ready";
  /** Null where they have secrets or are large: then the engine is asked. */
  outputs: JsonObject | null;
  timeoutMs: number | null;
}

export interface ProvenCheck {
  /** Finds the same check in a later config. */
  key: string;
  /** Unless it may be secret. */
  name?: string;
  /** Null for a function, or where the check itself may be secret. Never has headers or a body. */
  spec: HttpCheck | null;
  /** It has headers or a body, which are kept sealed. */
  borrows: boolean;
}

/** What a release was checked with, so that going back to it is judged by the same. */
export interface Proof {
  checks: ProvenCheck[];
  endpoint: Omit<Connection, "ca">;
  direct: Omit<Connection, "ca">;
  /** The endpoint had a `ca`, which is kept sealed. */
  hasAuthority?: boolean;
}

export interface SshRecord {
  user: string;
  /** By machine: the public key that it made for itself. Until that is in use, the one in its user data is accepted too. */
  hostKeys: Record<string, { key: string; isInUse: boolean }>;
}

export interface ServiceRecord {
  /** "migrating" is an intent: the migration may be running. */
  stage: "created" | "installed" | "migrating" | "migrated" | "started";
  hasMigration: boolean;
  stopTimeoutMs: number;
  /** By the config's key, since an image's name may hold a secret. */
  digests: { image?: string; proxyImage?: string };
  domains: string[];
  /** Those that its proxy has a certificate for. */
  covered: string[];
  /** A hash of the certificate authority's URL. */
  issuer: string;
  previewCa: string | null;
  /** "unsure" is the intent to start or to stop them. */
  workers: "none" | "stopped" | "unsure" | "running";
  /** Why the last try to do so failed. */
  obstacle: string | null;
  /** The volumes and database files outside `scratch` that the last look at its machines found. Unset: there was none. */
  data?: string[];
  /** It was condemned by then, and that look found nothing to keep it for. */
  isCleared?: boolean;
}

/** New connections to a release's first machine may be waiting. It ends by itself, at most `ms` after its record. */
export interface Hold {
  /** The number of that record. */
  id: number;
  at: string;
  ms: number;
}

export type Role = "green" | "staged" | "live" | "standby" | "kept" | "condemned";

export interface Release {
  id: string;
  version: string | null;
  role: Role;
  since: string;
  /** Somebody else built it. It has no stacks, and is forgotten instead of destroyed. */
  adopted: boolean;
  proven: boolean;
  irreversible: boolean;
  /** The keyed hash of its machine inputs. */
  fingerprint: string | null;
  /** The same without secrets, the release's id and stacks' outputs, so that two releases can be compared. */
  blueprint?: string;
  /** A rollback rebuilt it from the inputs that an earlier release ran on. */
  hasOwnInputs?: boolean;
  /** Set where it was built with these keys of the config. */
  ssh?: SshRecord;
  service?: ServiceRecord;
  /** Those that it was built with. Missing where it was built by a cutover that closed none. */
  closedDoors?: Door[] | undefined;
  hold?: Hold | undefined;
  /** The `--order` that it was staged with. */
  order?: number;
  proof: Proof | null;
  /** In order of creation. */
  stacks: StackRecord[];
  machines: Machine[];
  finishedHooks: HookName[];
  expiresAt: string | null;
  lostAddressAt: string | null;
  /** Why it is kept, or why it could not be destroyed. */
  note: string | null;
  /** Set where it is kept on purpose: for a machine that was adopted, for data, or until the green that replaced it is proven. */
  keptFor?: "adopted-machine" | "data" | "unproven-successor" | undefined;
}

/** A release that has been live, and can be rebuilt. */
export type PastRelease = Pick<Release, "id" | "version" | "fingerprint" | "blueprint" | "proof" | "irreversible"> & {
  /** It was rolled back from, or never proven, so it is not picked unless it is named. */
  avoid: boolean;
  digests?: ServiceRecord["digests"];
  /** This `--irreversible` release began its migration while it was live, so the releases before it may not run. */
  barrier?: Pick<Release, "id" | "version">;
};

export interface RunOptions {
  /** false: stop with green staged. */
  promote: boolean;
  replace: boolean;
  keepFailed: boolean;
  irreversible: boolean;
  allowDelete: boolean;
  /** A canary's rollback, which never rebuilds. */
  automatic: boolean;
  /** `rollback --current-config`. */
  currentConfig?: boolean;
  /** `--full`: no steps, and no pause. */
  full?: boolean;
  /** `--order`. */
  order?: number;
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
  /** The release that is to take the address: the staged one or the standby from the start, else chosen later. */
  green: string | null;
  /** For a rollback: the release to go back to. */
  target: PastRelease | null;
}

/**
 * How far a run has got with traffic. "prepared": its `beforeSwitch` has finished, so blue has begun to hand over. "sent": a
 * move to green was sent. "seen": green was seen with traffic.
 */
export type Reach = "none" | "prepared" | "sent" | "seen";

/** The run is open with nobody at work on it, on purpose. */
export interface Pause {
  /** The step's weight in the config. The watch has 100. */
  weight: number;
  split: Split;
  outcome: "staged" | "inconclusive";
}

/** How far a run has got through its steps. */
export interface Ramp {
  /** The weight of the last step that is behind it. 100: a person has accepted a watch that was inconclusive. */
  passed: number;
  pause?: Pause | undefined;
  /** A `promote` has taken it up. */
  wasPromoted?: boolean;
  evidence?: Evidence | undefined;
  analysis: StepAnalysis[];
}

/**
 * "forward": the run is bringing its green to the traffic, or is paused on the way. "back": it has a `failure`, and is being
 * unwound. "clean-up": it has its `outcome`, which nothing changes any more.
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
  /** What an owner may send while the store is down, with no record of its own. */
  wayBack?: Split;
  /** An earlier owner may have done so. */
  mayHaveGoneBack?: boolean;
  /** It was stopped after its own process had ended. */
  wasAbandoned?: boolean;
  cutShort?: string[];
  failure: Failure | null;
  stop: StopRequest | null;
  outcome: Outcome | null;
  steps: StepTiming[];
}

/** Bringing the traffic to a release, at once or in steps, with one call of each switch hook. */
export interface Switch {
  id: number;
  from: string | null;
  purpose: "forward" | "back" | "repair";
  reason: HookReason;
  finishedHooks: HookName[];
}

/** Moves to one split that were sent and not seen to land. While they may, no release that it names is destroyed. */
export interface Send {
  split: Split;
  /** Null where they may have gone unrecorded. Then only time accounts for them. */
  count: number | null;
  /** When the last was sent. */
  at: string;
}

/** Where `seen` differs from `wanted`, the decision routes. */
export interface Traffic {
  /** What the open switch is for. Without one, everything on the live release. */
  wanted: Split;
  /** How often the open switch has sent it. */
  tries: number;
  seen: Split;
  sends: Send[];
  /** A move may have landed unseen since the last one that was seen to. It matters where the router cannot be read. */
  inDoubt: boolean;
  /** How often `seen` has changed. What was checked before a change says nothing after it. */
  epoch: number;
  /** How long the last move took, where cutover has SSH and so may hold connections during the next. */
  lastMoveMs?: number;
}

export interface AddressRecord {
  address: Address;
  /** Null for an address that was adopted without a stack. */
  stack: string | null;
  /** The hash of the program call that made it. */
  call: string | null;
}

/** An `up` of the address stack that may have allocated an address which no state knows. */
export interface AddressAttempt {
  /** Null once it is destroyed. */
  stack: string | null;
  tries: number;
  at: string;
  /** The idle addresses that were there before. */
  known: string[];
}

/** What must not change while the environment owns anything. */
export interface Settings {
  platform: Record<string, string>;
  backend: string;
}

/** A `migrate` hook or a service's migration. */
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
  shared: StackRecord[];
  /** How many shared and address stacks have been destroyed. */
  generation: number;
  /** Every release that may still own something, oldest first. */
  releases: Release[];
  releaseCount: number;
  runCount: number;
  traffic: Traffic;
  switch: Switch | null;
  run: Run | null;
  /** `failedVersion` is set for a deploy or a promote that failed, and left the live release as it was. */
  lastRun: (Pick<Run, "id" | "reach"> & { failedVersion: string | null }) | null;
  /** The newest releases that have left `releases`. A machine that turns up late for one of them is ours to remove. */
  forgotten: string[];
  /** Every machine that was ever adopted. Only `destroy` deletes one, and only if this journal built it. */
  adoptedMachines: string[];
  /** Oldest first. */
  past: PastRelease[];
  /** The command that made the live release live, which is "unchanged" if repeated. */
  liveBy: "deploy" | "promote" | "rollback" | "adopt" | null;
  /** The highest `--order` that has gone live, or begun its migration. A rollback does not lower it. */
  highest?: { order: number; version: string | null; hasOnlyMigrated?: boolean } | undefined;
  /** The last one that was begun. */
  migration?: MigrationRecord;
  /** The last run ended with this release live, and failing. */
  failing?: string | undefined;
  /** Machines that another store built. Their workers cannot be stopped from here, and run until they are off or gone. */
  foreignWorkers?: string[];
  /** The last versions that waited for a promote. Once replaced, none may pass for the start of its successor. */
  offered?: string[] | undefined;
  /** A canary has already tried to roll back the present deploy. */
  canaryActed: boolean;
  /** Other stores' environment ids, whose machines an `adopt` has accepted as not ours. */
  strangers: string[];
  /** Machines, addresses and shared stacks that should be gone. Releases carry their own note. */
  strays: Leftover[];
  /** Machines with the environment's tags that are not cutover's to remove. */
  leftAlone: Leftover[];
  freeze: { reason: string; by: Actor; since: string } | null;
  /** The record with the newest entry of the history. */
  lastReport: number | null;
}
