// Runs the Pulumi CLI directly. The Automation API would put config values on the command line, and decrypt each export.
import type { ChildProcess } from "node:child_process";
import { resolve } from "node:path";
import { execa } from "../../system/execa.js";
import { noteCall, removeClearLogs } from "../../system/pulumi-logs.js";
import { pulumiHome } from "../cli-versions.js";
import { closePipesAfterExit } from "../pipes.js";
import type { CliCall, Launch, Reply } from "../protocol.js";
import { Transcript } from "./output.js";

/** What the worker gives to the code that serves one request. */
export interface RequestContext {
  /** The engine's temporary folder. */
  scratch: string;
  /** When this is aborted, the CLI gets a SIGINT: it finishes the steps that it has begun, saves the state and stops. */
  interrupt: AbortSignal;
}

/** A newer CLI writes a log that may hold secrets. Call this as soon as the process has started. */
export function removeLogsOnExit(child: ChildProcess, { cwd, env }: Launch, { scratch }: RequestContext): void {
  const call = { folder: resolve(cwd, pulumiHome(env), "logs"), pid: child.pid ?? 0, startedAt: Date.now() };
  noteCall(scratch, call);
  child.once("exit", () => removeClearLogs(call));
}

export async function runCli({ launch, args, echo, input = "" }: CliCall, context: RequestContext): Promise<Reply> {
  const cli = execa(launch.command, args, {
    cwd: launch.cwd,
    env: launch.env,
    extendEnv: false,
    input,
    buffer: false,
    cancelSignal: context.interrupt,
    killSignal: "SIGINT",
    // The parent decides how long Pulumi may take to stop, and then kills the worker with all that it started.
    forceKillAfterDelay: false,
  });
  removeLogsOnExit(cli, launch, context);
  closePipesAfterExit(cli);
  const transcript = new Transcript(echo);
  for (const stream of ["stdout", "stderr"] as const)
    cli[stream].setEncoding("utf8").on("data", (text: string) => transcript.add(stream, text));

  const { exitCode, signal, cause } = await cli;
  const neverStarted = exitCode === undefined && signal === undefined;
  if (neverStarted) throw cause;
  return transcript.end(exitCode ?? null);
}
