// What the user's programs and lookups must return.
import * as z from "zod";
import { either, keys, parseConfig, port, text } from "../../config/fields.js";
import { CutoverError, messageOf } from "../../contracts/errors.js";
import type { Address, Machine, MachineStatus, TaggedMachine } from "../../contracts/platform.js";

export interface Answer<T> {
  schema: z.ZodType<T>;
  /** How an error's hint describes a right answer. */
  shape: string;
}

const host = z
  .string()
  .regex(/^([\w.-]+|[\da-f:.]*:[\da-f.]*:[\da-f:.]*)$/i, "must be an IP or a host name, with no scheme and no port");

const machine = keys({ id: text, host: host.nullable(), port: port.optional() });

const machineList = z
  .array(machine)
  .min(1, "must have at least one machine")
  .refine((all) => new Set(all.map(({ id }) => id)).size === all.length, "must not have the same id twice");

export const MACHINES: Answer<Machine[]> = {
  schema: either((value) => (Array.isArray(value) ? machineList : machine.transform((one) => [one]))),
  shape: "{ id, host, port? }, or a list of them",
};

export const ADDRESS: Answer<Address> = {
  schema: keys({ host, port: port.optional(), id: text.optional() }),
  shape: "{ host, port?, id? }",
};

export const HOLDER: Answer<string | null> = {
  schema: text.nullable(),
  shape: "a machine's id, or null if none has the address",
};

export const LOGS: Answer<string> = { schema: z.string(), shape: "a string" };

export const STATUS: Answer<MachineStatus> = {
  schema: z.discriminatedUnion("state", [
    z.object({ state: z.literal("running"), host: host.nullable(), port: port.optional() }),
    z.object({ state: z.literal("starting") }),
    z.object({ state: z.literal("stopped"), reason: text }),
    z.object({ state: z.literal("gone") }),
  ]),
  shape: '{ state: "running", host, port? }, { state: "starting" }, { state: "stopped", reason } or { state: "gone" }',
};

export const TAGGED: Answer<TaggedMachine[]> = {
  schema: z.array(z.object({ id: text, environmentId: text, release: text })),
  shape: "a list of { id, environmentId, release }",
};

/** `option` is the key in `custom({ … })` whose function returned `value`. */
export function checkAnswer<T>(option: string, { schema, shape }: Answer<T>, value: unknown): T {
  try {
    return parseConfig(schema, value, ["result"]);
  } catch (error) {
    const message = `platform.${option} returned something unusable: ${messageOf(error).replaceAll("\n", " ")}`;
    throw new CutoverError("custom-result", message, { hint: `Have it return ${shape}.` });
  }
}
