// While a config file is evaluated, an unset secret is a placeholder, so that only what needs it is refused.
import { AsyncLocalStorage } from "node:async_hooks";
import type { EnvironmentConfig, SecretUse } from "../contracts/config.js";
import { invalid, type CutoverError } from "../contracts/errors.js";

/** Letters and digits only, which the encodings of URLs, JSON and shells leave as they are. */
const PLACEHOLDER = /cutoverunset(\d+)secret/gi;
const placeholderOf = (call: number): string => `cutoverunset${call}secret`;

/** What `loadEnv` is told. */
interface ConfigLoad {
  file?: string;
  /** Gets a sentence for each bad line of a .env file. Without it, such a line stops the config. */
  skippedLines?: string[] | undefined;
}

interface Evaluation extends ConfigLoad {
  calls: number[];
  isOver: boolean;
}

interface Registry {
  /** The "file:line" of each call that got a placeholder. A call goes by its index here. */
  sites: string[];
  current: AsyncLocalStorage<Evaluation>;
  running: number;
}

// On the global object, because a config file may import another copy of this module than the one that loads it.
const REGISTRY = Symbol.for("cutover.unset-secrets");
const registry = ((globalThis as { [REGISTRY]?: Registry })[REGISTRY] ??= {
  sites: [],
  current: new AsyncLocalStorage(),
  running: 0,
});

/** Adds to `calls` each call of `secret` that gets a placeholder, also if `evaluate` then throws. */
export async function allowingUnsetSecrets<T>(
  calls: number[],
  evaluate: () => Promise<T>,
  load: ConfigLoad = {},
): Promise<T> {
  const evaluation = { ...load, calls, isOver: false };
  registry.running++;
  try {
    return await registry.current.run(evaluation, evaluate);
  } finally {
    evaluation.isOver = true;
    // Machines, hooks and Pulumi all inherit the environment.
    for (const [name, value = ""] of Object.entries(process.env)) {
      if (placeholdersIn(value).length > 0) Reflect.deleteProperty(process.env, name);
    }
    // An enabled AsyncLocalStorage slows every promise in the process.
    if (--registry.running === 0) registry.current.disable();
  }
}

/** Null unless a config file is being evaluated. */
export function currentEvaluation(): Evaluation | null {
  const evaluation = registry.current.getStore();
  return evaluation && !evaluation.isOver ? evaluation : null;
}

/** For a value that the config may never read. Unlike that of a call, it counts as needed only where it is found. */
export function placeholderAt(site: string): string {
  return placeholderOf(registry.sites.push(site) - 1);
}

/** For the present call of `callee`. Null unless a config file is being evaluated. */
export function newPlaceholder(callee: (value: never) => unknown): string | null {
  const evaluation = currentEvaluation();
  if (!evaluation) return null;
  const trace = { stack: "" };
  Error.captureStackTrace(trace, callee);
  const site = /^\s+at (?:[^(\n]*\()?(?:file:\/\/)?(\/.*:\d+):\d+\)?$/m.exec(trace.stack)?.[1];
  const call = registry.sites.push(site ?? "an unknown line") - 1;
  evaluation.calls.push(call);
  return placeholderOf(call);
}

export function hasGivenPlaceholders(): boolean {
  return registry.sites.length > 0;
}

export function siteOf(call: number): string {
  return registry.sites[call] ?? "an unknown line";
}

/** The calls whose placeholders are in the text: as they are, in hex, or in base64 at any alignment and line width. */
export function placeholdersIn(text: string): number[] {
  if (!hasGivenPlaceholders() || text.length < placeholderOf(0).length) return [];
  const decoded = (digits: string, encoding: BufferEncoding, alignments: number[]): string[] =>
    alignments.map((offset) => Buffer.from(digits.slice(offset), encoding).toString("latin1"));
  const readings = [
    text,
    ...decoded(text.replace(/\\n|[^\w+/-]/g, ""), "base64", [0, 1, 2, 3]),
    ...decoded(text.replace(/[^\da-f]/gi, ""), "hex", [0, 1]),
  ];
  return [...new Set([...readings.join("\n").matchAll(PLACEHOLDER)].map(([, call]) => Number(call)))];
}

export const ABOUT_ENV_FILES =
  'If a variable is in a .env file, start the config with `import { loadEnv } from "cutover"; loadEnv();`.';

export function describeUnset(where: string): string {
  return `${where} needs a secret that has an empty value.`;
}

/** The error for secrets that are unset at `places`. Its code is that of any config that cannot be evaluated. */
export function unsetSecretError(...places: string[]): CutoverError {
  return invalid(
    "config-unloadable",
    places.map(describeUnset).join("\n"),
    `Set the environment variable that it reads. ${ABOUT_ENV_FILES}`,
  );
}

/** For a fault in the config that a placeholder may have caused, as in `new URL(secret(…))`. */
export function perhapsFromUnset(fault: string, places: string[]): CutoverError {
  const { code, message } = unsetSecretError(...places);
  const hint = `Set the environment variable that it reads. ${ABOUT_ENV_FILES} If the other fault stays, correct the config.`;
  return invalid(code, `${message}\n${fault.replace(PLACEHOLDER, "[unset]")}`, hint);
}

/** The last guard before data leaves for a machine or a stack. `what` names it. */
export function assertNoPlaceholder(what: string, data: unknown): void {
  const calls = placeholdersIn(JSON.stringify(data ?? null));
  if (calls.length > 0) throw unsetSecretError(...calls.map((call) => `${what} at ${siteOf(call)}`));
}

/** Throws "invalid" if a secret that is needed for one of `uses` is unset. */
export function assertSecretsSet(config: Pick<EnvironmentConfig, "unsetSecrets">, ...uses: SecretUse[]): void {
  const needed = config.unsetSecrets.filter(({ neededFor }) => uses.includes(neededFor));
  if (needed.length > 0) throw unsetSecretError(...needed.map(({ where }) => where));
}
