// Builds what a release's programs and hooks are given: its version, its id, and the outputs of earlier stacks.
import type { MachineContext, Outputs, StackContext } from "../../contracts/config.js";
import type { ExistingProject, StackOutputs } from "../../contracts/engine.js";
import { hasCode } from "../../contracts/errors.js";
import type { JsonObject } from "../../contracts/json.js";
import { layersOf, type Layer } from "../model/layout.js";
import { certain } from "../model/queries.js";
import type { Release } from "../model/state.js";
import type { Reader } from "../world.js";

/** The parts of a release that its programs need. A release that is only planned has them too. */
export type Subject = Pick<Release, "id" | "version" | "stacks" | "machines"> &
  Partial<Pick<Release, "fingerprint" | "closedDoors">>;

async function cached(reader: Reader, key: string, read: () => Promise<StackOutputs>): Promise<JsonObject> {
  const outputs = reader.outputs.get(key) ?? (await read());
  reader.outputs.set(key, outputs);
  return outputs.values;
}

export function projectOf(layer: Layer): ExistingProject | undefined {
  return "program" in layer && typeof layer.program === "object" ? layer.program : undefined;
}

/** Null for a stack that does not exist. */
async function outputsOfLayer(
  reader: Reader,
  release: Subject,
  layer: Layer,
  timeoutMs: number,
): Promise<JsonObject | null> {
  const { engine, config } = reader.world;
  const operation = { timeoutMs, signal: reader.signal };
  if (layer.scope === "machine") return null;
  if (layer.scope === "ref") {
    const reference = { ref: layer.ref, backend: layer.backend ?? config.pulumi.backend, passphrase: layer.passphrase };
    return cached(reader, `ref ${layer.name}`, () => engine.reference(reference, operation));
  }
  const record = (layer.scope === "shared" ? reader.state.shared : release.stacks).find(
    ({ name }) => name === layer.name,
  );
  if (!record || (record.status === "creating" && layer.scope === "release")) return null;
  if (record.outputs) return record.outputs;
  return cached(reader, record.stack, () => engine.outputs(record.stack, operation)).catch((error: unknown) => {
    // A shared stack's first `up` was cut off before the stack existed.
    if (record.status === "creating" && hasCode(error, "stack-not-found")) return null;
    throw error;
  });
}

export async function outputsOf(
  reader: Reader,
  release: Subject,
  layers = layersOf(reader.world.config),
  timeoutMs = reader.world.config.upTimeoutMs,
): Promise<Outputs> {
  const outputs: Outputs = {};
  for (const layer of layers) {
    const values = await outputsOfLayer(reader, release, layer, timeoutMs);
    if (values) outputs[layer.name] = projectOf(layer)?.withAliases(values) ?? values;
  }
  return outputs;
}

export async function machineContext(reader: Reader, release: Subject, layers: Layer[]): Promise<MachineContext> {
  const { app, environment } = reader.world.config;
  const version = certain(release.version, `version for ${release.id}`);
  return { app, environment, version, release: release.id, outputs: await outputsOf(reader, release, layers) };
}

/** `layers` are the stacks whose outputs it may see. */
export async function stackContext(reader: Reader, release: Subject, layers: Layer[]): Promise<StackContext> {
  const { environmentId, address } = reader.state;
  // A stack that is listed before the machines never sees any, even in a preview for a release that has them by now.
  const machines = layers.some(({ scope }) => scope === "machine") ? release.machines : [];
  return {
    ...(await machineContext(reader, release, layers)),
    environmentId,
    address: address?.address.host ?? null,
    machines,
  };
}
