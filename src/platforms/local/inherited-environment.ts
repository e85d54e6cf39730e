import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** The engine's own variables, and the markers by which cutover and CI runners end what a job left running. */
const NOT_INHERITED =
  /^(PULUMI_.*|NODE_CHANNEL_.*|CUTOVER_(ENGINE|HOOK|MACHINE|FORWARDER)|RUNNER_TRACKING_ID|JENKINS_(NODE|SERVER)_COOKIE)$/;

/** This process's environment, for a process that outlives the command. */
export function inheritedEnvironment(): NodeJS.ProcessEnv {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !NOT_INHERITED.test(name)));
  const isEngineFolder = (folder: string): boolean => existsSync(join(folder, "pulumi-resource-cutover"));
  const path = env.PATH?.split(delimiter).filter((folder) => !isEngineFolder(folder));
  return { ...env, PATH: path?.join(delimiter) };
}
