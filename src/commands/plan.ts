// What `deploy` would do. It takes no lock and creates nothing, not even the store.
import type { DeployOptions } from "../contracts/environment.js";
import { CutoverError } from "../contracts/errors.js";
import type { PlanResult, StackPreview } from "../contracts/results.js";
import { tryQueries } from "../rollout/analysis/judge.js";
import { driftError } from "../rollout/decision/outcome.js";
import type { Conclusion } from "../rollout/decision/step.js";
import { assertProjects, planLayer, type Subject } from "../rollout/inputs.js";
import { layersBefore, releaseId, type Layer } from "../rollout/layout.js";
import { assertNoVariableLost } from "../rollout/lost-variables.js";
import { initialState } from "../rollout/model/ledger.js";
import { findRelease } from "../rollout/model/queries.js";
import type { StackRecord } from "../rollout/model/state.js";
import { observeRouting } from "../rollout/routing.js";
import { addressCall } from "../rollout/steps/address.js";
import { warnOfAdopted, warnOfHalfRunMigration } from "../rollout/steps/forewarn.js";
import { inspect } from "../rollout/steps/preflight.js";
import { upOperation, type Reader } from "../rollout/world.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertVersion } from "../system/versions.js";
import type { CommandContext } from "./command.js";
import { flagsOf, isSameDeploy, isSuperseded, mayOvertake } from "./deploy.js";
import { rehearse } from "./rehearsal.js";
import { describeRun, startOfRun } from "./runs.js";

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

export async function plan(
  context: CommandContext,
  version: string,
  options: DeployOptions,
): Promise<Conclusion & Pick<PlanResult, "plan">> {
  const { world, signal } = context;
  const { clock, config, emit } = world;
  assertVersion(version);
  assertSecretsSet(config, "checks", "hooks", "build");
  const stored = await context.readCompatible();
  const reader = context.reader(stored ?? initialState(clock.randomId(8)));
  const { state } = reader;
  const flags = flagsOf(world, options);
  if (isSuperseded(world, stored, flags)) return { outcome: "ok", plan: { version, steps: [], stacks: [] } };

  await assertProjects(world);
  await world.keyring.passphrase();
  await inspect(world, stored, signal);
  await tryQueries(reader, releaseId(state, "000000"), version);
  const routing = await observeRouting(reader);
  const trouble = routing.kind === "unknown" ? routing.error : driftError(state, routing);
  if (trouble && !(await context.hasRunAdvanced(state))) throw trouble;
  const warn = (message: string): void => emit({ type: "warning", message });
  if (state.freeze) warn(`The environment is frozen, so a deploy would be refused: ${state.freeze.reason}`);

  await warnOfAdopted(reader, version);
  warnOfHalfRunMigration(reader);

  emit({ type: "info", message: "Preflight passed. Asking Pulumi for previews." });
  const random = clock.randomId(6);
  const isResumed = state.run !== null && (await isSameDeploy(reader, state.run, version, flags));
  const start = isResumed ? null : startOfRun(world, state, { command: "deploy", version, options: flags }, random);
  const split = routing.kind === "known" && !trouble ? routing.split : state.traffic.seen;
  const overtakes = state.run !== null && mayOvertake(state, state.run, version);
  const all = await rehearse(reader, { start, overtakes, split, random });
  const isOvertaken = all.some(({ step }) => step.kind === "record" && step.entry.type === "overtaken");
  // A shared stack is brought up for each release that might be kept, and told of once.
  const last = all.flatMap(({ step }) => (step.kind === "create" ? step.release : [])).at(-1);
  const rehearsed = all.filter(({ step }) => step.kind !== "create" || step.release.id === last?.id);
  const stacks: StackPreview[] = [];
  for (const { step } of rehearsed) {
    if (step.kind === "address") stacks.push(await previewAddress(reader));
    if (step.kind !== "create") continue;
    const { layer, release } = step;
    const subject = findRelease(state, release.id) ?? { ...release, stacks: [], machines: [] };
    const preview = await previewLayer(reader, subject, layer);
    const losses = preview.changes.filter(({ operation }) => operation === "delete" || operation === "replace");
    if (losses.length > 0 && !flags.allowDelete)
      warn(`The shared stack "${layer.name}" would lose resources, so the deploy needs --allow-delete.`);
    stacks.push(preview);
  }
  const steps = [
    state.run &&
      `${isResumed ? "Resume" : isOvertaken ? "End" : "Unwind"} the unfinished \`${describeRun(state.run)}\``,
    ...config.stacks.map((stack) => (stack.scope === "ref" ? `Read the outputs of ${stack.ref}` : null)),
    ...rehearsed.map(({ words }) => words),
  ].filter((words) => words !== null);
  return { outcome: "ok", plan: { version, steps, stacks } };
}
