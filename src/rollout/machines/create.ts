// The steps that bring up a release's stacks and the shared ones, and that compare an existing release with the config.
import type { ProgramCall } from "../../contracts/engine.js";
import { CutoverError, isStoreFault, toCutoverError } from "../../contracts/errors.js";
import type { Machine } from "../../contracts/platform.js";
import { isDoneWithin } from "../../system/deadline.js";
import { fact, remember } from "../loop/seen.js";
import { defineStep, type StepContext } from "../loop/step.js";
import type { BuiltFrom } from "../model/entries.js";
import { stackRecordFor, type Layer } from "../model/layout.js";
import { label, nameOf } from "../model/queries.js";
import { isBalancer } from "../model/shares.js";
import type { Release } from "../model/state.js";
import { ALL_AT_ONCE, upOperation, type Reader } from "../world.js";
import { planLayer, planMachine, sealInputs, type Origin } from "./inputs.js";
import { findDeath } from "./locate.js";
import { assertNoVariableLost } from "./lost-variables.js";
import { journalledOutputs, machinesIn } from "./outputs.js";

/** The stack is as the config would make it. Noted for each `stackKey`. */
export const SAME_STACK = fact("new-run");
/** Something about the release is not as the config would make it, so a deploy replaces it. */
export const DIFFERS = fact("new-run");

export interface StackArgs {
  release: Release;
  layer: Layer;
}

export function stackKey({ release, layer }: StackArgs): string {
  return `${release.id}/${layer.name}`;
}

/** The id of the release that owns the stack, or null for a shared stack. */
export function ownerOf({ release, layer }: StackArgs): string | null {
  return layer.scope === "shared" ? null : release.id;
}

interface CreateArgs extends StackArgs, Required<Origin> {
  /**
   * How long to wait for the cloud to confirm that the machines are as planned, before going on without. Null: no
   * limit.
   */
  verifyLimitMs: number | null;
  allowDelete: boolean;
}

export const createStep = defineStep<CreateArgs, null>({
  name: "create",
  perform(context, args) {
    const { release, layer } = args;
    const name = layer.scope === "machine" ? "create" : `stack ${layer.name}`;
    const title = layer.scope === "machine" ? `Create ${label(release)}` : titleOfStack(layer);
    return context.show(name, title, async () => {
      const machines = await create(context, args);
      return [null, machines?.map(({ id }) => `machine ${id}`).join(", ")];
    });
  },
  respond: (_, args) => [remember(SAME_STACK, stackKey(args))],
  describe({ release, layer }, { machineCount }) {
    if (layer.scope === "machine")
      return `Create ${machineCount === 1 ? "a machine" : `${machineCount} machines`} for ${nameOf(release)}`;
    return `${titleOfStack(layer)}${"ready" in layer && layer.ready ? ", and wait until it is ready" : ""}`;
  },
  async predict(args, { state, config, machineCount }, reader) {
    const { release, layer } = args;
    const imagined = Array.from({ length: machineCount }, (_, index) => ({ id: `${release.id}/${index}`, host: null }));
    const machines = layer.scope === "machine" ? imagined : undefined;
    const planning = machines && config.ssh && planMachine(reader, { ...release, stacks: [] }, args);
    // Planning fails for inputs that depend on a stack or a hook, since those have not run yet.
    const { builtFrom } = (await planning?.catch(() => null)) ?? {};
    const stack = stackRecordFor(config, state, release.id, layer);
    return {
      found: null,
      records: [
        { type: "stack-intended", release: ownerOf(args), record: stack, ...builtFrom },
        { type: "stack-created", release: ownerOf(args), name: layer.name, outputs: null, machines },
      ],
    };
  },
});

function titleOfStack({ scope, name }: Layer): string {
  return `${scope === "shared" ? "Bring up the shared" : "Create the"} stack ${name}`;
}

export function sayIfOwnInputs({ world }: Reader, { rebuild }: Origin, builtFrom: BuiltFrom | undefined): void {
  if (!rebuild || !builtFrom?.hasOwnInputs) return;
  const message = `${label(rebuild.target)} is rebuilt from the machine inputs that it ran on, which differ from today's config.`;
  world.emit({ type: "info", message });
}

async function create(context: StepContext, args: CreateArgs): Promise<Machine[] | undefined> {
  const { release, layer, rebuild } = args;
  const { call, builtFrom, sealed } = await planLayer(context, release, layer, args);
  sayIfOwnInputs(context, args, builtFrom);
  if (layer.scope === "machine" && !rebuild) await assertNoVariableLost(context, release);
  if (sealed) await sealInputs(context, release, sealed, args);
  return bringStackUp(context, args, call, builtFrom);
}

