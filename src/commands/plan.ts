// What `deploy` would do. It takes no lock and creates nothing, not even the store.
import type { DeployOptions } from "../contracts/environment.js";
import { CutoverError } from "../contracts/errors.js";
import type { Actor, PlanResult, StackPreview } from "../contracts/results.js";
import {
  addressCall,
  addressStep,
  assertNoVariableLost,
  assertProjects,
  checkPlatform,
  createStep,
  Forecast,
  observeRouting,
  planLayer,
  tryQueries,
  upOperation,
  warnOfAdopted,
  warnOfHalfRunMigration,
  type Conclusion,
  type Foreseen,
  type Reader,
  type Subject,
} from "../rollout/index.js";
import type { Entry } from "../rollout/model/entries.js";
import { layersBefore, releaseId, type Layer } from "../rollout/model/layout.js";
import { initialState } from "../rollout/model/ledger.js";
import { findRelease } from "../rollout/model/queries.js";
import { driftError } from "../rollout/model/routing.js";
import type { StackRecord } from "../rollout/model/state.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertVersion } from "../system/versions.js";
import type { CommandContext } from "./command.js";
import { flagsOf, isSameDeploy, isSuperseded, mayOvertake } from "./deploy.js";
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

/** As `deploy` would: carries the open run on, or gets it out of the way for the one that `start` begins. */
async function foresee(
  forecast: Forecast,
  start: Entry | null,
  { version, by }: { version: string; by: Actor },
): Promise<Foreseen[]> {
  if (start) {
    const { state } = forecast;
    if (state.run && mayOvertake(state, state.run, version)) await forecast.drive("settle");
    if (forecast.state.run) {
      forecast.record({ type: "stop-requested", request: { command: "deploy", forced: false, by } });
      await forecast.drive("settle");
    }
    forecast.record(start);
  }
  await forecast.drive("run");
  return forecast.actions;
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
  await checkPlatform(world, stored, signal);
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
  const all = await foresee(new Forecast(reader, split, random), start, { version, by: world.actor });
  const isOvertaken = all.some(({ action }) => action.kind === "record" && action.entry.type === "overtaken");
  // A shared stack is brought up for each release that might be kept, and told of once.
  const last = all.flatMap(({ action }) => createStep.argsOf(action)?.release ?? []).at(-1);
  const told = all.filter(({ action }) => (createStep.argsOf(action)?.release ?? last)?.id === last?.id);
  const stacks: StackPreview[] = [];
  for (const { action } of told) {
    if (addressStep.argsOf(action)) stacks.push(await previewAddress(reader));
    const { layer, release } = createStep.argsOf(action) ?? {};
    if (!layer || !release) continue;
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
    ...told.map(({ words }) => words),
  ].filter((words) => words !== null);
  return { outcome: "ok", plan: { version, steps, stacks } };
}
