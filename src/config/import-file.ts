// Finds the config file and evaluates it, whether the user's project is CommonJS or ESM.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { createJiti } from "jiti";
import { codeOf, CutoverError, invalid, messageOf } from "../contracts/errors.js";
import { ifPossible } from "../system/attempts.js";
import { cacheDirectory, CONFIG_FILE_NAMES } from "../system/paths.js";
import { revealsSecret } from "../system/secrets.js";
import { sha256 } from "../system/sha256.js";
import { readText } from "../system/text-file.js";
import { allowingUnsetSecrets, perhapsFromUnset, siteOf } from "../system/unset-secrets.js";
import * as authoring from "./authoring.js";
import { INVALID_ENV_FILE } from "./load-env.js";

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

/** A private folder for the file's compiled form, which saves loading the compiler. Null if none can be made. */
function compileCache(file: string): string | null {
  const directory = join(cacheDirectory(), "config", sha256(file).slice(0, 16));
  ifPossible(() => mkdirSync(directory, { recursive: true, mode: 0o700 }));
  return existsSync(directory) ? directory : null;
}

/**
 * Whether code, compiled or not, passes `secret` anything but a plain environment variable. Its text is all there is to
 * go by, because a call inside a function marks the value only when that function runs, which may be never.
 */
function maySpellOutSecret(code: string): boolean {
  return /\bsecret\)?\((?!\s*process\.env(\.\w+|\[["']\w+["']\])[\s,!]*\))/.test(code);
}

/** A secret that is written out in the config, or in a file that it imports, must not stay behind in the cache. */
function scrubCache(directory: string): void {
  for (const path of readdirSync(directory).map((name) => join(directory, name))) {
    const code = readFileSync(path, "utf8");
    if (revealsSecret(code) || maySpellOutSecret(code)) rmSync(path, { force: true });
  }
}

/** The line of the config at which an error was thrown, as ":12", where the stack shows it. */
function lineIn(file: string, error: unknown): string {
  const stack = error instanceof Error ? (error.stack ?? "") : "";
  return stack.includes(`${file}:`)
    ? (/^:\d+/.exec(stack.slice(stack.indexOf(`${file}:`) + file.length))?.[0] ?? "")
    : "";
}

/**
 * The file's default export, and the calls of `secret` that got a placeholder. It is evaluated anew on every call. Given
 * `skippedLines`, a bad line of a .env file is added to that list instead of being thrown.
 */
export async function importConfigFile(
  file: string,
  skippedLines?: string[],
): Promise<{ exported: Record<string, unknown>; calls: number[] }> {
  const calls: number[] = [];
  const cache = compileCache(file);
  let exported: unknown;
  let aboutAliases: string | null = null;
  try {
    const source = readText(file);
    // "cutover" is the copy that is running, so a config also works where the package is installed elsewhere.
    const options = {
      fsCache: cache !== null && !maySpellOutSecret(source) && cache,
      moduleCache: false,
      virtualModules: { cutover: authoring },
    };
    let jiti = createJiti(file, options);
    try {
      // As for tsc, the config's tsconfig holds for all that it imports. With `true`, each file's own would be read.
      jiti = createJiti(file, { ...options, tsconfigPaths: dirname(file) });
    } catch (error) {
      // A tsconfig may extend a package that a deploy job does not install, which must not stop a config that has no alias.
      aboutAliases = `If that is an alias, mend the tsconfig, which cannot be read: ${messageOf(error)}`;
    }
    const evaluate = async (): Promise<unknown> => {
      const module: unknown = await jiti.evalModule(source, { filename: file, async: true, forceTranspile: true });
      return (module as { default?: unknown } | null)?.default ?? module;
    };
    exported = await allowingUnsetSecrets(calls, evaluate, { file, skippedLines });
  } catch (error) {
    // The error may come from another copy of cutover, which a file that the config imports has loaded.
    if (codeOf(error) === INVALID_ENV_FILE)
      throw invalid(INVALID_ENV_FILE, messageOf(error), (error as CutoverError).hint ?? undefined);
    const isMissing = messageOf(error).startsWith("Cannot find module");
    const hint = error instanceof CutoverError ? error.hint : isMissing ? aboutAliases : null;
    const message = `${file}${lineIn(file, error)} could not be loaded: ${messageOf(error).replace(/\nRequire stack:.*/s, "")}`;
    if (calls.length > 0)
      throw perhapsFromUnset(
        message,
        calls.map((call) => `The config at ${siteOf(call)}`),
      );
    throw invalid("config-unloadable", message, hint ?? "Correct the config, and run the command again.");
  } finally {
    // Another command may be scrubbing the same folder.
    if (cache) ifPossible(() => scrubCache(cache));
  }
  if (typeof exported === "object" && exported !== null && ("app" in exported || "environments" in exported))
    return { exported, calls };
  throw invalid(
    "config-unloadable",
    `${file} does not export a config.`,
    "End it with `export default defineConfig({ … })`.",
  );
}
