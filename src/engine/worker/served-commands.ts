// The CLI commands that need the server for inline programs, but for which the Automation API has no method that is safe.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { PulumiFn } from "@pulumi/pulumi/automation/index.js";
import type { CliCall, ProgramRun, Reply } from "../protocol.js";
import { runCli, type RequestContext } from "./cli.js";
import type { ProgramServer } from "./sdk-internals.js";

async function startServer(program: PulumiFn): Promise<ProgramServer> {
  const { startProgramServer } = await import("./sdk-internals.js");
  return startProgramServer(program);
}

/**
 * Up to CLI 3.205, `Stack.preview` has the events written to a temporary file, where a provider's message could leave a
 * secret.
 */
export async function previewInline(run: ProgramRun, program: PulumiFn, context: RequestContext): Promise<Reply> {
  const server = await startServer(program);
  const args = [
    ...["preview", "--json", ...(run.refresh ? ["--refresh"] : [])],
    ...["--stack", run.stack, "--non-interactive", "--color", "never"],
    ...["--exec-kind", "auto.inline", `--client=${server.address}`],
  ];
  try {
    return await runCli({ launch: run.launch, args, echo: ["stderr"] }, context);
  } finally {
    server.close();
  }
}

/**
 * Runs a command, such as `destroy`, that asks the project's language which plugins it needs. Some builds of the CLI have
 * no language host for Node, and the others would download every provider that is installed under the project. So our
 * server answers instead. Most of these commands have no `--client`, so the project file names the server while they run.
 */
export async function runWithoutLanguageHost(call: CliCall, context: RequestContext): Promise<Reply> {
  const noProgram = (): Promise<void> => Promise.reject(new Error("This command must not run the stack's program."));
  const server = await startServer(noProgram).catch(() => null);
  // A destroy must work with any SDK. If ours cannot serve, the CLI uses its own language host.
  if (server === null) return runCli(call, context);

  const file = join(call.launch.cwd, "Pulumi.yaml");
  const original = readFileSync(file, "utf8");
  const project = JSON.parse(original) as { runtime: { options?: object } };
  // The other options stay, because a dynamic provider finds its virtualenv by them.
  const runtime = { name: "client", options: { ...project.runtime.options, address: server.address } };
  try {
    writeFileSync(file, JSON.stringify({ ...project, runtime }));
    return await runCli(call, context);
  } finally {
    server.close();
    writeFileSync(file, original);
  }
}
