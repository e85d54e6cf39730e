// `cutover plan`: says what `deploy` would do. It takes no lock and creates nothing, not even the store.
import type { DeployOptions } from "../contracts/environment.js";
import type { PlanResult } from "../contracts/results.js";
import { forecastDeploy, type Conclusion } from "../rollout/index.js";
import { initialState } from "../rollout/model/ledger.js";
import { assertSecretsSet } from "../system/unset-secrets.js";
import { assertVersion } from "../system/versions.js";
import type { CommandContext } from "./command.js";
import { flagsOf, isSuperseded } from "./deploy.js";

export async function plan(
  context: CommandContext,
  version: string,
  options: DeployOptions,
): Promise<Conclusion & Pick<PlanResult, "plan">> {
  const { world } = context;
  const { clock, config } = world;
  assertVersion(version);
  assertSecretsSet(config, "checks", "hooks", "build");
  const stored = await context.readCompatible();
  const reader = context.reader(stored ?? initialState(clock.randomId(8)));
  const flags = flagsOf(world, options);
  if (isSuperseded(world, stored, flags)) return { outcome: "ok", plan: { version, steps: [], stacks: [] } };

  const { steps, stacks } = await forecastDeploy(context, reader, version, flags);
  return { outcome: "ok", plan: { version, steps, stacks } };
}
