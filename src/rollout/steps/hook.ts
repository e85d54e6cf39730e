// Running one of the user's hooks, and what it is told.
import type { HookContext, Outputs } from "../../contracts/config.js";
import { toCutoverError, CutoverError } from "../../contracts/errors.js";
import { isDoneWithin } from "../../system/deadline.js";
import type { StepOf } from "../decision/step.js";
import type { Observation } from "../decision/view.js";
import { outputsOf } from "../inputs.js";
import { layersBefore, layersOf } from "../layout.js";
import { certain, findRelease, withRole } from "../model/queries.js";
import { MACHINE } from "../model/state.js";
import { reportRelease, urlOf } from "../reports.js";
import { DONE, type StepContext } from "../session.js";
import { warnOfHalfRunMigration } from "./forewarn.js";

type HookStep = StepOf<"hook">;

/** A backend that hangs must not hold up a rollback for as long as an update may take. */
const OPTIONAL_READ_MS = 30_000;

/** Going back and cleaning up must work while a stack cannot be read, so their hooks get what there is. */
async function outputsFor(context: StepContext, { hook, release, mayFail }: HookStep): Promise<Outputs> {
  const { config } = context.world;
  const isEarly = hook.endsWith("Create") || config.hooks[hook]?.when === "before-create";
  const layers = isEarly ? layersBefore(config, MACHINE) : layersOf(config);
  if (!mayFail && hook !== "beforeDestroy") return outputsOf(context, release, layers);
  const outputs: Outputs = {};
  const timeoutMs = Math.min(config.upTimeoutMs, OPTIONAL_READ_MS);
  for (const layer of layers)
    Object.assign(outputs, await outputsOf(context, release, [layer], timeoutMs).catch(() => ({})));
  return outputs;
}

async function contextFor(context: StepContext, step: HookStep): Promise<HookContext> {
  const { world, state, signal } = context;
  const { hook, reason, key } = step;
  const counterpart = hook.endsWith("Switch") ? findRelease(state, state.switch?.from) : withRole(state, "live");
  const [release, other] = await Promise.all([
    reportRelease(context, step.release),
    counterpart && counterpart.id !== step.release.id ? reportRelease(context, counterpart) : null,
  ]);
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
    outputs: await outputsFor(context, step),
    error: state.run?.failure ? context.session.diagnostics.inFull(state.run.failure.message) : null,
  };
}

/** Null if the way back could wait no longer. The hook then runs on, and the next call takes it up again. */
async function attempt(context: StepContext, step: HookStep): Promise<string | null> {
  const { session, world } = context;
  const { hook, release, key, mayBeOvertaken } = step;
  const start = async (): Promise<string> => {
    const hookContext = await contextFor(context, step);
    context.signal.throwIfAborted();
    const onOutput = (line: string): void => world.emit({ type: "hook-output", hook, line });
    return world.hooks.run(certain(world.config.hooks[hook], `${hook} hook`), hookContext, onOutput);
  };
  let output: string | null = null;
  const earlier = session.runningHooks.get(key);
  await session.step(hook, `${earlier ? "Wait for" : "Run"} the ${hook} hook`, async () => {
    if (hook === "migrate") warnOfHalfRunMigration(context);
    if (!earlier) await session.record({ type: "hook-started", hook, release: release.id });
    const running = earlier ?? start();
    session.runningHooks.delete(key);
    if (mayBeOvertaken && !(await isDoneWithin(world.clock, session.patience.upTo(Infinity), running))) {
      session.runningHooks.set(key, running);
      return [DONE, "the address does not wait for it"];
    }
    output = await running;
    return [DONE];
  });
  return output;
}

export async function runHook(context: StepContext, step: HookStep): Promise<Observation> {
  const { session, world, state } = context;
  const { hook, release, mayFail } = step;
  const output = await attempt(context, step).catch((thrown: unknown) => {
    const { code, message, hint, diagnostics } = toCutoverError(thrown);
    if (code !== "hook-failed") throw thrown;
    // A command's message has its exit code, and a function's whatever it threw.
    const threw = Array.isArray(world.config.hooks[hook]?.run) ? undefined : /failed: (.+)\.$/s.exec(message)?.[1];
    const details = { hint: hint ?? undefined, diagnostics, quotes: threw ? [threw] : [], cause: thrown };
    if (!mayFail) throw new CutoverError(code, message, { outcome: "rejected", ...details });
    world.emit({ type: "warning", message });
    return diagnostics ?? "";
  });
  if (output === null) return { kind: "hook-overdue" };
  if (hook === "onFailure" && state.run)
    session.diagnostics.keep(state.run.id, Promise.resolve(output), { replaces: true });
  await session.record({ type: "hook-finished", hook, release: release.id });
  return DONE;
}
