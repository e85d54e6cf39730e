// Updates a stack with an inline program, through the Automation API.
import type { ChildProcess } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { basename } from "node:path";
import { CommandError, LocalWorkspace, PulumiCommand, Stack, type PulumiFn } from "@pulumi/pulumi/automation/index.js";
import { failedReply } from "../cli-faults.js";
import type { Launch, ProgramRun, Reply } from "../protocol.js";
import { removeLogsOnExit, runCli, type RequestContext } from "./cli.js";
import { Transcript } from "./output.js";

/** Kept for the worker's life, because getting it starts the CLI to ask for its version. */
let pulumiCommand: PulumiCommand | undefined;

/**
 * The Automation API gives the CLI this process's variables too, which a program may have changed. Node leaves out a
 * variable whose value is undefined, so this makes the CLI get those of `launch` and no others.
 */
function exactVariables({ env }: Launch): Record<string, string> {
  const unset = Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined]));
  return { ...unset, ...env } as Record<string, string>;
}

async function selectStack({ launch, cliRoot, stack: name }: ProgramRun, context: RequestContext): Promise<Stack> {
  // The parent has checked the version already.
  pulumiCommand ??= await PulumiCommand.get({ root: cliRoot, skipVersionCheck: true });
  const envVars = exactVariables(launch);
  const stack = await Stack.select(name, await LocalWorkspace.create({ workDir: launch.cwd, envVars, pulumiCommand }));
  // Pulumi remembers the selection in a file in the user's home, one for each of our temporary folders. This removes it.
  await runCli({ launch, args: ["stack", "unselect"], echo: [] }, context);
  return stack;
}

/**
 * Has Node report each CLI process that the Automation API starts, until the returned function is called. The API tells
 * neither a process's id, which names its log, nor its exit code.
 */
function watchCliProcesses(onStart: (child: ChildProcess) => void): () => void {
  const listener = (message: unknown): void => {
    const child = (message as { process: ChildProcess }).process;
    child.once("spawn", () => {
      if (basename(child.spawnfile) === "pulumi") onStart(child);
    });
  };
  subscribe("child_process", listener);
  return () => unsubscribe("child_process", listener);
}

/** A failure of the CLI is returned in the reply. Any other failure is thrown. */
export async function upInline(run: ProgramRun, program: PulumiFn, context: RequestContext): Promise<Reply> {
  const transcript = new Transcript(["stdout", "stderr"]);
  let update: ChildProcess | undefined;
  const stopWatching = watchCliProcesses((child) => {
    removeLogsOnExit(child, run.launch, context);
    if (child.spawnargs[1] === "up") update ??= child;
  });
  try {
    const stack = await selectStack(run, context);
    // `up` would ignore a signal that is aborted already.
    context.interrupt.throwIfAborted();
    await stack.up({
      program,
      refresh: run.refresh,
      parallel: run.parallel,
      color: "never",
      showSecrets: false,
      signal: context.interrupt,
      onOutput: (text) => transcript.add("stdout", text),
      onError: (text) => transcript.add("stderr", text),
    });
    return transcript.end(0);
  } catch (error) {
    if (!(error instanceof CommandError)) throw error;
    // After the update, `up` reads the stack's outputs and history. We use neither, so only the update's exit code counts.
    if (update) return transcript.end(update.exitCode);
    // The error's message holds what the CLI printed, and then repeats it after "err?:".
    return failedReply({ exitCode: 1, stdout: "", stderr: error.message.split("\n err?:")[0] ?? "" });
  } finally {
    stopWatching();
  }
}
