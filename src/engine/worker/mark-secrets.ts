// Programs handle secrets as plain strings. Here they become Pulumi secrets, so that the state holds only ciphertext.
import * as pulumi from "@pulumi/pulumi";
import { containsSecret } from "../../system/secrets.js";
import { assertNoPlaceholder } from "../../system/unset-secrets.js";

/** Every text that a resource is given passes here, which makes it the last guard against an unset secret too. */
function isSecret(text: string): boolean {
  assertNoPlaceholder("A resource's input", text);
  return containsSecret(text);
}

/** For a value with no Output or promise in it. An asset is an object with its text or its members as promises. */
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

export const secretInputs: pulumi.ResourceTransformation = ({ props, opts }) => ({
  props: markFields(props, []),
  opts,
});
