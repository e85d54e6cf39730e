// The entry that starts a run.
import type { Entry } from "../model/entries.js";
import type { RunIntent, RunOptions, State } from "../model/state.js";
import type { World } from "../world.js";
import { settingsOf } from "./settings.js";

const STANDARD_OPTIONS: RunOptions = {
  promote: true,
  replace: false,
  keepFailed: false,
  irreversible: false,
  allowDelete: false,
  automatic: false,
};

export type Intent = Pick<RunIntent, "command" | "version"> &
  Partial<Pick<RunIntent, "green" | "target">> & { options?: Partial<RunOptions> };

export function startOfRun(world: World, state: State, intent: Intent, random: string): Entry {
  const { command, version, green = null, target = null, options } = intent;
  const id = `run${state.runCount + 1}-${random}`;
  const run = { id, command, version, green, target, options: { ...STANDARD_OPTIONS, ...options }, by: world.actor };
  return { type: "started", run, settings: settingsOf(world) };
}
