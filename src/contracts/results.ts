// What commands return, and `--json` prints. Users' pipelines rely on every name here.
import type { ErrorCode } from "./error-codes.js";
import type { StepAnalysis } from "./analysis.js";
import type { ResourceChange } from "./engine.js";

export const EXIT_CODES = {
  deployed: 0,
  unchanged: 0,
  superseded: 0,
  staged: 0,
  aborted: 0,
  restored: 0,
  healthy: 0,
  busy: 0,
  destroyed: 0,
  ok: 0,
  error: 1,
  invalid: 2,
  rejected: 3,
  "rolled-back": 4,
  locked: 5,
  attention: 6,
  inconclusive: 7,
  /** The CLI exits 143 after SIGTERM. */
  interrupted: 130,
} as const;

export type Outcome = keyof typeof EXIT_CODES;

export type FailedOutcome = { [O in Outcome]: (typeof EXIT_CODES)[O] extends 0 ? never : O }[Outcome];

export interface ErrorReport {
  code: ErrorCode;
  message: string;
  hint: string | null;
  /** A failed machine's last log lines, or a hook's output. */
  diagnostics?: string | undefined;
}

export interface CheckResult {
  name: string;
  passed: boolean;
  /** Why it failed, as a masked phrase: `expected version "2", saw "1"`. */
  reason: string | null;
  /** The reply had a `fatalStatus`. */
  fatal: boolean;
  /** It failed because its `timeout` ran out. */
  timedOut?: true;
  /** The version in the reply, whether or not it was the expected one. */
  version: string | null;
  latencyMs: number;
  /** ISO time, over HTTPS. */
  certExpiresAt: string | null;
}

export interface MachineReport {
  id: string;
  /** Its own address; null while it has none. */
  host: string | null;
  url: string | null;
  /** Only where the cloud says that it cannot serve: "is gone", "exited with code 1". */
  down?: string;
}

export interface ReleaseReport {
  id: string;
  /** Null for an adopted machine that names none. */
  version: string | null;
  stacks: string[];
  machines: MachineReport[];
  /** When it took its present role. */
  since: string;
  proven: boolean;
  /** cutover did not build it, and will never destroy it. */
  adopted: boolean;
  irreversible: boolean;
  /** For a standby. */
  expiresAt: string | null;
}

/** Something that should be gone and is not yet. */
export interface Leftover {
  kind: "release" | "machine" | "address" | "stack";
  id: string;
  version: string | null;
  stacks: string[];
  reason: string;
}

/** What a run has left behind, besides its outcome. Each field is there only where it applies. */
export interface Aftermath {
  /** The release's migration was begun. "unfinished": it was not seen to succeed, and may be half applied. */
  migration?: "ran" | "unfinished";
  /** What was killed or stopped before it had finished, one sentence each. */
  cutShort?: string[];
}

/** A deploy with a lower `--order` is superseded. */
export interface OrderReport {
  order: number;
  version: string | null;
  /** Why it counts. "migrated": its migration was begun, whatever became of the release. */
  because: "deployed" | "staged" | "migrated" | "on-trial";
}

export interface Result extends Aftermath {
  outcome: Outcome;
  /** Null, like `environment`, only where the config could not be loaded. */
  app: string | null;
  environment: string | null;
  /** The address itself, which needs no DNS. */
  url: string | null;
  /** What visitors use: at `service.domain` or `endpoint.host`, and without either the address. */
  publicUrl: string | null;
  live: ReleaseReport | null;
  staged: ReleaseReport | null;
  standby: ReleaseReport | null;
  /** The release that had the largest share when last seen. It differs from `live` in the middle of a run; null after drift. */
  serving: ReleaseReport | null;
  /** Each release that had traffic when last seen, the largest share first. Empty after drift. */
  traffic: { release: string; version: string | null; percent: number }[];
  leftovers: Leftover[];
  warnings: string[];
  error: ErrorReport | null;
  /** Only where connections were held: for how long new ones waited, in all. */
  heldMs?: number;
  /** With `heldMs`: the WebSockets and long requests that were ended. Without `service`, idle connections too. */
  closedConnections?: number;
  /** Only for a run that was analysed. */
  analysis?: StepAnalysis[];
  /** Only where the command saw the release that has the traffic fail. */
  failing?: true;
  /** Only for an "unchanged" that did something besides: "got a certificate for shop.example.com". */
  mended?: string[];
  /** Only where `--order` has been used. */
  order?: OrderReport;
}

/** Who is running a command. */
export interface Actor {
  user: string;
  host: string;
  /** The CI job's URL. */
  job: string | null;
}

export interface LockOwner extends Actor {
  pid: number;
  /** Such as "deploy 1.4.2". */
  command: string;
  since: string;
}

export type LockReport = ({ kind: "run" } & LockOwner) | ({ kind: "freeze"; reason: string; since: string } & Actor);

export interface OpenRunReport {
  id: string;
  command: string;
  version: string | null;
  by: Actor;
  startedAt: string;
  /** How far it got, as a phrase: "checking r7-1f3a". */
  phase: string;
}

export interface StatusResult extends Result {
  /** A run that holds the lease, else a freeze, else null. */
  lock: LockReport | null;
  /** A run that is unfinished and that nobody holds the lease for. */
  interrupted: OpenRunReport | null;
  /** A run that is unfinished and whose owner holds the lease. */
  running: OpenRunReport | null;
  /** A rollout that is waiting for `promote` or `abort`. */
  paused: OpenRunReport | null;
}

export interface RunReport extends Aftermath {
  id: string;
  command: string;
  version: string | null;
  release: string | null;
  by: Actor;
  startedAt: string;
  /** Null, like `outcome`, while it is unfinished. */
  finishedAt: string | null;
  outcome: Outcome | null;
  reason: string | null;
  steps: { name: string; durationMs: number }[];
  analysis?: StepAnalysis[] | undefined;
}

export interface HistoryResult extends Result {
  /** Newest first. */
  runs: RunReport[];
}

export interface StackPreview {
  /** "address", "machine", or the name in the config. */
  name: string;
  changes: ResourceChange[];
  /** Why there is no preview, such as inputs that come from a stack that does not exist yet. */
  skipped: string | null;
}

export interface PlanResult extends Result {
  plan: { version: string; steps: string[]; stacks: StackPreview[] } | null;
}

export interface RollbackResult extends Result {
  /** With `dryRun`: what would be done. */
  rollback: {
    version: string | null;
    method: "standby" | "rebuild" | "abort" | "none";
    /** For a rebuild: the machine inputs that the release ran on, or today's. */
    inputs?: "own" | "current";
  } | null;
}

export interface PruneResult extends Result {
  /** What was removed, or with `dryRun` would be. */
  pruned: Leftover[];
}

export interface StateResult extends Result {
  /** The store that has the environment now, as `state` names it. */
  store: string | null;
}

export interface DestroyResult extends Result {
  /** What the environment owned when the command began, one phrase each. */
  owned: string[];
}

export interface CanaryResult extends Result {
  /** The last round. */
  checks: CheckResult[];
  drifted: boolean;
  interrupted: OpenRunReport | null;
}

export interface PulumiResult extends Result {
  exitCode: number | null;
  stdout: string;
}

/** Of `logs`, `exec` and `ssh`. `stdout` is the last MiB. */
export interface MachineResult extends PulumiResult {
  release: Pick<ReleaseReport, "id" | "version"> | null;
}
