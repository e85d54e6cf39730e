// A successful deploy's steps, in words.
import type { EnvironmentConfig, HookName } from "../contracts/config.js";
import { layersOf, type Layer } from "../rollout/layout.js";
import { label, withRole } from "../rollout/model/queries.js";
import type { Release, State } from "../rollout/model/state.js";
import { formatDuration } from "../system/durations.js";
import { describeRun } from "./runs.js";

interface Prospect {
  config: EnvironmentConfig;
  state: State;
  version: string;
  /** The staged or live release that would be kept. */
  twin: Release | null;
  promote: boolean;
  setsUpAddress: boolean;
}

function hook({ config }: Prospect, name: HookName): string[] {
  return config.hooks[name] ? [`Run the ${name} hook`] : [];
}

function bringUp(prospect: Prospect, layer: Layer): string[] {
  if (layer.scope === "ref") return [`Read the outputs of ${layer.ref}`];
  if (prospect.twin && layer.scope !== "shared") return [];
  if (layer.scope === "machine")
    return [
      ...hook(prospect, "beforeCreate"),
      `Create a machine for ${prospect.version}`,
      ...hook(prospect, "afterCreate"),
    ];
  const verb = layer.scope === "shared" ? "Bring up the shared" : "Create the";
  return [`${verb} stack ${layer.name}${layer.ready ? ", and wait until it is ready" : ""}`];
}

function retire(prospect: Prospect): string[] {
  const { config, state } = prospect;
  const blue = withRole(state, "live");
  if (!blue) return [];
  if (blue.adopted) return [`Leave ${label(blue)} running as the standby, since cutover did not build it`];
  if (config.keepBlueMs > 0 && blue.proven)
    return [`Keep ${label(blue)} on standby for ${formatDuration(config.keepBlueMs)}`];
  return [
    `Drain ${label(blue)} for ${formatDuration(config.drainMs)}`,
    ...hook(prospect, "beforeDestroy"),
    `Destroy ${label(blue)}`,
  ];
}

function takeTraffic(prospect: Prospect): string[] {
  const { config, version, twin, promote } = prospect;
  if (twin?.role === "live") return [`Keep ${label(twin)}, which is live and unchanged`];
  const check = `Check ${twin ? `the staged ${label(twin)}` : version} at its own address, until ${config.passes} rounds in a row pass`;
  if (!promote) return [check, "Leave it staged, for `cutover promote`"];
  return [
    check,
    ...hook(prospect, "beforeSwitch"),
    `Move the address to ${version}`,
    ...hook(prospect, "afterSwitch"),
    `Confirm it through the address, and watch it for ${formatDuration(config.watchMs)}`,
    ...retire(prospect),
  ];
}

export function describeSteps(prospect: Prospect): string[] {
  const { config, state, twin, setsUpAddress } = prospect;
  const staged = withRole(state, "staged");
  return [
    ...(state.run
      ? [`Resume the unfinished \`${describeRun(state.run)}\` if this is the same deploy, and otherwise unwind it`]
      : []),
    ...(setsUpAddress ? [state.address ? "Update the address" : "Set up the address"] : []),
    ...(staged && staged !== twin ? [`Discard the staged ${label(staged)}`] : []),
    ...layersOf(config).flatMap((layer) => bringUp(prospect, layer)),
    ...(twin ? [] : hook(prospect, "migrate")),
    ...takeTraffic(prospect),
  ];
}
