// The order and the names of an environment's stacks.
import type { EnvironmentConfig, StackConfig } from "../../contracts/config.js";
import type { ExistingProject, ProjectPlace } from "../../contracts/engine.js";
import { maskForHash } from "../../system/secrets.js";
import { sha256 } from "../../system/sha256.js";
import { MACHINE, type Release, type StackRecord, type State } from "./state.js";

export type Layer = StackConfig | { scope: "machine"; name: typeof MACHINE };

/** The config's stacks and the machines' stack, in the order in which they are created. */
export function layersOf({ stacks }: EnvironmentConfig): Layer[] {
  const isLate = (stack: StackConfig): boolean => stack.scope !== "ref" && stack.afterMachine;
  return [...stacks.filter((stack) => !isLate(stack)), { scope: "machine", name: MACHINE }, ...stacks.filter(isLate)];
}

export function layersBefore(config: EnvironmentConfig, name: string): Layer[] {
  const layers = layersOf(config);
  return layers.slice(
    0,
    layers.findIndex((layer) => layer.name === name),
  );
}

/** Whether each release has a stack of its own for this layer. */
export function isPerRelease(layer: Layer): boolean {
  return layer.scope === "machine" || layer.scope === "release";
}

/** Whether the release has the stacks that today's config would give it. */
export function hasListedStacks(config: EnvironmentConfig, { stacks }: Pick<Release, "stacks">): boolean {
  const names = (list: { name: string }[]): string => list.map(({ name }) => name).join();
  return names(stacks) === names(layersOf(config).filter(isPerRelease));
}

/** The environment's id keeps two stores apart where they share a Pulumi backend. */
function stackName(config: EnvironmentConfig, state: State, ...parts: string[]): string {
  return [config.environment, state.environmentId, ...parts].join("-");
}

/**
 * The name of a stack that outlives releases. A destroyed stack's name is not used again, or a late destroy could hit
 * its successor.
 */
function lastingName(config: EnvironmentConfig, state: State, name: string): string {
  return stackName(config, state, state.generation === 0 ? name : `${name}.${state.generation}`);
}

export function addressStackName(config: EnvironmentConfig, state: State): string {
  return state.address?.stack ?? state.addressAttempt?.stack ?? lastingName(config, state, "address");
}

function layerStackName(config: EnvironmentConfig, state: State, release: string, { scope, name }: Layer): string {
  if (scope === "machine") return stackName(config, state, release);
  if (scope === "release") return stackName(config, state, release, name);
  return state.shared.find((record) => record.name === name)?.stack ?? lastingName(config, state, `shared-${name}`);
}

export function programKey(stack: string): string {
  return `stacks.${stack}.program`;
}

/** The Pulumi projects that the config names, each with a pattern for the ends of its stacks' names. */
export function projectsOf({ platform, stacks }: EnvironmentConfig): (ProjectPlace & { ending: string })[] {
  const anyRelease = "r\\d+-\\w+";
  const anyGeneration = "(\\.\\d+)?";
  const options = platform.options as Record<string, unknown> | undefined;
  const programs = [
    { key: "platform.program", program: options?.program, ending: anyRelease },
    { key: "platform.release", program: options?.release, ending: anyRelease },
    { key: "platform.address", program: options?.address, ending: `address${anyGeneration}` },
    ...stacks.map((stack) => ({
      key: programKey(stack.name),
      program: stack.scope === "ref" ? undefined : stack.program,
      ending: stack.scope === "shared" ? `shared-${stack.name}${anyGeneration}` : `${anyRelease}-${stack.name}`,
    })),
  ];
  return programs.flatMap(({ program, ...rest }) =>
    typeof program === "object" ? [{ ...rest, dir: (program as ExistingProject).dir }] : [],
  );
}

/** The project that today's config has for a stack of that name. */
export function projectOfStack(config: EnvironmentConfig, stack: string): ProjectPlace | undefined {
  const afterEnvironment = stack.slice(config.environment.length);
  return projectsOf(config).find(({ ending }) => new RegExp(`^-\\w+-${ending}$`).test(afterEnvironment));
}

/** The record that is journalled before the stack is created. */
export function stackRecordFor(config: EnvironmentConfig, state: State, release: string, layer: Layer): StackRecord {
  return {
    name: layer.name,
    stack: layerStackName(config, state, release, layer),
    above: layersBefore(config, layer.name).map(({ name }) => name),
    status: "creating",
    outputs: null,
    timeoutMs: ("timeoutMs" in layer ? layer.timeoutMs : null) ?? null,
  };
}

export function releaseId(state: Pick<State, "releaseCount"> | null, random: string): string {
  return `r${(state?.releaseCount ?? 0) + 1}-${random}`;
}

/** JSON with sorted keys, so that reordering a config does not change its hash. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_, inner: unknown) =>
    typeof inner === "object" && inner !== null && !Array.isArray(inner)
      ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1)))
      : inner,
  );
}

/** A hash for telling whether something has changed. Secrets are left out, because this hash has no key. */
export function plainHash(value: unknown): string {
  return sha256(maskForHash(canonicalJson(value))).slice(0, 16);
}