/** Journals the intent with `builtFrom`, and brings the stack up. Returns the machines if it is the machine stack. */
export async function bringStackUp(
  context: StepContext,
  args: Omit<CreateArgs, keyof Origin>,
  call: ProgramCall,
  builtFrom?: Partial<BuiltFrom> & { shape?: string },
): Promise<Machine[] | undefined> {
  const { world, state } = context;
  const { release, layer } = args;
  const { name } = layer;
  const isShared = layer.scope === "shared";
  const stack = stackRecordFor(world.config, state, release.id, layer);
  await context.record({ type: "stack-intended", release: ownerOf(args), record: stack, ...builtFrom });
  const options = {
    ...upOperation(context, stack.timeoutMs),
    fresh: !isShared,
    parallel: layer.scope === "machine" && isBalancer(world.router) ? ALL_AT_ONCE : undefined,
    refuseDeletes: isShared && !args.allowDelete,
  };
  const outputs = await world.engine.up(stack.stack, call, options).catch((error: unknown) => {
    throw isShared ? withRepairHint(error, name) : error;
  });
  context.outputs.set(stack.stack, outputs);
  const machines = layer.scope === "machine" ? machinesIn(outputs) : undefined;
  if (outputs.exposing?.length) {
    const message = `Pulumi's state holds a secret unencrypted, in ${outputs.exposing.join(", ")}. Have the project read that config as a secret, as with \`requireSecret\`.`;
    world.emit({ type: "warning", message });
  }
  if (machines) await verify(context, call, machines, args.verifyLimitMs);
  const kept = machines ? null : journalledOutputs(outputs);
  await context.record({ type: "stack-created", release: ownerOf(args), name, outputs: kept, machines });
  return machines;
}

async function verify(
  { world, signal }: Reader,
  call: ProgramCall,
  machines: Machine[],
  limitMs: number | null,
): Promise<void> {
  const verified = world.compute.verifyMachines?.(call, machines, signal);
  if (!verified || limitMs === null) return verified;
  await isDoneWithin(world.clock, limitMs, verified, signal).catch((error: unknown) => {
    if (!toCutoverError(error).transient || signal.aborted) throw error;
  });
}

/** Adds hints on how to repair a shared stack with `cutover pulumi`, since it cannot be thrown away and built anew. */
function withRepairHint(thrown: unknown, name: string): unknown {
  const error = toCutoverError(thrown);
  if (!(thrown instanceof CutoverError) || isStoreFault(error) || error.code === "would-delete") return thrown;
  const repairs = [
    `If a resource exists that the stack does not know, import it: \`cutover pulumi ${name} -- import --yes --protect=false <type> <name> <id>\`.`,
    `If the stack's state is out of date: \`cutover pulumi ${name} -- refresh --yes\`. Then run the same command again.`,
  ];
  const isProgramAtFault = error.code.startsWith("program-") || error.outcome === "invalid";
  const options = {
    hint: [error.hint, ...(isProgramAtFault ? [] : repairs)].filter(Boolean).join(" "),
    outcome: error.outcome,
    diagnostics: error.diagnostics,
    cause: error,
  };
  return new CutoverError(error.code, `The shared stack "${name}" failed: ${error.message}`, options);
}

export const compareStep = defineStep<StackArgs, "same" | "differs">({
  name: "compare",
  perform: compare,
  respond: (found, args) => [
    found === "same" ? remember(SAME_STACK, stackKey(args)) : remember(DIFFERS, args.release.id),
  ],
  describe: () => null,
  predict: async (args, _, reader) => ({ found: await compare(reader, args) }),
});

async function compare(reader: Reader, { release, layer }: StackArgs): Promise<"same" | "differs"> {
  const differs = await isDifferent(reader, release, layer).catch((error: unknown) => {
    // Some inputs cannot be worked out yet, such as an image that `beforeCreate` bakes. They count as different.
    if (error instanceof CutoverError && error.outcome === "invalid") return true;
    throw error;
  });
  return differs ? "differs" : "same";
}

async function isDifferent(context: Reader, release: Release, layer: Layer): Promise<boolean> {
  const { compute, engine } = context.world;
  const record = release.stacks.find(({ name }) => name === layer.name);
  const { call, builtFrom } = await planLayer(context, release, layer);
  if (layer.scope === "machine") {
    if (builtFrom?.fingerprint !== release.fingerprint || (await findDeath(context, release)) !== null) return true;
    if (compute.inputsAreComplete) return false;
  }
  // cutover cannot hash what a user's program reads, so it asks Pulumi for a preview.
  return !record || (await engine.preview(record.stack, call, upOperation(context, record.timeoutMs))).length > 0;
}
