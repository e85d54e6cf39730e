// What `deploy` would do. It takes no lock and creates nothing, not even the store.
import type { DeployOptions } from "../contracts/environment.js";
import { CutoverError } from "../contracts/errors.js";
import type { PlanResult, StackPreview } from "../contracts/results.js";
import { driftError } from "../rollout/decision/drift.js";
import { planLayer, type Subject } from "../rollout/inputs.js";
import { hasListedStacks, isPerRelease, layersBefore, layersOf, releaseId, type Layer } from "../rollout/layout.js";
import type { Conclusion } from "../rollout/conclusion.js";
import { initialState } from "../rollout/model/fold-environment.js";
import { findRelease, withRole } from "../rollout/model/queries.js";
import type { Release, StackRecord } from "../rollout/model/state.js";
import { observeHolder } from "../rollout/observe.js";
import { probeAddress } from "../rollout/probe.js";
import type { Reader } from "../rollout/reader.js";
import { addressCallHash } from "../rollout/steps/address.js";
import { upOperation } from "../rollout/steps/context.js";
import { inspect } from "../rollout/steps/preflight.js";
import { wouldDiffer } from "../rollout/steps/stacks.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertVersion } from "../system/versions.js";
import type { Invocation } from "./command.js";
import { flagsOf } from "./deploy.js";
import { describeSteps } from "./plan-steps.js";

async function isSame(reader: Reader, release: Release): Promise<boolean> {
  const { config } = reader.world;
  if (!hasListedStacks(config, release)) return false;
  for (const layer of layersOf(config)) {
    if (isPerRelease(layer) && (await wouldDiffer(reader, release, layer))) return false;
  }
  return (
    release.role === "staged" ||
    (release.proven && (await probeAddress(reader, release.version, config)).kind === "passed")
  );
}

/** The staged or live release that `deploy` would keep. */
async function findTwin(reader: Reader, version: string): Promise<Release | null> {
  for (const release of [withRole(reader.state, "staged"), withRole(reader.state, "live")]) {
    if (release?.version === version && (await isSame(reader, release))) return release;
  }
  return null;
}

async function previewAddress(reader: Reader): Promise<StackPreview[]> {
  const { world, state } = reader;
  const { address, environmentId } = state;
  if (address && (address.stack === null || address.call === addressCallHash(reader))) return [];
  const call = world.router.addressProgram({
    environmentId,
    target: findRelease(state, state.holder)?.machines[0] ?? null,
  });
  return [
    {
      name: "address",
      changes: await world.engine.preview(address?.stack ?? null, call, upOperation(reader)),
      skipped: null,
    },
  ];
}

async function previewLayer(reader: Reader, release: Subject, layer: Layer): Promise<StackPreview> {
  const { world, state } = reader;
  const recordOf = (name: string): StackRecord | undefined =>
    [...state.shared, ...release.stacks].find((record) => record.name === name);
  try {
    const { call } = await planLayer(reader, release, layer);
    return {
      name: layer.name,
      changes: await world.engine.preview(recordOf(layer.name)?.stack ?? null, call, upOperation(reader)),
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
  call: Invocation,
  version: string,
  options: DeployOptions,
): Promise<Conclusion & Pick<PlanResult, "plan">> {
  const { world, signal } = call;
  const { clock, config, emit } = world;
  assertVersion(version);
  assertSecretsSet(config, "checks", "hooks", "build");
  const stored = await call.readCompatible();
  const reader = call.reader(stored ?? initialState(clock.randomId(8)));
  const { state } = reader;
  const flags = flagsOf(world, options);

  await world.keyring.passphrase();
  await inspect(world, stored, signal);
  const holder = await observeHolder(reader);
  const trouble = holder.kind === "unknown" ? holder.error : driftError(state, holder);
  if (trouble && !(await call.hasRunAdvanced(state))) throw trouble;
  if (state.freeze)
    emit({
      type: "warning",
      message: `The environment is frozen, so a deploy would be refused: ${state.freeze.reason}`,
    });

  emit({ type: "info", message: "Preflight passed. Asking Pulumi for previews." });
  const twin = flags.replace ? null : await findTwin(reader, version);
  const green = twin ?? { id: releaseId(state, clock.randomId(6)), version, stacks: [], machines: [] };
  const stacks = await previewAddress(reader);
  for (const layer of layersOf(config).filter(({ scope }) => scope === "shared" || (scope !== "ref" && !twin))) {
    const preview = await previewLayer(reader, green, layer);
    const losses = preview.changes.filter(({ operation }) => operation === "delete" || operation === "replace");
    if (losses.length > 0 && !flags.allowDelete) {
      emit({
        type: "warning",
        message: `The shared stack "${layer.name}" would lose resources, so the deploy needs --allow-delete.`,
      });
    }
    stacks.push(preview);
  }
  const steps = describeSteps({
    config,
    state,
    version,
    twin,
    promote: flags.promote,
    setsUpAddress: stacks[0]?.name === "address",
  });
  return { outcome: "ok", plan: { version, steps, stacks } };
}
