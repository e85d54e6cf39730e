// Reading what format 2 stored. Format 3 adds kinds of entry and optional fields, and gives a run its phase.
import type { State } from "./state.js";

export function withPhase(state: State): State {
  const { run } = state;
  if (!run) return state;
  return { ...state, run: { ...run, phase: run.outcome !== null ? "clean-up" : run.failure ? "back" : "forward" } };
}
