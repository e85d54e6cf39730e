// `loadEnv()`: finds a config's .env file, and sets its variables.
import { realpathSync, statSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { fileURLToPath } from "node:url";
import { invalid, messageOf, type CutoverError } from "../contracts/errors.js";
import { ifPossible } from "../system/attempts.js";
import { currentEvaluation, placeholderOf } from "../system/placeholders.js";
import { readText } from "../system/text-file.js";
import { parseEnvFile, type EnvContents } from "./env-syntax.js";

export const INVALID_ENV_FILE = "invalid-env-file";

/** A private key that lacks its quotes would give a fault for each of its lines. */
const MOST_FAULTS_SHOWN = 5;

// On the global object, because a config file may import another copy of this module than the one that loads it.
const LOADED = Symbol.for("cutover.loaded-variables");
type Loaded = Map<string, { value: string; file: string; config: string | undefined }>;
const loaded = ((globalThis as { [LOADED]?: Loaded })[LOADED] ??= new Map() as Loaded);

export function envFileError(faults: string[]): CutoverError {
  return invalid(INVALID_ENV_FILE, faults.join("\n"), "Correct the .env file, and run the command again.");
}

/** Null for code that is in no file, as with `node --eval`. */
function fileOfCaller(): string | null {
  const trace = { stack: "" };
  Error.captureStackTrace(trace, loadEnv);
  const place = /^\s+at (?:[^(/\n]*\()?((?:file:\/\/)?\/.*):\d+:\d+\)?$/.exec(trace.stack.split("\n")[1] ?? "")?.[1];
  const file = place?.startsWith("file:") ? fileURLToPath(place) : place;
  return file !== undefined && isAbsolute(file) ? file : null;
}

/** Looks beside the file that calls `loadEnv`, then beside the config, and then beside the target of a linked config. */
function findEnvFile(config: string | undefined): string | undefined {
  const files = [fileOfCaller(), config, config && ifPossible(() => realpathSync(config))];
  const folders = files.flatMap((file) => (file ? dirname(file) : []));
  // A folder named .env is a Python environment, and is passed over.
  return (folders.length > 0 ? folders : [process.cwd()])
    .map((folder) => join(folder, ".env"))
    .find((path) => statSync(path, { throwIfNoEntry: false })?.isDirectory() === false);
}

function read(file: string): EnvContents {
  try {
    return parseEnvFile(readText(file));
  } catch (error) {
    throw envFileError([`${file} cannot be read: ${messageOf(error)}`]);
  }
}

/** Where the variable's present value came from, if that was a .env file. */
function originOf(name: string): ReturnType<Loaded["get"]> {
  const origin = loaded.get(name);
  return origin?.value === process.env[name] ? origin : undefined;
}

/** A process has one environment, so a second app's config would deploy with the first one's token or database. */
function assertNoClash(file: string, config: string | undefined, { variables }: EnvContents): void {
  for (const [name, { value, line }] of variables) {
    const origin = originOf(name);
    if (!origin?.config || !config || origin.config === config || origin.file === file || origin.value === value)
      continue;
    throw invalid(
      INVALID_ENV_FILE,
      `${file}, line ${line}, sets a variable that this process has already loaded from ${origin.file}, with another value.`,
      "Open each of the two configs in a process of its own, or rename the variable in one.",
    );
  }
}

/**
 * Sets the variables of the .env beside the calling file, if there is one. Variables that are already set win. Throws if
 * a line cannot be read whole.
 */
export function loadEnv(): void;
export function loadEnv(...given: unknown[]): void {
  if (given.length > 0)
    throw invalid("invalid-config", "loadEnv() takes no argument.", "It reads the .env beside the file that calls it.");
  const { file: config, skippedLines, skippedVariables } = currentEvaluation() ?? {};
  const file = findEnvFile(config);
  if (file === undefined) return;
  const contents = read(file);
  assertNoClash(file, config, contents);

  const isSet = (name: string): boolean => Object.hasOwn(process.env, name) && originOf(name)?.file !== file;
  const faults = contents.faults.filter(({ name, isOnlyValue }) => !(isOnlyValue && name !== undefined && isSet(name)));
  const messages = faults.slice(0, MOST_FAULTS_SHOWN).map(({ line, problem }) => `${file}, line ${line}, ${problem}`);
  if (faults.length > 0 && !skippedLines) throw envFileError(messages);
  skippedLines?.push(...messages);

  // The file may have been edited since this process last loaded it.
  for (const name of loaded.keys()) if (!isSet(name)) Reflect.deleteProperty(process.env, name);
  for (const [name, { value }] of contents.variables) {
    if (isSet(name)) continue;
    process.env[name] = value;
    loaded.set(name, { value, file, config });
  }
  // A bad line's variable gets a placeholder. If it were left unset, the config could fall back to a default, such as
  // another store.
  for (const { name, line } of faults) {
    if (name === undefined || process.env[name] !== undefined) continue;
    const unset = { site: `${file}:${line}` };
    skippedVariables?.add(unset);
    process.env[name] = placeholderOf(unset);
  }
}
