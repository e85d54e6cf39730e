// The fold, which builds the state by applying the journal's entries in order. It makes no decisions.
import { CutoverError } from "../../contracts/errors.js";
import type { Ledger, Stamp } from "../../contracts/journal.js";
import type { Adoptee, Entry, StackEntry } from "./entries.js";
import { foldRun } from "./fold-run.js";
import { advanceReach, allowForWayBack, foldTraffic, setSeenSplit } from "./fold-traffic.js";
import { foldVolume } from "./fold-volume.js";
import { entryFromFormat1, stateFromFormat1 } from "./format-1.js";
import { entryFromFormat2, stateFromFormat2 } from "./format-2.js";
import { beginMigration, finishMigration } from "./migration.js";
import { allStacks, certain, findRelease, isSwitchingTo, releaseOf, stacksOf, withRole } from "./queries.js";
import { addAdoptee, addSpare, replaceLive, setNote, setRole } from "./roles.js";
import { allOn } from "./split.js";
import { MACHINE, type State } from "./state.js";

/** A run that is resumed again and again must not grow without bound. */
const TIMINGS_LIMIT = 100;
const FORGOTTEN_LIMIT = 100;

export function initialState(environmentId: string): State {
  return {
    environmentId,
    settings: null,
    address: null,
    addressAttempt: null,
    removingAddress: false,
    shared: [],
    generation: 0,
    releases: [],
    releaseCount: 0,
    runCount: 0,
    traffic: { wanted: {}, tries: 0, seen: {}, sends: [], inDoubt: false, epoch: 0 },
    switch: null,
    run: null,
    lastRun: null,
    forgotten: [],
    adoptedMachines: [],
    past: [],
    liveBy: null,
    canaryActed: false,
    strangers: [],
    strays: [],
    leftAlone: [],
    freeze: null,
    lastReport: null,
  };
}

function adopt(state: State, holder: string | Adoptee, at: string): void {
  const release = typeof holder === "string" ? releaseOf(state, holder) : addAdoptee(state, at, holder);
  replaceLive(state, release, { at, standbyUntil: at, otherwise: "kept" });
  setSeenSplit(state, allOn(release.id), at);
  Object.assign(state, { liveBy: "adopt", switch: null, lastRun: null });
}

/** An unknown entry cannot be skipped: the command would then act on a state that the entry's writer never had. */
function unknownEntry({ type }: { type: string }, seq: number): CutoverError {
  const message = `Record ${seq} of the journal is a "${type}", which this cutover does not know. Nothing was changed.`;
  return new CutoverError("newer-format", message, {
    hint: "Upgrade cutover on this runner to the release that wrote it.",
  });
}

function foldStack(state: State, entry: StackEntry): void {
  const stacks = stacksOf(state, entry.release);
  const release = findRelease(state, entry.release);
  const name = entry.type === "stack-intended" ? entry.record.name : entry.name;
  const index = stacks.findIndex((record) => record.name === name);
  // A shared stack that could not be destroyed stops being a leftover once it is removed, or is wanted again.
  if (!release && (entry.type === "stack-removed" || entry.type === "stack-intended"))
    state.strays = state.strays.filter((stray) => stray.kind !== "stack" || stray.id !== name);
  switch (entry.type) {
    case "stack-intended":
      stacks[index === -1 ? stacks.length : index] = entry.record;
      if (release && entry.fingerprint) release.fingerprint = entry.fingerprint;
      if (release && entry.blueprint) release.blueprint = entry.blueprint;
      if (release && entry.hasOwnInputs) release.hasOwnInputs = true;
      if (release && entry.ssh) release.ssh = entry.ssh;
      if (release && entry.service) release.service = entry.service;
      if (release && entry.closedDoors) release.closedDoors = entry.closedDoors;
      if (release?.spare && entry.shape) release.spare.shape = entry.shape;
      return;
    case "stack-created":
      Object.assign(certain(stacks[index], `stack ${name}`), { status: "created", outputs: entry.outputs });
      if (release && entry.machines) release.machines = entry.machines;
      return;
    case "stack-ready":
      certain(stacks[index], `stack ${name}`).status = "ready";
      if (!release) state.run?.sharedReady.push(`${entry.onBehalfOf}/${name}`);
      return;
    case "stack-removing":
      return;
    case "stack-removed":
      if (index !== -1) stacks.splice(index, 1);
      if (release && name === MACHINE) release.machines = [];
      if (!release) state.generation++;
      return;
  }
}

