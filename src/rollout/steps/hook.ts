import type { HookContext, Outputs } from "../../contracts/config.js";
import { toCutoverError, CutoverError } from "../../contracts/errors.js";
import type { ReleaseReport } from "../../contracts/results.js";
import { journalText } from "../decision/failure.js";
import type { Action } from "../decision/step.js";
import { outputsOf } from "../inputs.js";
import { layersBefore, layersOf } from "../layout.js";
import { certain, findRelease, withRole } from "../model/queries.js";
import { MACHINE, type Release } from "../model/state.js";
import { reportRelease, urlOf } from "../reports.js";
import type { StepContext } from "./context.js";

type HookAction = Extract<Action, { kind: "hook" }>;

/** A backend that hangs must not hold up a rollback for as long as an update may take. */
const OPTIONAL_READ_MS = 30_000;

/** Going back and cleaning up must work while a stack cannot be read, so their hooks get what there is. */
async function outputsFor(context: StepContext, { hook, release, mayFail }: HookAction): Promise<Outputs> {
  const { config } = context.world;
  const layers = hook.endsWith("Create") ? layersBefore(config, MACHINE) : layersOf(config);
  if (!mayFail && hook !== "beforeDestroy") return outputsOf(context, release, layers);
  const outputs: Outputs = {};
  const timeoutMs = Math.min(config.upTimeoutMs, OPTIONAL_READ_MS);
  for (const layer of layers)
    Object.assign(outputs, await outputsOf(context, release, [layer], timeoutMs).catch(() => ({})));
  return outputs;
}

async function contextFor(context: StepContext, action: HookAction): Promise<HookContext> {
  const { world, state, signal } = context;
  const { hook, reason, key } = action;
  const release = await reportRelease(context, action.release);
  const report = async (other: Release | undefined): Promise<ReleaseReport | null> =>
    other && other.id !== release.id ? reportRelease(context, other) : null;
  const live = withRole(state, "live");
  const other = await report(hook.endsWith("Switch") ? findRelease(state, state.switch?.from) : live);
  const [from, to] = hook === "beforeDestroy" ? [release, other] : [other, release];
  return {
    hook,
    reason,
    key,
    release,
    from,
    to,
    signal,
    version: release.version,
    app: world.config.app,
    environment: world.config.environment,
    address: state.address?.address.host ?? null,
    url: urlOf(world.config, state),
    outputs: await outputsFor(context, action),
    error: state.run?.failure?.message ?? null,
  };
}

async function attempt(context: StepContext, action: HookAction): Promise<string> {
  const { session, world } = context;
  const { hook, release } = action;
  let output = "";
  await session.step(hook, `Run the ${hook} hook`, async () => {
    const hookContext = await contextFor(context, action);
    await session.record({ type: "hook-started", hook, release: release.id });
    const onOutput = (line: string): void => world.emit({ type: "hook-output", hook, line });
    output = await world.hooks.run(certain(world.config.hooks[hook], `${hook} hook`), hookContext, onOutput);
    return null;
  });
  return output;
}

export async function runHook(context: StepContext, action: HookAction): Promise<void> {
  const { session, world, state } = context;
  const { hook, release, mayFail } = action;
  const output = await attempt(context, action).catch((thrown: unknown) => {
    const { code, message, hint, diagnostics } = toCutoverError(thrown);
    if (code !== "hook-failed") throw thrown;
    if (!mayFail)
      throw new CutoverError(code, message, {
        outcome: "rejected",
        hint: hint ?? undefined,
        diagnostics,
        cause: thrown,
      });
    world.emit({ type: "warning", message });
    return diagnostics ?? "";
  });
  const diagnostics = hook === "onFailure" && output !== "" ? journalText(output) : undefined;
  await session.record({ type: "hook-finished", hook, release: release.id, diagnostics });
  session.facts.delete(`just passed ${release.id} ${state.moves}`);
}
