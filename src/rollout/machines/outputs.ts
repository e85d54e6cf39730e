// Parses the stack outputs that cutover itself relies on.
import * as z from "zod";
import type { StackOutputs } from "../../contracts/engine.js";
import { CutoverError } from "../../contracts/errors.js";
import type { JsonObject } from "../../contracts/json.js";
import type { Address, Machine } from "../../contracts/platform.js";
import { revealsSecret } from "../../system/secrets.js";

const JOURNALLED_OUTPUTS_LIMIT = 4096;

const optional = <T>(schema: z.ZodType<T>): z.ZodType<T | undefined> =>
  schema.nullish().transform((value) => value ?? undefined);
const address = z.object({ host: z.string().min(1), port: optional(z.int()), id: optional(z.string()) });
const machine = z.object({
  id: z.string().min(1),
  host: optional(z.string()).transform((host) => host || null),
  port: optional(z.int()),
});

function parse<T>(schema: z.ZodType<T>, { values }: StackOutputs, name: string): T {
  const parsed = schema.safeParse(values[name]);
  if (parsed.success) return parsed.data;
  throw new CutoverError("bad-outputs", `The stack's output "${name}" is unusable: ${z.prettifyError(parsed.error)}`);
}

export function addressIn(outputs: StackOutputs): Address {
  return parse(address, outputs, "address");
}

export function machinesIn(outputs: StackOutputs): Machine[] {
  return parse(z.array(machine), outputs, "machines");
}

/** The outputs to keep in the journal, which saves later commands an engine call. Null if they are secret or large. */
export function journalledOutputs({ values, hasSecrets }: StackOutputs): JsonObject | null {
  const text = JSON.stringify(values);
  return hasSecrets || revealsSecret(text) || text.length > JOURNALLED_OUTPUTS_LIMIT ? null : values;
}
