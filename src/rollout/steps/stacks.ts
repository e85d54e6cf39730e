// Creating a release's stacks, bringing up shared ones, and telling whether an existing release would come out the same.
import { CutoverError, toCutoverError } from "../../contracts/errors.js";
import { planLayer } from "../inputs.js";
import { layersBefore, layerStackName, type Layer } from "../layout.js";
import { label, runOf } from "../model/queries.js";
import type { Release, StackRecord } from "../model/state.js";
import { findDeath, firstPass, probeAddress } from "../probe.js";
import { sealOrWarn } from "../sealed.js";
import type { Reader } from "../reader.js";
import { isFatal } from "../session.js";
import { upOperation, type StepContext } from "./context.js";
import { journalledOutputs, machinesIn } from "./outputs.js";

function titleFor(release: Release, layer: Layer): string {
  if (layer.scope === "machine") return `Create ${label(release)}`;
  return layer.scope === "shared" ? `Bring up the shared stack ${layer.name}` : `Create the stack ${layer.name}`;
}

/** A shared stack cannot be thrown away and built anew, so its errors say how to mend it without a shell on a server. */
function withRepairHint(thrown: unknown, name: string): unknown {
  const error = toCutoverError(thrown);
  if (!(thrown instanceof CutoverError) || isFatal(error) || error.code === "would-delete") return thrown;
  const repairs = [
    `If a resource exists that the stack does not know, import it: \`cutover pulumi ${name} -- import --yes --protect=false <type> <name> <id>\`.`,
    `If the stack's state is out of date: \`cutover pulumi ${name} -- refresh --yes\`. Then run the same command again.`,
  ];
  const isProgramAtFault = error.code.startsWith("program-");
  const options = {
    hint: [error.hint, ...(isProgramAtFault ? [] : repairs)].filter(Boolean).join(" "),
    outcome: error.outcome,
    diagnostics: error.diagnostics,
    cause: error,
  };
  return new CutoverError(error.code, `The shared stack "${name}" failed: ${error.message}`, options);
}

export async function create(context: StepContext, release: Release, layer: Layer): Promise<void> {
  const { session, world, state } = context;
  const { config, engine } = world;
  const { name } = layer;
  const isShared = layer.scope === "shared";
  const owner = isShared ? null : release.id;
  const record: StackRecord = {
    name,
    stack: layerStackName(config, state, release.id, layer),
    above: layersBefore(config, name).map((lower) => lower.name),
    status: "creating",
    outputs: null,
    timeoutMs: ("timeoutMs" in layer ? layer.timeoutMs : null) ?? null,
  };
  await session.step(layer.scope === "machine" ? "create" : `stack ${name}`, titleFor(release, layer), async () => {
    const { target, options: flags } = runOf(state);
    const { call, builtFrom, sealed } = await planLayer(context, release, layer, flags.currentConfig ? null : target);
    if (target && builtFrom?.hasOwnInputs) {
      const message = `${label(target)} is rebuilt from the machine inputs that it ran on, which differ from today's config.`;
      world.emit({ type: "info", message });
    }
    if (sealed) await sealOrWarn(context, release, "inputs", sealed);
    await session.record({ type: "stack-intended", release: owner, record, ...builtFrom });
    const options = {
      ...upOperation(context, record.timeoutMs),
      fresh: !isShared,
      refuseDeletes: isShared && !runOf(state).options.allowDelete,
    };
    const outputs = await engine.up(record.stack, call, options).catch((error: unknown) => {
      throw isShared ? withRepairHint(error, name) : error;
    });
    session.outputs.set(record.stack, outputs);
    const machines = layer.scope === "machine" ? machinesIn(outputs) : undefined;
    await session.record({
      type: "stack-created",
      release: owner,
      name,
      outputs: machines ? null : journalledOutputs(outputs),
      machines,
    });
    return machines?.map(({ id }) => `machine ${id}`).join(", ") ?? null;
  });
  if (isShared) session.facts.add(`same ${release.id}/${name}`);
}

async function isDifferent(context: Reader, release: Release, layer: Layer): Promise<boolean> {
  const { compute, engine } = context.world;
  const record = release.stacks.find(({ name }) => name === layer.name);
  const { call, builtFrom } = await planLayer(context, release, layer);
  if (layer.scope === "machine") {
    if (builtFrom?.fingerprint !== release.fingerprint || (await findDeath(context, release)) !== null) return true;
    if (compute.inputsAreComplete) return false;
  }
  // What a user's program reads cannot be hashed, so Pulumi is asked.
  return !record || (await engine.preview(record.stack, call, upOperation(context, record.timeoutMs))).length > 0;
}

/** Inputs that cannot be worked out yet, such as an image that `beforeCreate` bakes, are not known to be the same. */
export function wouldDiffer(reader: Reader, release: Release, layer: Layer): Promise<boolean> {
  return isDifferent(reader, release, layer).catch((error: unknown) => {
    if (error instanceof CutoverError && error.outcome === "invalid") return true;
    throw error;
  });
}

export async function compare(context: StepContext, release: Release, layer: Layer): Promise<void> {
  const differs = await wouldDiffer(context, release, layer);
  context.session.facts.add(differs ? `differs ${release.id}` : `same ${release.id}/${layer.name}`);
}

export async function verifyLive(context: StepContext, live: Release): Promise<void> {
  const { session, world, state } = context;
  await session.step("verify", `See whether the address serves ${label(live)}`, async () => {
    const { kind, reason } = await firstPass(context, () => probeAddress(context, live.version, world.config));
    session.facts.add(kind === "passed" ? `confirmed ${live.id} ${state.moves}` : `differs ${live.id}`);
    return kind === "passed" ? "it does" : `it does not, so it will be replaced: ${reason}`;
  });
}
