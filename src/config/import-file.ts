// Finds the config file and evaluates it, whether the user's project is CommonJS or ESM.
import { existsSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { createJiti, type Jiti } from "jiti";
import { codeOf, CutoverError, invalid, messageOf } from "../contracts/errors.js";
import { CONFIG_FILE_NAMES } from "../system/paths.js";
import { duringEvaluation, type Evaluation } from "../system/placeholders.js";
import { readText } from "../system/text-file.js";
import { perhapsFromUnset } from "../system/unset-secrets.js";
import * as authoring from "./authoring.js";
import type { Fields } from "./fields.js";
import { InFunctions } from "./in-functions.js";
import { INVALID_ENV_FILE } from "./load-env.js";

export interface EvaluatedConfig extends Evaluation {
  inFunctions: InFunctions;
  /** The file's default export. */
  exported: Fields;
}

export function findConfigFile(given: string | undefined, cwd: string): string {
  if (given !== undefined) {
    const file = resolve(cwd, given);
    if (statSync(file, { throwIfNoEntry: false })?.isFile()) return file;
    throw invalid("config-not-found", `There is no config file at ${file}.`, "Check the path given to --config.");
  }
  for (let directory = resolve(cwd); ; directory = dirname(directory)) {
    const file = CONFIG_FILE_NAMES.map((name) => join(directory, name)).find((candidate) => existsSync(candidate));
    if (file) return file;
    if (directory === dirname(directory)) {
      const message = `There is no orchestrator.config.ts in ${resolve(cwd)} or above it.`;
      throw invalid("config-not-found", message, "Run `cutover init` to write one, or name one with --config.");
    }
  }
}

/** The line of the config at which an error was thrown, as ":12", where the stack shows it. */
function lineIn(file: string, error: unknown): string {
  const stack = error instanceof Error ? (error.stack ?? "") : "";
  return stack.includes(`${file}:`)
    ? (/^:\d+/.exec(stack.slice(stack.indexOf(`${file}:`) + file.length))?.[0] ?? "")
    : "";
}

/** `missingHint` is for an import that cannot be found. */
function createLoader(file: string, inFunctions: InFunctions | null): { jiti: Jiti; missingHint: string | null } {
  const options = {
    // A config may spell out a secret, so its compiled form is never written to disk.
    fsCache: false,
    moduleCache: false,
    // "cutover" is the copy that is running, so a config also works where the package is installed elsewhere.
    virtualModules: { cutover: authoring, ...inFunctions?.modules },
    transformOptions: { babel: { plugins: inFunctions ? [inFunctions.plugin] : [] } },
  };
  try {
    // As for tsc, the config's tsconfig holds for all that it imports. With `true`, each file's own would be read.
    return { jiti: createJiti(file, { ...options, tsconfigPaths: dirname(file) }), missingHint: null };
  } catch (error) {
    // A tsconfig may extend a package that a deploy job does not install, which must not stop a config that has no alias.
    const missingHint = `If that is an alias, mend the tsconfig, which cannot be read: ${messageOf(error)}`;
    return { jiti: createJiti(file, options), missingHint };
  }
}

function loadError(error: unknown, { file, calls }: Evaluation, missingHint: string | null): CutoverError {
  // `hasCode` would miss an error from another copy of cutover, which a file that the config imports may have loaded.
  if (codeOf(error) === INVALID_ENV_FILE)
    return invalid(INVALID_ENV_FILE, messageOf(error), (error as CutoverError).hint ?? undefined);
  const message = `${file}${lineIn(file, error)} could not be loaded: ${messageOf(error).replace(/\nRequire stack:.*/s, "")}`;
  const places = [...calls].map(({ site }) => `The config at ${site}`);
  if (places.length > 0) return perhapsFromUnset(message, places);
  const isMissing = ["MODULE_NOT_FOUND", "ERR_MODULE_NOT_FOUND"].includes(codeOf(error) ?? "");
  const hint = error instanceof CutoverError ? error.hint : isMissing ? missingHint : null;
  return invalid("config-unloadable", message, hint ?? "Correct the config, and run the command again.");
}

/** Evaluates the file anew on every call. Given `skippedLines`, a bad line of a .env file is added to it, and not thrown. */
export async function importConfigFile(file: string, skippedLines?: string[]): Promise<EvaluatedConfig> {
  const { source, ...first } = await evaluate(file, skippedLines, null);
  const unset = [...first.calls];
  const unfollowed = { ...first, inFunctions: new InFunctions(file, source, []) };
  if (unset.length === 0) return unfollowed;
  // Only now is it known which calls of `secret()` to follow. A config whose secrets are all set is compiled as it was written.
  const inFunctions = new InFunctions(
    file,
    source,
    unset.map(({ site }) => site),
  );
  // A config that cannot be run twice must still be able to roll back.
  const second = await evaluate(file, skippedLines && [], inFunctions).catch(() => null);
  if (!second) return unfollowed;
  inFunctions.settle();
  // A module that Node has cached keeps its placeholders from the first time.
  for (const call of unset) if (![...second.calls].some(({ site }) => site === call.site)) second.calls.add(call);
  return { ...second, skippedLines, inFunctions };
}

async function evaluate(
  file: string,
  skippedLines: string[] | undefined,
  inFunctions: InFunctions | null,
): Promise<Evaluation & { source: string; exported: Fields }> {
  const evaluation: Evaluation = { file, skippedLines, calls: new Set(), skippedVariables: new Set() };
  const { jiti, missingHint } = createLoader(file, inFunctions);
  let source: string;
  let exported: unknown;
  try {
    source = readText(file);
    exported = await duringEvaluation(evaluation, async () => {
      const module: unknown = await jiti.evalModule(source, { filename: file, async: true, forceTranspile: true });
      return (module as { default?: unknown } | null)?.default ?? module;
    });
  } catch (error) {
    throw loadError(error, evaluation, missingHint);
  }
  if (typeof exported === "object" && exported !== null && ("app" in exported || "environments" in exported))
    return { ...evaluation, source, exported };
  throw invalid(
    "config-unloadable",
    `${file} does not export a config.`,
    "End it with `export default defineConfig({ … })`.",
  );
}
