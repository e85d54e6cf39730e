// Parses the arguments into a command, or into the help or a usage error.
import { CommanderError, type Command } from "commander";
import type { ErrorReport } from "../contracts/results.js";
import { ownManifest } from "../system/paths.js";
import { createProgram, type CommandName, type Flags } from "./program.js";

/** What the command line asks for. The command is null where it names none that exists. */
export interface CommandLine {
  command: CommandName | null;
  args: string[];
  flags: Flags;
  /** The answer, where the command line alone gives it: a usage error, the help or the version. */
  answer?: { error: ErrorReport } | { text: string };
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
export function parse(argv: string[]): CommandLine {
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
  const commandLine = {
    command: (command?.name() ?? null) as CommandName | null,
    args: command?.args ?? [],
    flags: { ...early, ...command?.opts<Flags>() },
  };
  if (!stop && !version) return commandLine;

  // Parsing may have stopped before it reached --json.
  commandLine.flags.json = argv.slice(0, [...argv, "--"].indexOf("--")).includes("--json");
  const refuse = (complaint: string): CommandLine => ({
    ...commandLine,
    answer: { error: usageError(complaint, command) },
  });
  if (stop?.exitCode === 0) return { ...commandLine, answer: { text: seen.help } };
  if (stop && stop.code !== "commander.help") return refuse(stop.message);
  // `cutover --version deploy v2` must not exit with 0, which a pipeline would take for a successful deploy.
  if (command) return refuse("--version shows cutover's own version, and cannot go with a command");
  if (version) return { ...commandLine, answer: { text: `${ownManifest().version}\n` } };
  return refuse(`Name a command: ${program.commands.map((one) => one.name()).join(", ")}`);
}
