export * from "./config/authoring.js";
export type { Input } from "./config/inputs.js";
export type * from "./config/user-config.js";
export type { CheckResult } from "./contracts/checks.js";
export type {
  CheckFunction,
  CheckTarget,
  HookContext,
  HookFunction,
  MachineContext,
  Outputs,
  PlatformDefinition,
  ReadyFunction,
  StackContext,
  StackProgram,
} from "./contracts/config.js";
export type * from "./contracts/environment.js";
export { CutoverError } from "./contracts/errors.js";
export type { CutoverEvent } from "./contracts/events.js";
export * from "./contracts/results.js";
export type { Address, Machine, MachineStatus, TaggedMachine } from "./contracts/platform.js";
export type * from "./platforms/custom/types.js";
export type { DigitalOceanOptions } from "./platforms/digitalocean/options.js";
export type { Ec2Options } from "./platforms/ec2/options.js";
export type { LocalOptions } from "./platforms/local/options.js";
export { openEnvironment } from "./environment/open.js";
