// The Automation API, less its calls to the CLI that we can do without. test/engine counts the calls that remain.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LocalWorkspace, PulumiCommand, Stack, type PulumiFn } from "@pulumi/pulumi/automation/index.js";
import type { BareRun, ProgramRun, Reply } from "../protocol.js";
import { runCli } from "./output.js";

type Target = Pick<ProgramRun, "launch" | "cliVersion" | "stack"> & Partial<Pick<ProgramRun, "refresh" | "parallel">>;

const CLIENT = "--client=";

function serverAddress(upArguments: string[]): string {
  const client = upArguments.find((arg) => arg.startsWith(CLIENT));
  if (client === undefined) throw new Error("This version of @pulumi/pulumi runs inline programs in an unknown way.");
  return client.slice(CLIENT.length);
}

/**
 * `Stack.preview` has the CLI log its events to a temporary file, where a provider's message could leave a secret. So a
 * preview borrows from `Stack.up` only the server that runs the program.
 */
function previewArguments(upArguments: string[], { stack, refresh }: ProgramRun): string[] {
  const common = [
    "--stack",
    stack,
    "--color",
    "never",
    "--exec-kind",
    "auto.inline",
    CLIENT + serverAddress(upArguments),
  ];
  return ["preview", "--json", ...(refresh ? ["--refresh"] : []), ...common];
}

/** Serves the program while `callCli` runs, which gets the arguments of an `up`. */
async function whileServing(
  run: Target,
  program: PulumiFn,
  callCli: (upArguments: string[]) => Promise<Reply>,
): Promise<Reply> {
  let reply: Reply | undefined;
  // PulumiCommand's constructor is private, and its `get` asks the CLI for a version that the parent already knows.
  const pulumiCommand = Object.assign(Object.create(PulumiCommand.prototype) as PulumiCommand, {
    command: run.launch.command,
    // A string in place of a SemVer, which the SDK only turns back into text.
    version: run.cliVersion,
    async run(args: string[]): Promise<{ stdout: string; stderr: string; code: number }> {
      reply = await callCli(args);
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
    await stack.up({ program, refresh: run.refresh, parallel: run.parallel, color: "never" });
  } catch (error) {
    if (reply === undefined || reply.exitCode === 0) throw error;
  }
  if (reply === undefined) throw new Error("This version of @pulumi/pulumi did not start the CLI that it was given.");
  return reply;
}

/** Runs an inline program. The CLI's failure is in the reply, and anything else is thrown. */
export function runInline(run: ProgramRun, program: PulumiFn): Promise<Reply> {
  return whileServing(run, program, (args) => {
    const all = [...(run.preview ? previewArguments(args, run) : args), "--non-interactive"];
    return runCli(run.launch, all, run.preview ? ["stderr"] : ["stdout", "stderr"]);
  });
}

/**
 * Not every build of the CLI has a language host for Node, and one that has would list, and download, every provider that
 * is installed under the project. Not every such command has `--client`, so the project file names our server meanwhile.
 */
export function runBare(run: BareRun): Promise<Reply> {
  const file = join(run.launch.cwd, "Pulumi.yaml");
  const project = readFileSync(file, "utf8");
  const noProgram = (): Promise<void> => Promise.reject(new Error("This command must not run the stack's program."));
  return whileServing(run, noProgram, async (upArguments) => {
    const settings = JSON.parse(project) as { runtime: { options?: object } };
    // Providers get the options too, and a dynamic one finds its virtualenv by them.
    const runtime = { name: "client", options: { ...settings.runtime.options, address: serverAddress(upArguments) } };
    writeFileSync(file, JSON.stringify({ ...settings, runtime }));
    return runCli(run.launch, run.args, ["stdout", "stderr"]).finally(() => writeFileSync(file, project));
  });
}
