// A stack's outputs, from its state. `pulumi stack output` would not say which nested values are secret.
import type { StackOutputs } from "../contracts/engine.js";
import { CutoverError } from "../contracts/errors.js";
import type { Json, JsonObject } from "../contracts/json.js";
import { registerSecret } from "../system/secrets.js";
import { exportState, readState, SECRET, SIGNATURE, type StackState } from "./stack-state.js";
import type { Stack } from "./stack.js";

function outputsIn(state: StackState | null, stack: Stack): JsonObject {
  if (state === null) {
    const hint = "Check its name, and the backend that holds it.";
    throw new CutoverError("stack-not-found", `There is no Pulumi stack ${stack.qualifiedName}.`, { hint });
  }
  const root = state.resources.find((resource) => resource.type === "pulumi:pulumi:Stack" && !resource.delete);
  return (root?.outputs ?? {}) as JsonObject;
}

function reveal(value: Json, isSecret: boolean): Json {
  if (typeof value === "string" && isSecret) registerSecret(value);
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => reveal(item, isSecret));
  if (value[SIGNATURE] === SECRET) return reveal(JSON.parse(value.plaintext as string) as Json, true);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, reveal(item ?? null, isSecret)]));
}

/** Decrypts only if it must, so that a stack without secret outputs needs no passphrase. */
export async function storedOutputs(stack: Stack): Promise<StackOutputs> {
  const values = outputsIn(await readState(stack), stack);
  if (!JSON.stringify(values).includes(`"${SIGNATURE}":"${SECRET}"`)) return { values, hasSecrets: false };
  const decrypted = outputsIn(await exportState(stack, { decrypt: true }), stack);
  return { values: reveal(decrypted, false) as JsonObject, hasSecrets: true };
}
