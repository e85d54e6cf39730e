// The environment variables that tell a command hook about the run.
import type { HookContext } from "../contracts/config.js";
import type { ReleaseReport } from "../contracts/results.js";
import { excerpt } from "../system/printable.js";
import { MARKER } from "./processes.js";

const LONGEST_ERROR = 4000;

function describe(prefix: string, release: ReleaseReport | null): Record<string, string | null | undefined> {
  const machine = release?.machines[0];
  return {
    [`${prefix}_VERSION`]: release?.version,
    [`${prefix}_RELEASE`]: release?.id,
    [`${prefix}_HOST`]: machine?.host,
    [`${prefix}_URL`]: machine?.url,
  };
}

/**
 * Every variable is always set, and is empty where there is no value. A script can then use `set -u`, and a hook that
 * itself runs cutover passes no stale value on.
 */
export function hookVariables(context: HookContext): Record<string, string> {
  const machine = context.release.machines[0];
  const variables = {
    [MARKER]: context.key,
    CUTOVER_HOOK_NAME: context.hook,
    CUTOVER_APP: context.app,
    CUTOVER_ENV: context.environment,
    CUTOVER_ENVIRONMENT: context.environment,
    CUTOVER_REASON: context.reason,
    CUTOVER_KEY: context.key,
    CUTOVER_VERSION: context.version,
    CUTOVER_RELEASE: context.release.id,
    CUTOVER_MACHINE_ID: machine?.id,
    CUTOVER_MACHINE_HOST: machine?.host,
    CUTOVER_MACHINE_URL: machine?.url,
    ...describe("CUTOVER_FROM", context.from),
    ...describe("CUTOVER_TO", context.to),
    CUTOVER_ADDRESS: context.address,
    CUTOVER_URL: context.url,
    CUTOVER_ERROR: context.error && excerpt(context.error, LONGEST_ERROR),
    CUTOVER_OUTPUTS: JSON.stringify(context.outputs),
  };
  return Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, value ?? ""]));
}