function finishHook(state: State, { hook, release, diagnostics }: Extract<Entry, { type: "hook-finished" }>): void {
  const { run } = state;
  if (hook === "beforeSwitch" || hook === "afterSwitch") {
    state.switch?.finishedHooks.push(hook);
    if (state.switch?.purpose === "forward") advanceReach(state, "prepared", state.traffic.wanted);
  } else if (hook === "migrate") {
    if (run) run.migrated = true;
    finishMigration(state, release);
  } else {
    releaseOf(state, release).finishedHooks.push(hook);
  }
  if (run?.failure && diagnostics) run.failure.diagnostics = diagnostics;
}

function forget(state: State, id: string, at: string): void {
  const { traffic } = state;
  setSeenSplit(state, Object.fromEntries(Object.entries(traffic.seen).filter(([release]) => release !== id)), at);
  traffic.sends = traffic.sends.filter(({ split }) => !(id in split));
  if (isSwitchingTo(state, id)) state.switch = null;
  state.releases = state.releases.filter((release) => release.id !== id);
  state.forgotten = [...state.forgotten, id].slice(-FORGOTTEN_LIMIT);
}

function apply(state: State, entry: Entry, stamp: Stamp): void {
  const { at, seq } = stamp;
  switch (entry.type) {
    case "opened":
    case "departed":
      return;
    case "hook-started":
      if (entry.hook === "migrate") beginMigration(state, entry.release);
      return;
    case "foreign-workers":
      state.foreignWorkers = entry.machines;
      return;
    case "cut-short":
      if (state.run) state.run.cutShort = [...new Set([...(state.run.cutShort ?? []), ...entry.sentences])];
      return;
    case "fence":
      return allowForWayBack(state, at);
    case "frozen":
      state.freeze = { reason: entry.reason, by: entry.by, since: at };
      return;
    case "thawed":
      state.freeze = null;
      return;
    case "address-lost":
      // The router may go on naming the destroyed machines, which must not look like drift.
      releaseOf(state, entry.release).machines = [];
      foldTraffic(state, { type: "moved", split: {} }, stamp);
      return foldTraffic(
        state,
        { ...entry, type: "switch-begun", from: null, purpose: "repair", reason: "rollback" },
        stamp,
      );
    case "repair-ended":
      state.switch = null;
      return;
    case "restored":
      state.liveBy = "rollback";
      return;
    case "address-intended": {
      const { tries = 0, known = entry.known } = state.addressAttempt ?? {};
      state.addressAttempt = { stack: entry.stack, tries: tries + 1, at, known };
      return;
    }
    case "address-ready":
      state.address = entry.record;
      if (state.addressAttempt?.tries === 1) state.addressAttempt = null;
      if (entry.holder) adopt(state, entry.holder, at);
      return;
    case "address-attempt-settled":
      state.addressAttempt = null;
      return;
    case "address-removing":
      state.removingAddress = true;
      return;
    case "address-removed":
      Object.assign(state, { address: null, removingAddress: false, generation: state.generation + 1 });
      if (state.addressAttempt) state.addressAttempt.stack = null;
      state.strays = state.strays.filter(({ kind, id }) => kind !== "stack" || id !== "address");
      return;
    case "adopted":
      Object.assign(state, { settings: entry.settings, address: entry.address });
      state.strangers = [...new Set([...state.strangers, ...entry.strangers])];
      if (entry.holder !== null) adopt(state, entry.holder, at);
      return;
    case "outputs-dropped":
      for (const record of allStacks(state)) if (record.stack === entry.stack) record.outputs = null;
      return;
    case "strays-found":
      state.strays = [...state.strays.filter((stray) => stray.kind !== entry.kind), ...entry.strays];
      return;
    case "left-alone":
      state.leftAlone = entry.machines;
      return;
    case "noted":
      state.lastReport = seq;
      return;
    case "spare-intended":
      state.settings = entry.settings;
      return addSpare(state, at, entry.release);
    case "spare-stocked":
      certain(releaseOf(state, entry.release).spare, `spare ${entry.release}`).isStocked = true;
      return;
    case "condemned":
      return setRole(releaseOf(state, entry.release), "condemned", at);
    case "postponed":
      return setNote(releaseOf(state, entry.release), entry.reason, entry.keptFor);
    case "forgotten":
      return forget(state, entry.release, at);
    case "hold-ended":
      delete releaseOf(state, entry.release).hold;
      return;
    case "machine-chosen":
      releaseOf(state, entry.release).machines.sort(
        (a, b) => Number(b.id === entry.machine) - Number(a.id === entry.machine),
      );
      return;
    case "host-key": {
      const { hostKeys } = certain(releaseOf(state, entry.release).ssh, `SSH user for ${entry.release}`);
      hostKeys[entry.machine] = { key: entry.key, isInUse: entry.isInUse };
      return;
    }
    case "service-changed":
      Object.assign(certain(releaseOf(state, entry.release).service, `service for ${entry.release}`), entry.changes);
      if (entry.changes.stage === "migrating") beginMigration(state, entry.release);
      if (entry.changes.stage === "migrated") finishMigration(state, entry.release);
      return;
    case "hook-finished":
      return finishHook(state, entry);
    case "stack-intended":
    case "stack-created":
    case "stack-ready":
    case "stack-removing":
    case "stack-removed":
      return foldStack(state, entry);
    case "switch-begun":
    case "share-wanted":
    case "rewrite-sent":
    case "rewrite-done":
    case "move-sent":
    case "move-refused":
    case "moved":
    case "send-expired":
      return foldTraffic(state, entry, stamp);
    case "volume-known":
    case "volume-changed":
    case "volume-sent":
    case "volume-send-ended":
    case "volume-use":
    case "snapshot-awaited":
    case "snapshot-taken":
    case "restore-ended":
    case "volume-deleted":
      return foldVolume(state, entry, at);
    case "started":
    case "green-intended":
    case "green-reused":
    case "spare-taken":
    case "green-dropped":
    case "failed":
    case "loops-found":
    case "keep-requested":
    case "stop-requested":
    case "judged":
    case "promoted":
    case "unchanged":
    case "reordered":
    case "staged":
    case "proven":
    case "overtaken":
    case "discarded":
    case "stranded":
    case "torn-down":
    case "finished":
      return foldRun(state, entry, stamp);
    default:
      throw unknownEntry(entry, seq);
  }
}

