// For `cutover plan`: what Pulumi says that each stack of a forecast would change.
import { CutoverError } from "../../contracts/errors.js";
import type { StackPreview } from "../../contracts/results.js";
import { createStep } from "../machines/create.js";
import { planLayer } from "../machines/inputs.js";
import { assertNoVariableLost } from "../machines/lost-variables.js";
import type { Subject } from "../machines/stack-context.js";
import { layersBefore, type Layer } from "../model/layout.js";
import { findRelease } from "../model/queries.js";
import type { StackRecord } from "../model/state.js";
import { takeStep } from "../spare/take.js";
import { addressCall, addressStep } from "../traffic/address.js";
import { upOperation, type Reader } from "../world.js";
import type { Foreseen } from "./forecast.js";

/** Returns the actions that are worth telling, and the previews of their stacks. */
export async function previewStacks(
  reader: Reader,
  all: Foreseen[],
  allowDelete: boolean,
): Promise<{ told: Foreseen[]; stacks: StackPreview[] }> {
  // A forecast brings up a shared stack once for each release that might be kept. Only the last release's stacks are
  // shown.
  const last = all
    .flatMap(({ action }) => (createStep.argsOf(action) ?? takeStep.argsOf(action))?.release ?? [])
    .at(-1);
  const told = all.filter(({ action }) => (createStep.argsOf(action)?.release ?? last)?.id === last?.id);
  const stacks: StackPreview[] = [];
  for (const { action } of told) {
    if (addressStep.argsOf(action)) stacks.push(await previewAddress(reader));
    const { layer, release } = createStep.argsOf(action) ?? {};
    if (!layer || !release) continue;
    const stored = findRelease(reader.state, release.id) ?? { ...release, stacks: [], machines: [] };
    const subject = { ...stored, version: release.version };
    const preview = await previewLayer(reader, subject, layer);
    if (!allowDelete && preview.changes.some(({ operation }) => operation === "delete" || operation === "replace")) {
      const message = `The shared stack "${layer.name}" would lose resources, so the deploy needs --allow-delete.`;
      reader.world.emit({ type: "warning", message });
    }
    stacks.push(preview);
  }
  return { told, stacks };
}

async function previewAddress(reader: Reader): Promise<StackPreview> {
  const { world, state } = reader;
  const changes = await world.engine.preview(state.address?.stack ?? null, addressCall(reader), upOperation(reader));
  return { name: "address", changes, skipped: null };
}

async function previewLayer(reader: Reader, release: Subject, layer: Layer): Promise<StackPreview> {
  const { world, state } = reader;
  const recordOf = (name: string): StackRecord | undefined =>
    [...state.shared, ...release.stacks].find((record) => record.name === name);
  try {
    const planned = await planLayer(reader, release, layer);
    if (layer.scope === "machine") await assertNoVariableLost(reader, release);
    return {
      name: layer.name,
      changes: await world.engine.preview(recordOf(layer.name)?.stack ?? null, planned.call, upOperation(reader)),
      skipped: null,
    };
  } catch (error) {
    const missing = layersBefore(world.config, layer.name).filter(
      ({ scope, name }) => scope !== "ref" && (recordOf(name)?.status ?? "creating") === "creating",
    );
    const awaited = [
      ...missing.map(({ name }) => `the stack ${name}`),
      ...(layer.scope === "machine" && world.config.hooks.beforeCreate ? ["the beforeCreate hook"] : []),
    ];
    if (!(error instanceof CutoverError) || awaited.length === 0) throw error;
    return {
      name: layer.name,
      changes: [],
      skipped: `It may need what only a deploy gets from ${awaited.join(", ")}. ${error.message}`,
    };
  }
}
