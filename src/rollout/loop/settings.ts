// The settings that an environment keeps for life, since they say where its machines and its stacks are.
import { invalid } from "../../contracts/errors.js";
import { mask } from "../../system/secrets.js";
import { ownsAnything } from "../model/queries.js";
import type { Settings, State } from "../model/state.js";
import type { World } from "../world.js";

export function settingsOf({ identity, config }: World): Settings {
  const { backend, org } = config.pulumi;
  // A URL's query and user part are left out. They may hold credentials, and do not say where the state is.
  const place =
    backend
      ?.replace(/\?.*/s, "")
      .replace(/\/\/[^/]*@/, "//")
      .replace(/\/+$/, "") ?? "the store";
  return { platform: identity, backend: mask(org && backend ? `${place} (${org})` : place) };
}

export function assertSameSettings(world: World, state: State): void {
  if (!state.settings || !ownsAnything(state)) return;
  const [before, now] = [state.settings, settingsOf(world)];
  const show = (value: string | undefined): string => (value === undefined ? "unset" : `"${value}"`);
  const changes = Object.keys({ ...before.platform, ...now.platform })
    .filter((key) => before.platform[key] !== now.platform[key])
    .map((key) => `the platform's ${key} was ${show(before.platform[key])} and is now ${show(now.platform[key])}`);
  if (before.backend !== now.backend) changes.push(`Pulumi's backend was ${before.backend} and is now ${now.backend}`);
  if (changes.length === 0) return;
  throw invalid(
    "settings-changed",
    `The environment "${world.config.environment}" cannot change in place: ${changes.join(", and ")}.`,
    "Put the old settings back. To migrate, add a second environment with the new ones, deploy to it, point DNS at it, and then `cutover destroy` the old one.",
  );
}