/** Drops undefined fields, as JSON does, so that the writer's state is exactly what a reader would get. */
function copy<T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copy) as T;
  const copied = { ...value };
  for (const key in copied) {
    const field = copied[key];
    if (field === undefined) Reflect.deleteProperty(copied, key);
    else if (typeof field === "object") copied[key] = copy(field);
  }
  return copied;
}

export const ledger: Ledger<Entry, State> = {
  fold(before, entry, stamp) {
    const state = entry.type === "opened" ? initialState(entry.environmentId) : copy(certain(before, "first record"));
    if (state.run && entry.timings) state.run.steps = [...state.run.steps, ...entry.timings].slice(-TIMINGS_LIMIT);
    apply(state, copy(entry), stamp);
    if (!state.switch) Object.assign(state.traffic, { wanted: allOn(withRole(state, "live")?.id), tries: 0 });
    return state;
  },
  isCheckpoint: ({ type }) => type === "finished" || type === "noted" || type === "spare-stocked",
  departureOf: (entry) => (entry.type === "departed" ? entry : null),
  upgradeState: (stored, entry, format) =>
    stateFromFormat2(format === 1 ? stateFromFormat1(stored, entry) : (stored as State)),
  upgradeEntry: (stored, state, format) =>
    entryFromFormat2(format === 1 ? entryFromFormat1(stored, state) : (stored as Entry)),
};
