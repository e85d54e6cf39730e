// What must hold before anything is created.
import { attention, CutoverError, invalid } from "../../contracts/errors.js";
import type { TaggedMachine } from "../../contracts/platform.js";
import { isDoneWithin } from "../../system/deadline.js";
import { defaultStore, urlOfStore } from "../../system/store-names.js";
import { tryQueries } from "../analysis/judge.js";
import { isCounted } from "../analysis/meter.js";
import { straysAmong } from "../decision/clean-up.js";
import type { Observation } from "../decision/view.js";
import { assertProjects } from "../inputs.js";
import { releaseId } from "../layout.js";
import { withRole } from "../model/queries.js";
import { isBalancer } from "../model/shares.js";
import type { State } from "../model/state.js";
import { BRIEF_MS } from "../patience.js";
import type { StepContext } from "../session.js";
import type { World } from "../world.js";
import { assertDomainExists } from "./certify.js";
import { warnOfAdopted } from "./forewarn.js";

/** Machines with our app and environment names that another store, or a lost one, has built. */
export function strangersAmong(machines: TaggedMachine[], state: State | null): TaggedMachine[] {
  return machines.filter(
    ({ environmentId }) => environmentId !== state?.environmentId && !state?.strangers.includes(environmentId),
  );
}

export function assertNoStrangers(machines: TaggedMachine[], state: State | null): void {
  const strangers = strangersAmong(machines, state).map(
    ({ id, environmentId }) => `${id} (environment id ${environmentId})`,
  );
  if (strangers.length === 0) return;
  const message = `This app and environment have machines that the journal does not know: ${strangers.join(", ")}. They belong to another store, or to one that was lost.`;
  throw attention(
    "foreign-machines",
    message,
    "Point `state` at the store that built them, or run `cutover state move` on the machine that has it. If it is lost, run `cutover adopt`: cutover then deploys past them, and never destroys them.",
  );
}

/** Refuses what the router cannot do. No way back calls this. */
export function assertHonoured(world: World): void {
  const { config, router } = world;
  const refuse = (key: string, reason: string, hint: string): CutoverError =>
    invalid("invalid-config", `environments.${config.environment}.${key} ${reason}.`, hint);
  world.compute.assertCheckable?.();
  if (config.steps.length > 0 && !isBalancer(router)) {
    const hint = "Add `balancer` to the platform of a new environment, or leave `steps` out.";
    throw refuse("steps", "needs a balancer: without one, one machine has all the traffic", hint);
  }
  if (typeof config.maxErrorRate === "number" && !isCounted(world, config)) {
    const hint = "Requests are counted over HTTP on `local`, by an ALB, and with `service`. Otherwise use `analysis`.";
    throw refuse("maxErrorRate", "cannot be kept to, since nothing here counts requests", hint);
  }
}

/** Creates nothing. Returns the environment's machines. */
export async function inspect(world: World, state: State | null, signal: AbortSignal): Promise<TaggedMachine[]> {
  const { compute, router, engine, emit } = world;
  const engineIsReady = engine.preflight(signal);
  // It is awaited last, because the platform's errors say more.
  engineIsReady.catch(() => undefined);
  const machines = (await compute.findMachines?.(signal)) ?? [];
  assertNoStrangers(machines, state);
  await compute.preflight?.(signal);
  if (world.config.ssh) await world.remote.preflight(signal);
  for (const message of await router.preflight(state?.address?.address ?? null, signal))
    emit({ type: "warning", message });
  await engineIsReady;
  return machines;
}

/** A rollback's rebuild goes ahead if the cloud is slow to say, or cannot. What it needs will fail by itself. */
async function inspectBriefly({ world, state, signal }: StepContext): Promise<null> {
  await isDoneWithin(world.clock, BRIEF_MS, inspect(world, state, signal), signal).catch((error: unknown) => {
    if (!(error instanceof CutoverError) || error.outcome !== "error" || signal.aborted) throw error;
  });
  await world.engine.preflight(signal);
  return null;
}

/** The next deploy is often a pipeline's, which would find machines that its own store does not know. */
function warnOfLocalState({ config, emit }: World, state: State): void {
  const isOnCloud = config.platform.kind === "digitalocean" || config.platform.kind === "ec2";
  const folder = urlOfStore(defaultStore(config.directory));
  if (!isOnCloud || withRole(state, "live") || urlOfStore(config.state) !== folder) return;
  const message = `The state is on this machine alone, in ${folder}. Before a pipeline or anyone else deploys, run \`cutover state move s3://<bucket>/<prefix>\`.`;
  emit({ type: "warning", message });
}

export async function preflight(context: StepContext): Promise<Observation> {
  const { session, world, state, signal } = context;
  const observation = await session.step("preflight", "Preflight", async () => {
    await world.keyring.passphrase();
    if (state.run?.command === "deploy") {
      await assertProjects(world);
      await assertDomainExists(context);
      await warnOfAdopted(context, state.run.version ?? "");
      await tryQueries(context, releaseId(state, "000000"), state.run.version ?? "");
    }
    const machines =
      state.run?.command === "rollback" ? await inspectBriefly(context) : await inspect(world, state, signal);
    return [{ kind: "preflight-passed", mayHaveStrays: !machines || straysAmong(machines, state).strays.length > 0 }];
  });
  warnOfLocalState(world, state);
  const isListed = (name: string): boolean =>
    world.config.stacks.some((stack) => stack.name === name && stack.scope === "shared");
  for (const { name } of state.shared.filter((stack) => !isListed(stack.name) && !state.run?.options.allowDelete)) {
    const message = `The shared stack "${name}" has left the config, and stays as it is. Deploy with --allow-delete to destroy it.`;
    world.emit({ type: "warning", message });
  }
  return observation;
}
