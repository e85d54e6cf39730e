// Reading what format 2 stored. Format 3 adds kinds of entry and optional fields. It also has fields for two things that
// format 2 left to the reader: a run's phase, and that a release stays on purpose.
import type { Entry } from "./entries.js";
import type { Release, State } from "./state.js";

const ADOPTED_NOTE =
  "was adopted, so cutover does not destroy it. Once it is no longer needed, delete it and prune again.";

function keptFor(note: string | null): Pick<Release, "keptFor"> {
  return note?.endsWith(ADOPTED_NOTE) ? { keptFor: "adopted-machine" } : {};
}

/** A state of format 3 comes out as it is. */
export function stateFromFormat2(state: State): State {
  const { run, releases } = state;
  return {
    ...state,
    releases: releases.map((release) => ({ ...release, ...keptFor(release.note) })),
    run: run && { ...run, phase: run.outcome !== null ? "clean-up" : run.failure ? "back" : "forward" },
  };
}

/** An entry of format 3 comes out as it is. */
export function entryFromFormat2(entry: Entry): Entry {
  return entry.type === "postponed" ? { ...entry, ...keptFor(entry.reason) } : entry;
}
