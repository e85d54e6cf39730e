// How stacks, hooks and clean-up change the state.
import type { Stamp } from "../../contracts/journal.js";
import type { ReleaseEntry, StackEntry } from "./entries.js";
import { certain, findRelease, releaseOf, stacksOf } from "./queries.js";
import { assign, setHolder } from "./roles.js";
import { MACHINE, type State } from "./state.js";

const FORGOTTEN_LIMIT = 100;

export function foldStack(state: State, entry: StackEntry): void {
  const stacks = stacksOf(state, entry.release);
  const release = findRelease(state, entry.release);
  const name = entry.type === "stack-intended" ? entry.record.name : entry.name;
  const index = stacks.findIndex((record) => record.name === name);
  // A shared stack that would not go is no leftover once it has gone, or is wanted again.
  if (!release && (entry.type === "stack-removed" || entry.type === "stack-intended"))
    state.strays = state.strays.filter((stray) => stray.kind !== "stack" || stray.id !== name);
  switch (entry.type) {
    case "stack-intended":
      stacks[index === -1 ? stacks.length : index] = entry.record;
      if (release && entry.fingerprint) release.fingerprint = entry.fingerprint;
      if (release && entry.blueprint) release.blueprint = entry.blueprint;
      if (release && entry.hasOwnInputs) release.hasOwnInputs = true;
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

function finishHook(
  state: State,
  { hook, release, diagnostics }: Extract<ReleaseEntry, { type: "hook-finished" }>,
): void {
  const { run } = state;
  if (hook === "beforeSwitch" || hook === "afterSwitch") {
    state.switch?.finishedHooks.push(hook);
    if (run && state.switch?.purpose === "forward") run.handedOver = true;
  } else if (hook === "migrate") {
    if (run) run.migrated = true;
  } else {
    releaseOf(state, release).finishedHooks.push(hook);
  }
  if (run?.failure && diagnostics) run.failure.diagnostics = diagnostics;
}

export function foldRelease(state: State, entry: ReleaseEntry, { at }: Stamp): void {
  switch (entry.type) {
    case "condemned":
      return assign(releaseOf(state, entry.release), "condemned", at);
    case "postponed":
      releaseOf(state, entry.release).note = entry.reason;
      return;
    case "forgotten":
      if (state.holder === entry.release) setHolder(state, null, at);
      state.releases = state.releases.filter((release) => release.id !== entry.release);
      state.forgotten = [...state.forgotten, entry.release].slice(-FORGOTTEN_LIMIT);
      state.pins = state.pins.filter((pin) => pin.release !== entry.release);
      if (state.switch?.to === entry.release) state.switch = null;
      return;
    case "machine-chosen":
      releaseOf(state, entry.release).machines.sort(
        (a, b) => Number(b.id === entry.machine) - Number(a.id === entry.machine),
      );
      return;
    case "hook-started":
      return;
    case "hook-finished":
      return finishHook(state, entry);
  }
}
