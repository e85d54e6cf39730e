// The values that leave a program, as resources' inputs and as the stack's outputs, with their secrets marked.
import * as pulumi from "@pulumi/pulumi";
import type { StackOutputs } from "../../contracts/engine.js";
import { CutoverError } from "../../contracts/errors.js";
import type { Json, JsonObject } from "../../contracts/json.js";
import { registerSecret, revealsSecret } from "../../system/secrets.js";
import { assertNoPlaceholder } from "../../system/unset-secrets.js";
import { valueOf } from "./sdk-internals.js";

/** The confidential texts of the program that is running. A worker runs one program at a time. */
let confidential: string[] = [];

export function keepConfidential(texts: string[]): void {
  confidential = texts;
}

/** Every text that a resource is given passes through here, so this is also where an unset secret is stopped. */
function isSecret(text: string): boolean {
  assertNoPlaceholder("A resource's input", text);
  return revealsSecret(text) || confidential.some((kept) => text.includes(kept));
}

/** The value must hold no Output. Promises are awaited, because an asset keeps its text or its members in them. */
async function holdsSecret(value: unknown): Promise<boolean> {
  const settled: unknown = await value;
  if (typeof settled === "string") return isSecret(settled);
  if (typeof settled !== "object" || settled === null || pulumi.Resource.isInstance(settled)) return false;
  const parts: unknown[] = Object.entries(settled).flat();
  return (await Promise.all(parts.map(holdsSecret))).includes(true);
}

function mark(value: unknown, ancestors: unknown[]): unknown {
  if (typeof value === "string") return isSecret(value) ? pulumi.secret(value) : value;
  // A component's arguments can be anything, cycles included.
  if (typeof value !== "object" || value === null || ancestors.includes(value)) return value;
  const path = [...ancestors, value];
  if (Array.isArray(value)) return value.map((item) => mark(item, path));
  if (pulumi.Resource.isInstance(value)) return value;
  if (value instanceof Promise) return value.then((settled) => mark(settled, path));
  if (pulumi.Output.isInstance(value)) return markWhole(value);
  if (pulumi.asset.Asset.isInstance(value) || pulumi.asset.Archive.isInstance(value))
    return markWhole(pulumi.output(value));
  if (Object.keys(value).some(isSecret)) return pulumi.secret(value);
  return markFields(value, path);
}

function markWhole(output: pulumi.Output<unknown>): pulumi.Output<unknown> {
  return output.apply(async (value) => ((await holdsSecret(value)) ? pulumi.secret(value) : value));
}

function markFields(fields: object, ancestors: unknown[]): Record<string, unknown> {
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, mark(value, ancestors)]));
}

/** Programs handle secrets as plain strings. Here they become Pulumi secrets, so that the state holds only ciphertext. */
export const secretInputs: pulumi.ResourceTransformation = ({ props, opts }) => ({
  props: markFields(props, []),
  opts,
});

/** One value in two forms: in clear for the parent, and with its secrets marked for the state. */
interface Resolved {
  clear: Json | undefined;
  forState: unknown;
  hasSecrets: boolean;
}

function asSecret({ clear }: Resolved): Resolved {
  return { clear, forState: pulumi.secret(clear), hasSecrets: true };
}

function registerStrings(value: Json | undefined): void {
  if (typeof value === "string") registerSecret(value);
  else if (typeof value === "object" && value !== null) Object.values(value).forEach(registerStrings);
}

async function resolveObject(value: object, ancestors: unknown[]): Promise<Resolved> {
  const isResource = pulumi.Resource.isInstance(value);
  const fields = Object.entries(value).filter(([key]) => !(isResource && key.startsWith("__")));
  const parts = await Promise.all(
    fields.map(async ([key, item]) => ({ key, ...(await resolve(item, [...ancestors, value])) })),
  );
  const hasSecrets = parts.some((part) => part.hasSecrets);
  if (Array.isArray(value)) {
    return {
      clear: parts.map(({ clear }) => clear ?? null),
      forState: parts.map(({ forState }) => forState),
      hasSecrets,
    };
  }
  const defined = parts.filter(({ clear }) => clear !== undefined);
  const resolved = {
    clear: Object.fromEntries(defined.map(({ key, clear }) => [key, clear])),
    forState: Object.fromEntries(defined.map(({ key, forState }) => [key, forState])),
    hasSecrets,
  };
  return ancestors.length > 0 && defined.some(({ key }) => revealsSecret(key)) ? asSecret(resolved) : resolved;
}

async function resolve(given: unknown, ancestors: unknown[]): Promise<Resolved> {
  const value: unknown = await given;
  if (pulumi.Output.isInstance(value)) {
    const [inner, isSecret] = await Promise.all([valueOf(value), pulumi.isSecret(value)]);
    const resolved = await resolve(inner, ancestors);
    if (!isSecret || resolved.clear === undefined) return resolved;
    registerStrings(resolved.clear);
    return asSecret(resolved);
  }
  if (value instanceof Date) return resolve(value.toJSON(), ancestors);
  if (typeof value === "object" && value !== null && !ancestors.includes(value)) return resolveObject(value, ancestors);
  const isJson = value === null || ["string", "number", "boolean"].includes(typeof value);
  const clear = isJson ? (value as Json) : undefined;
  const resolved = { clear, forState: clear, hasSecrets: false };
  return typeof clear === "string" && revealsSecret(clear) ? asSecret(resolved) : resolved;
}

/** Takes a stack's outputs from what its program returned. Unlike the CLI, this tells which nested values are secret. */
export async function resolveOutputs(
  returned: unknown,
): Promise<{ outputs: StackOutputs; forState: Record<string, unknown> }> {
  const { clear, forState, hasSecrets } = await resolve(returned, []);
  const values: Json = clear ?? {};
  if (typeof values !== "object" || Array.isArray(values)) {
    const message = `its program returned ${Array.isArray(values) ? "a list" : `a ${typeof values}`}, but outputs need names.`;
    throw new CutoverError("program-result", message, { hint: "Return an object, such as { url }, or nothing." });
  }
  // The state needs an object at the top, so a secret one is marked field by field.
  const fields = pulumi.Output.isInstance(forState)
    ? Object.fromEntries(Object.entries(values).map(([key, value]) => [key, pulumi.secret(value)]))
    : ((forState ?? {}) as JsonObject);
  return { outputs: { values, hasSecrets }, forState: fields };
}
