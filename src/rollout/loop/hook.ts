// Running one of the user's hooks.
import type { HookContext, HookName, HookReason, Outputs } from "../../contracts/config.js";
import { CutoverError, toCutoverError } from "../../contracts/errors.js";
import { isDoneWithin } from "../../system/deadline.js";
import { reportRelease } from "../machines/report.js";
import { outputsOf } from "../machines/stack-context.js";
import { layersBefore, layersOf } from "../model/layout.js";
import { certain, findRelease, withRole } from "../model/queries.js";
import { urlOf } from "../model/reports.js";
import { MACHINE, type Release } from "../model/state.js";
import { warnOfHalfRunMigration } from "../service/warnings.js";
import { waitUpTo } from "./limits.js";
import { fact, remember } from "./seen.js";
import { defineStep, type StepContext } from "./step.js";

export interface HookArgs {
  hook: HookName;
  release: Release;
  reason: HookReason;
  /** Identifies this call to the hook. It stays the same when the hook is run again after a kill. */
  key: string;
  /** A failure is only a warning. */
  mayFail: boolean;
  /** The move goes ahead without the hook, if that takes longer than the way back can wait. */
  mayBeOvertaken?: boolean;
}

/** `beforeSwitch` has used up the way back's time, and goes on beside the move. */
export const HOOK_OVERDUE = fact("new-switch");

export const hookStep = defineStep<HookArgs, "finished" | "overdue">({
  name: "hook",
  perform: runHook,
  respond: (found) => (found === "overdue" ? [remember(HOOK_OVERDUE)] : []),
  describe: ({ hook }) => `Run the ${hook} hook`,
  predict: ({ hook, release }) => ({
    found: "finished",
    records: [{ type: "hook-finished", hook, release: release.id }],
  }),
});

/** A backend that hangs must not hold up a rollback for as long as an update may take. */
const OPTIONAL_READ_MS = 30_000;

/**
 * The stacks' outputs for a hook. Going back and cleaning up must work while a stack cannot be read, so their hooks get
 * only the outputs that can be.
 */
async function outputsFor(context: StepContext, { hook, release, mayFail }: HookArgs): Promise<Outputs> {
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

async function contextFor(context: StepContext, args: HookArgs): Promise<HookContext> {
  const { world, state, signal } = context;
  const { hook, reason, key } = args;
  const counterpart = hook.endsWith("Switch") ? findRelease(state, state.switch?.from) : withRole(state, "live");
  const [release, other] = await Promise.all([
    reportRelease(context, args.release),
    counterpart && counterpart.id !== args.release.id ? reportRelease(context, counterpart) : null,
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
    outputs: await outputsFor(context, args),
    error: state.run?.failure ? context.diagnostics.inFull(state.run.failure.message) : null,
  };
}

/**
 * Returns the hook's output, or null if the way back could wait no longer. The hook then runs on, and the next call
 * waits for it instead of starting it again.
 */
async function attempt(context: StepContext, args: HookArgs): Promise<string | null> {
  const { world } = context;
  const { hook, release, key, mayBeOvertaken } = args;
  const start = async (): Promise<string> => {
    const hookContext = await contextFor(context, args);
    context.signal.throwIfAborted();
    const onOutput = (line: string): void => world.emit({ type: "hook-output", hook, line });
    return world.hooks.run(certain(world.config.hooks[hook], `${hook} hook`), hookContext, onOutput);
  };
  let output: string | null = null;
  const earlier = context.runningHooks.get(key);
  await context.show(hook, `${earlier ? "Wait for" : "Run"} the ${hook} hook`, async () => {
    if (hook === "migrate") warnOfHalfRunMigration(context);
    if (!earlier) await context.record({ type: "hook-started", hook, release: release.id });
    const running = earlier ?? start();
    context.runningHooks.delete(key);
    if (mayBeOvertaken && !(await isDoneWithin(world.clock, waitUpTo(context, Infinity), running))) {
      context.runningHooks.set(key, running);
      return [null, "the address does not wait for it"];
    }
    output = await running;
    return [null];
  });
  return output;
}

async function runHook(context: StepContext, args: HookArgs): Promise<"finished" | "overdue"> {
  const { world, state, diagnostics: saved } = context;
  const { hook, release, mayFail } = args;
  // Finish fetching the failed machine's last output first, because the hook may remove its source.
  if (hook === "onFailure") await saved.settled(context.signal);
  const output = await attempt(context, args).catch((thrown: unknown) => {
    const { code, message, hint, diagnostics, quotes } = toCutoverError(thrown);
    if (code !== "hook-failed") throw thrown;
    const details = { hint: hint ?? undefined, diagnostics, quotes, cause: thrown };
    if (!mayFail) throw new CutoverError(code, message, { outcome: "rejected", ...details });
    world.emit({ type: "warning", message });
    return diagnostics ?? "";
  });
  if (output === null) return "overdue";
  if (hook === "onFailure" && state.run) saved.keep(state.run.id, Promise.resolve(output), { replaces: true });
  await context.record({ type: "hook-finished", hook, release: release.id });
  return "finished";
}
