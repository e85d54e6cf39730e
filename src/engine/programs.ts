// What an operation runs: a program in the worker, or a user's project in its own language.
import type { ProgramCall, ProjectRun, StackOutputs } from "../contracts/engine.js";
import { CutoverError } from "../contracts/errors.js";
import { splitUrn } from "./cli-output.js";
import { readProjectFile, type ProjectFile } from "./project-file.js";
import { assertSdkIsUsable } from "./sdk-version.js";
import { configure, isConfidential } from "./stack-config.js";
import { plainTexts, readState, storedOutputs } from "./stack-state.js";
import type { Stack } from "./stack.js";
import { configDirectory, type Turn } from "./workspace.js";

export interface Program {
  call: ProgramCall;
  project?: ProjectRun;
  file?: ProjectFile;
}

/** Call it before any stack is touched. It throws if the project or the SDK cannot be used. */
export async function openProgram(turn: Turn, call: ProgramCall): Promise<Program> {
  if (!call.project) {
    await assertSdkIsUsable(turn);
    return { call };
  }
  const project = await call.project();
  return { call, project, file: await readProjectFile(project, configDirectory(turn)) };
}

/** The project file for a command that runs no program. A destroy must work even if the project or its config is gone. */
export async function projectFileOf(turn: Turn, stack: string): Promise<ProjectFile | undefined> {
  const place = turn.settings.projectOf?.(stack);
  const file = place && (await readProjectFile(place, configDirectory(turn)).catch(() => undefined));
  return file && { ...file, declared: {} };
}

export async function giveConfig(stack: Stack, { call, project }: Program): Promise<void> {
  if (project ?? call.config) await configure(stack, { ...call.config, ...project?.config }, call.confidential ?? []);
}

export function emptyProject({ key, dir }: ProjectRun, consequence = ""): CutoverError {
  const message = `The project of ${key}, in ${dir}, registered no resource. ${consequence}`.trim();
  return new CutoverError("program-empty", message, { hint: "To remove the stack, take it out of the config." });
}

/** Reads a project's outputs from the state, after a successful `up`. */
export async function outputsOfProject(stack: Stack, project: ProjectRun, call: ProgramCall): Promise<StackOutputs> {
  const state = await readState(stack);
  const resources = state?.resources ?? [];
  if (!project.mayBeEmpty && resources.every(({ type }) => type === "pulumi:pulumi:Stack")) throw emptyProject(project);
  const { values, hasSecrets } = await storedOutputs(stack, state);
  // We cannot mark a project's inputs as secret, so we report the resources in which it left a secret unencrypted.
  const exposing = resources
    .filter(({ inputs, outputs }) => isConfidential(plainTexts([inputs, outputs]), call.confidential ?? []))
    .map(({ urn, type }) => `${splitUrn(urn).name} (${type})`);
  return { values: project.outputsFrom(values), hasSecrets, exposing };
}
