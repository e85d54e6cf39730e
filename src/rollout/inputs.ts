// What flows into a release's programs and hooks: earlier stacks' outputs, and the machine inputs.
import type { MachineContext, Outputs, StackContext } from "../contracts/config.js";
import type { ProgramCall, StackOutputs } from "../contracts/engine.js";
import { codeOf } from "../contracts/errors.js";
import type { JsonObject } from "../contracts/json.js";
import { canonicalJson, layersBefore, layersOf, type Layer } from "./layout.js";
import { certain } from "./model/queries.js";
import { blueprintOf, carryOver, ownInputsOf } from "./own-inputs.js";
import type { Sealed } from "./sealed.js";
import type { BuiltFrom } from "./model/entries.js";
import { MACHINE, type PastRelease, type Release } from "./model/state.js";
import type { Reader } from "./reader.js";

/** A release as far as its programs care, so that one which is only planned will do. */
export type Subject = Pick<Release, "id" | "version" | "stacks" | "machines">;

async function cached(reader: Reader, key: string, read: () => Promise<StackOutputs>): Promise<JsonObject> {
  const outputs = reader.outputs.get(key) ?? (await read());
  reader.outputs.set(key, outputs);
  return outputs.values;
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
    // A shared stack's first `up` was cut off before the stack came to be.
    if (record.status === "creating" && codeOf(error) === "stack-not-found") return null;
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
    if (values) outputs[layer.name] = values;
  }
  return outputs;
}

async function machineContext(reader: Reader, release: Subject, layers: Layer[]): Promise<MachineContext> {
  const { app, environment } = reader.world.config;
  const version = certain(release.version, `version for ${release.id}`);
  return { app, environment, version, release: release.id, outputs: await outputsOf(reader, release, layers) };
}

/** `layers` are the stacks whose outputs it may see. */
export async function stackContext(reader: Reader, release: Subject, layers: Layer[]): Promise<StackContext> {
  const { environmentId, address } = reader.state;
  // Before the machine a stack sees none, also when it is previewed for a release that has one by now.
  const machines = layers.some(({ scope }) => scope === "machine") ? release.machines : [];
  return {
    ...(await machineContext(reader, release, layers)),
    environmentId,
    address: address?.address.host ?? null,
    machines,
  };
}

export interface MachinePlan {
  call: ProgramCall;
  builtFrom: BuiltFrom;
  sealed: Sealed["inputs"];
}

/** The machine's program, and the inputs that it is given: today's, unless it `restores` a release that ran on others. */
export async function planMachine(
  reader: Reader,
  release: Subject,
  restores: PastRelease | null = null,
): Promise<MachinePlan> {
  const { compute, keyring, config } = reader.world;
  const context = await machineContext(reader, release, layersBefore(config, MACHINE));
  const own = restores && (await ownInputsOf(reader, restores));
  const inputs = restores && own ? carryOver(reader, restores, own, context) : await compute.machineInputs(context);
  return {
    call: compute.releaseProgram({ environmentId: reader.state.environmentId, context, inputs }),
    builtFrom: {
      fingerprint: await keyring.digest(canonicalJson(inputs)),
      blueprint: (await keyring.digest(blueprintOf(inputs, context))).slice(0, 16),
      hasOwnInputs: own ? true : undefined,
    },
    sealed: { inputs, outputs: context.outputs },
  };
}

export async function planLayer(
  reader: Reader,
  release: Subject,
  layer: Layer,
  restores: PastRelease | null = null,
): Promise<Pick<MachinePlan, "call"> & Partial<MachinePlan>> {
  if (layer.scope === "machine") return planMachine(reader, release, restores);
  const context = await stackContext(reader, release, layersBefore(reader.world.config, layer.name));
  return { call: { program: "user", args: { name: layer.name, context: { ...context } } } };
}
