// The Automation API, less its calls to the CLI that we can do without. test/engine counts the calls that remain.
import { LocalWorkspace, Stack, PulumiCommand, type PulumiFn } from "@pulumi/pulumi/automation/index.js";
import type { ProgramRun, Reply } from "../protocol.js";
import { runCli } from "./run-cli.js";

/**
 * `Stack.preview` has the CLI log its events to a temporary file, where a provider's message could leave a secret. So a
 * preview borrows from `Stack.up` only the server that runs the program.
 */
function previewArguments(upArguments: string[], { stack, refresh }: ProgramRun): string[] {
  const client = upArguments.find((arg) => arg.startsWith("--client="));
  if (client === undefined) throw new Error("This version of @pulumi/pulumi runs inline programs in an unknown way.");
  const common = ["--stack", stack, "--color", "never", "--exec-kind", "auto.inline", client];
  return ["preview", "--json", ...(refresh ? ["--refresh"] : []), ...common];
}

/** Runs an inline program. The CLI's failure is in the reply, and anything else is thrown. */
export async function runInline(run: ProgramRun, program: PulumiFn): Promise<Reply> {
  let reply: Reply | undefined;
  // Its constructor is private, and its `get` asks the CLI for a version that the parent already knows.
  const pulumiCommand = Object.assign(Object.create(PulumiCommand.prototype) as PulumiCommand, {
    command: run.launch.command,
    // The SDK only turns it back into text.
    version: run.cliVersion,
    async run(args: string[]): Promise<{ stdout: string; stderr: string; code: number }> {
      const all = [...(run.preview ? previewArguments(args, run) : args), "--non-interactive"];
      reply = await runCli(run.launch, all, run.preview ? ["stderr"] : ["stdout", "stderr"]);
      if (reply.exitCode !== 0) throw new Error("The CLI failed.");
      return { stdout: reply.stdout, stderr: reply.stderr, code: 0 };
    },
  });

  const workspace = await LocalWorkspace.create({ workDir: run.launch.cwd, pulumiCommand });
  // The parent has made sure of the stack, and the outputs come from the program.
  workspace.selectStack = () => Promise.resolve();
  const stack = await Stack.select(run.stack, workspace);
  stack.outputs = () => Promise.resolve({});
  stack.info = () => Promise.resolve(undefined);
  try {
    await stack.up({ program, refresh: run.refresh, color: "never" });
  } catch (error) {
    if (reply === undefined || reply.exitCode === 0) throw error;
  }
  if (reply === undefined) throw new Error("This version of @pulumi/pulumi did not start the CLI that it was given.");
  return reply;
}
