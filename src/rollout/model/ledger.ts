// The fold: the state is nothing but the journal's entries, applied in order.
import type { Ledger, Stamp } from "../../contracts/journal.js";
import type { Entry } from "./entries.js";
import { foldEnvironment, initialState } from "./fold-environment.js";
import { foldRelease, foldStack } from "./fold-release.js";
import { foldRun } from "./fold-run.js";
import { foldSwitch } from "./fold-switch.js";
import { certain } from "./queries.js";
import type { Run, State } from "./state.js";

/** A run that is resumed again and again must not grow without bound. */
const TIMINGS_LIMIT = 100;

function apply(state: State, entry: Entry, stamp: Stamp): void {
  switch (entry.type) {
    case "stack-intended":
    case "stack-created":
    case "stack-ready":
    case "stack-removing":
    case "stack-removed":
      return foldStack(state, entry);
    case "condemned":
    case "postponed":
    case "forgotten":
    case "machine-chosen":
    case "hook-started":
    case "hook-finished":
      return foldRelease(state, entry, stamp);
    case "switch-begun":
    case "move-sent":
    case "move-refused":
    case "moved":
    case "unpinned":
    case "repair-ended":
      return foldSwitch(state, entry, stamp);
    case "started":
    case "green-intended":
    case "green-reused":
    case "green-dropped":
    case "failed":
    case "keep-requested":
    case "stop-requested":
    case "unchanged":
    case "staged":
    case "proven":
    case "discarded":
    case "stranded":
    case "torn-down":
    case "finished":
    case "restored":
      return foldRun(state, entry, stamp);
    default:
      return foldEnvironment(state, entry, stamp);
  }
}

/** Drops undefined fields, as JSON does, so that the writer's state is exactly what a reader would get. */
function copy<T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copy) as T;
  const copied: Partial<T> = {};
  for (const key in value) if (value[key] !== undefined) copied[key] = copy(value[key]);
  return copied as T;
}

type Format1 = Omit<State, "forgotten" | "adoptedMachines" | "leftAlone" | "lastRun"> & {
  lastRun: Pick<Run, "id" | "moved"> | null;
};

function fromFormat1(stored: Format1, entry: Entry): State {
  const report = entry.type === "finished" ? entry.report : null;
  const isDeploy = report?.command === "deploy" || report?.command === "promote";
  const hasFailed = isDeploy && report.reason !== null && report.outcome !== "attention";
  return {
    ...stored,
    lastRun: stored.lastRun && { ...stored.lastRun, failedVersion: hasFailed ? report.version : null },
    forgotten: stored.past.map(({ id }) => id),
    adoptedMachines: stored.releases.flatMap(({ adopted, machines }) => (adopted ? machines.map(({ id }) => id) : [])),
    leftAlone: [],
  };
}

export const ledger: Ledger<Entry, State> = {
  fold(before, entry, stamp) {
    const state = entry.type === "opened" ? initialState(entry.environmentId) : copy(certain(before, "first record"));
    if (state.run && entry.timings) state.run.steps = [...state.run.steps, ...entry.timings].slice(-TIMINGS_LIMIT);
    apply(state, copy(entry), stamp);
    return state;
  },
  isCheckpoint: (entry) => entry.type === "finished" || entry.type === "noted",
  upgrade: (stored, _format, entry) => fromFormat1(stored as Format1, entry),
};
