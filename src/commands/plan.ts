// `cutover plan`: says what `deploy` would do. It takes no lock and creates nothing, not even the store.
import type { DeployOptions } from "../contracts/environment.js";
import type { Actor, PlanResult } from "../contracts/results.js";
import {
  Forecast,
  observeRouting,
  preflightForPlan,
  previewStacks,
  warnOfAdopted,
  warnOfHalfRunMigration,
  type Conclusion,
  type Foreseen,
} from "../rollout/index.js";
import type { Entry } from "../rollout/model/entries.js";
import { initialState } from "../rollout/model/ledger.js";
import { driftError } from "../rollout/model/routing.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertVersion } from "../system/versions.js";
import type { CommandContext } from "./command.js";
import { flagsOf, isSameDeploy, isSuperseded, mayOvertake } from "./deploy.js";
import { describeRun, startOfRun } from "./runs.js";

/**
 * Forecasts what `deploy` would do: carry the open run on or, with `start`, get it out of the way and begin a new one.
 */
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
  const { world } = context;
  const { clock, config, emit } = world;
  assertVersion(version);
  assertSecretsSet(config, "checks", "hooks", "build");
  const stored = await context.readCompatible();
  const reader = context.reader(stored ?? initialState(clock.randomId(8)));
  const { state } = reader;
  const flags = flagsOf(world, options);
  if (isSuperseded(world, stored, flags)) return { outcome: "ok", plan: { version, steps: [], stacks: [] } };

  await preflightForPlan(reader, stored, version);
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
  const { told, stacks } = await previewStacks(reader, all, flags.allowDelete);
  const steps = [
    state.run &&
      `${isResumed ? "Resume" : isOvertaken ? "End" : "Unwind"} the unfinished \`${describeRun(state.run)}\``,
    ...config.stacks.map((stack) => (stack.scope === "ref" ? `Read the outputs of ${stack.ref}` : null)),
    ...told.map(({ words }) => words),
  ].filter((words) => words !== null);
  return { outcome: "ok", plan: { version, steps, stacks } };
}
