// How the address, adoption and the freeze change the state.
import { CutoverError } from "../../contracts/errors.js";
import type { Stamp } from "../../contracts/journal.js";
import type { Adoptee, EnvironmentEntry } from "./entries.js";
import { allowForWayBack } from "./fold-switch.js";
import { allStacks, releaseOf } from "./queries.js";
import { addAdoptee, replaceLive, setHolder } from "./roles.js";
import type { State } from "./state.js";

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
    holder: null,
    isHolderInDoubt: false,
    moves: 0,
    switch: null,
    pins: [],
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
  setHolder(state, release.id, at);
  Object.assign(state, { liveBy: "adopt", switch: null, lastRun: null });
}

/** To pass over it would be to act on a state that its writer never had. */
function unknownEntry({ type }: { type: string }, seq: number): CutoverError {
  const message = `Record ${seq} of the journal is a "${type}", which this cutover does not know. Nothing was changed.`;
  return new CutoverError("newer-format", message, {
    hint: "Upgrade cutover on this runner to the release that wrote it.",
  });
}

export function foldEnvironment(state: State, entry: EnvironmentEntry, { at, seq }: Stamp): void {
  switch (entry.type) {
    case "opened":
      return;
    case "fence":
      return allowForWayBack(state, at);
    case "frozen":
      state.freeze = { reason: entry.reason, by: entry.by, since: at };
      return;
    case "thawed":
      state.freeze = null;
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
    default:
      throw unknownEntry(entry, seq);
  }
}
