// Everything that the journal can say. An intent is written before its side effect, and the result after it.
import type { StepAnalysis } from "../../contracts/analysis.js";
import type { HookName, StateConfig } from "../../contracts/config.js";
import type { JsonObject } from "../../contracts/json.js";
import type { StopRequest } from "../../contracts/lock.js";
import type { Machine } from "../../contracts/platform.js";
import type { Actor, Leftover, Outcome, RunReport } from "../../contracts/results.js";
import type { Evidence } from "../health/requests/evidence.js";
import type { Split } from "./split.js";
import type {
  AddressRecord,
  Failure,
  Pause,
  Proof,
  Release,
  RunIntent,
  ServiceRecord,
  Settings,
  StackRecord,
  StepTiming,
  Switch,
} from "./state.js";

/** A machine that cutover did not build, and what it was seen to pass. */
export interface Adoptee {
  id: string;
  machine: Machine;
  /** The rest of a balancer's members. */
  others?: Machine[];
  version: string | null;
  proof: Proof;
}

type EnvironmentEntry =
  | { type: "opened"; environmentId: string }
  /** A new lease owner's first record. The previous owner's next one collides with it. */
  | { type: "fence"; by: Actor }
  | { type: "frozen"; reason: string; by: Actor }
  | { type: "thawed" }
  /** The last record of this store, and the one that opens the store at `to`. */
  | { type: "departed"; id: string; to: StateConfig }
  /** A move landed on the release's machines as they were destroyed. Bringing the traffic to `split` begins. */
  | { type: "address-lost"; release: string; split: Split }
  | { type: "repair-ended" }
  /** A rollback found that stopping a run had already done its job. */
  | { type: "restored" }
  | { type: "address-intended"; stack: string; known: string[] }
  | { type: "address-ready"; record: AddressRecord; holder: Adoptee | null }
  | { type: "address-attempt-settled" }
  | { type: "address-removing" }
  | { type: "address-removed" }
  /** `holder` is a release's id, a machine that is not ours, or null to adopt the address alone. */
  | {
      type: "adopted";
      settings: Settings;
      address: AddressRecord | null;
      holder: string | Adoptee | null;
      strangers: string[];
    }
  | { type: "foreign-workers"; machines: string[] }
  /** A stack was changed by hand, so the outputs that the journal has kept may be stale. */
  | { type: "outputs-dropped"; stack: string }
  | { type: "strays-found"; kind: Leftover["kind"]; strays: Leftover[] }
  | { type: "left-alone"; machines: Leftover[] }
  /** A command other than a run, for the history. `previous` links the history's records. */
  | { type: "noted"; report: RunReport; previous: number | null };

export type BuiltFrom = Pick<Release, "fingerprint" | "blueprint" | "hasOwnInputs" | "ssh" | "service" | "closedDoors">;

/** `release` is null for a shared stack. */
export type StackEntry =
  | ({ type: "stack-intended"; release: string | null; record: StackRecord } & Partial<BuiltFrom>)
  | { type: "stack-created"; release: string | null; name: string; outputs: JsonObject | null; machines?: Machine[] }
  | { type: "stack-ready"; release: string | null; name: string; onBehalfOf: string }
  | { type: "stack-removing"; release: string | null; name: string }
  | { type: "stack-removed"; release: string | null; name: string };

type ReleaseEntry =
  | { type: "condemned"; release: string }
  | { type: "postponed"; release: string; reason: string; keptFor?: Release["keptFor"] }
  | { type: "forgotten"; release: string }
  | { type: "hold-ended"; release: string }
  /** The release's first machine cannot serve, so this one takes its place as the one that gets the address. */
  | { type: "machine-chosen"; release: string; machine: string }
  | { type: "host-key"; release: string; machine: string; key: string; isInUse: boolean }
  | { type: "service-changed"; release: string; changes: Partial<ServiceRecord> }
  /** For the open run's report. */
  | { type: "cut-short"; sentences: string[] }
  | { type: "hook-started"; hook: HookName; release: string }
  /** Only format 1 has `diagnostics`. */
  | { type: "hook-finished"; hook: HookName; release: string; diagnostics?: string };

export type TrafficEntry = { split: Split } & (
  | ({ type: "switch-begun" } & Pick<Switch, "from" | "purpose" | "reason">)
  /** `wayBack` makes it the intent to send that too, should green fail. `hold` is the intent to take one first. */
  | { type: "move-sent"; wayBack?: Split; hold?: { release: string; ms: number } | undefined }
  /** Whatever was seen, with or without a send. */
  | { type: "moved"; tookMs?: number | undefined }
  /** The open switch goes on to its next step. */
  | { type: "share-wanted" }
  /** Around a call that writes the weights again as they are. Until it is done, it may land late like a move. */
  | { type: "rewrite-sent" | "rewrite-done" }
  /** "send-expired": it can no longer land. */
  | { type: "move-refused" | "send-expired" }
);

export type RunEntry =
  | { type: "started"; run: RunIntent; settings: Settings }
  | { type: "green-intended"; release: string }
  | { type: "green-reused"; release: string }
  /** Green was tainted, or is a standby that cannot serve. Another will be built. */
  | { type: "green-dropped"; condemn: boolean }
  | { type: "failed"; failure: Failure }
  | { type: "stop-requested"; request: StopRequest; wasAbandoned?: boolean }
  /** A rollback was resumed with `--keep-failed`. */
  | { type: "keep-requested" }
  /** The end of a step, or of a watch that was analysed. */
  | {
      type: "judged";
      passed?: number | undefined;
      pause?: Pause | undefined;
      analysis?: StepAnalysis | undefined;
      evidence?: Evidence | undefined;
    }
  /** The run goes on past its pause, if it is at one. */
  | { type: "promoted"; full: boolean }
  | { type: "unchanged" }
  /** A later pipeline has taken the run up. */
  | { type: "reordered"; order: number }
  | { type: "staged"; proof: Proof }
  /** `keptBecause` keeps the release that a rollback leaves. */
  | {
      type: "proven";
      outcome: "deployed" | "restored";
      proof: Proof;
      standbyUntil: string | null;
      keptBecause?: string;
    }
  /** Green has all the traffic and passes, and keeps it unproven until a later deploy replaces it. */
  | { type: "overtaken"; proof: Proof }
  /** Green is condemned, unless this `keeps` it. */
  | { type: "discarded"; outcome: Outcome; keeps: boolean }
  /** Nothing safe can be done: whatever has the address keeps it, and nothing is destroyed. */
  | { type: "stranded"; failure: Failure; drifted: boolean; proof: Proof }
  /** The end of a destroy, however far it got. */
  | { type: "torn-down"; outcome: Outcome; failure: Failure | null }
  | { type: "finished"; report: RunReport; previous: number | null; failing?: string | undefined };

export type Entry = (EnvironmentEntry | StackEntry | ReleaseEntry | TrafficEntry | RunEntry) & {
  /** The steps that ended since the record before. */
  timings?: StepTiming[];
};
