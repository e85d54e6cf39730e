export * from "./config/authoring.js";
export type {
  CustomAddress,
  CustomAddressContext,
  CustomCall,
  CustomMachine,
  CustomOptions,
  CustomReleaseContext,
} from "./config/platforms/custom.js";
export type { DigitalOceanOptions, DigitalOceanProgramOptions } from "./config/platforms/digitalocean.js";
export type { Ec2Options, Ec2ProgramOptions } from "./config/platforms/ec2.js";
export type { Input } from "./config/platforms/inputs.js";
export type { LocalOptions } from "./config/platforms/local.js";
export type { ReleaseProgramContext } from "./config/platforms/program.js";
export type { ProjectConfig, ProjectOptions } from "./config/project.js";
export type { ServiceOptions, SshOptions } from "./config/service.js";
export type * from "./config/user-config.js";
export type { AnalysisContext, AnalysisFunction, AnalysisVerdict, Counts, StepAnalysis } from "./contracts/analysis.js";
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
export { CutoverError, type ErrorCode } from "./contracts/errors.js";
export type { CutoverEvent } from "./contracts/events.js";
export * from "./contracts/results.js";
export type { Address, Machine, MachineStatus, TaggedMachine } from "./contracts/platform.js";
export { openEnvironment } from "./environment/open.js";
