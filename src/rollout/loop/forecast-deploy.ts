// For `cutover plan`: makes the checks that a deploy would, and says which steps it would take.
import type { Actor, StackPreview } from "../../contracts/results.js";
import { preflightForPlan } from "../machines/preflight.js";
import { isSameDeploy } from "../machines/sameness.js";
import type { Entry } from "../model/entries.js";
import { mayOvertake } from "../model/queries.js";
import { describeRun } from "../model/reports.js";
import { driftError } from "../model/routing.js";
import type { DeployFlags } from "../model/state.js";
import { warnOfAdopted, warnOfHalfRunMigration } from "../service/warnings.js";
import { observeRouting } from "../traffic/routing.js";
import type { Reader } from "../world.js";
import { Forecast, type Foreseen } from "./forecast.js";
import type { Invocation } from "./invocation.js";
import { previewStacks } from "./preview.js";
import { startOfRun } from "./start.js";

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

export async function forecastDeploy(
  invocation: Invocation,
  reader: Reader,
  version: string,
  flags: DeployFlags,
): Promise<{ steps: string[]; stacks: StackPreview[] }> {
  const { world, state } = reader;
  const { clock, config, emit } = world;
  await preflightForPlan(reader, invocation.state, version);
  const routing = await observeRouting(reader);
  const trouble = routing.kind === "unknown" ? routing.error : driftError(state, routing);
  if (trouble && !(await invocation.hasRunAdvanced(state))) throw trouble;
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
  return { steps, stacks };
}
