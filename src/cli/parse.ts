import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CommanderError, type Command } from "commander";
import type { ErrorReport } from "../contracts/results.js";
import { packageRoot } from "../system/paths.js";
import type { CommandName, Flags, Invocation } from "./invocation.js";
import { createProgram } from "./program.js";

function ownVersion(): string {
  return (JSON.parse(readFileSync(join(packageRoot(), "package.json"), "utf8")) as { version: string }).version;
}

function usageError(complaint: string, command: Command | undefined): ErrorReport {
  const sentence = complaint
    .replace(/^error: /, "")
    .replace(/\.?(?:\n\((.*)\))?$/, (_, guess?: string) => (guess ? `. ${guess}` : "."));
  const hint = command
    ? `Write it as "cutover ${command.name()} ${command.usage()}". For examples, run \`cutover ${command.name()} --help\`.`
    : "For the list of commands, run `cutover --help`.";
  return { code: "usage", message: sentence.charAt(0).toUpperCase() + sentence.slice(1), hint };
}

/** Prints nothing, and never throws for bad usage. */
export function parse(argv: string[]): Invocation {
  const program = createProgram();
  const seen: { command?: Command; help: string } = { help: "" };
  const keep = (text: string): void => void (seen.help += text);
  program.hook("preSubcommand", (_, command) => void (seen.command = command));
  for (const command of [program, ...program.commands]) {
    command.exitOverride().configureOutput({ writeOut: keep, writeErr: keep, outputError: () => undefined });
  }
  for (const command of program.commands) command.action(() => undefined);

  let stop: CommanderError | undefined;
  try {
    program.parse(argv, { from: "user" });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    stop = error;
  }

  const { command } = seen;
  const { version, ...early } = program.opts<Flags & { version?: boolean }>();
  const invocation = {
    command: (command?.name() ?? null) as CommandName | null,
    args: command?.args ?? [],
    flags: { ...early, ...command?.opts<Flags>() },
  };
  if (!stop && !version) return invocation;

  // Parsing may have stopped short of the flag.
  invocation.flags.json = argv.slice(0, [...argv, "--"].indexOf("--")).includes("--json");
  const refuse = (complaint: string): Invocation => ({
    ...invocation,
    answer: { error: usageError(complaint, command) },
  });
  if (stop?.exitCode === 0) return { ...invocation, answer: { text: seen.help } };
  if (stop && stop.code !== "commander.help") return refuse(stop.message);
  // A pipeline must not take the version's exit code of 0 for a deploy's.
  if (command) return refuse("--version shows cutover's own version, and cannot go with a command");
  if (version) return { ...invocation, answer: { text: `${ownVersion()}\n` } };
  return refuse(`Name a command: ${program.commands.map((one) => one.name()).join(", ")}`);
}
