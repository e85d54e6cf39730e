// Machine inputs: values that users may also give as functions of the release.
import * as z from "zod";
import type { MachineContext } from "../contracts/config.js";
import { codeOf, invalid, messageOf } from "../contracts/errors.js";
import { assertNoPlaceholder } from "../system/unset-secrets.js";
import { callable, either } from "./fields.js";
import { parseConfig } from "./issues.js";

/** A value, or a function that is called for it when a machine is planned, built or promoted. */
export type Input<T> = T | ((context: MachineContext) => T | Promise<T>);

type InputShape<Shape extends z.ZodRawShape> = { [Key in keyof Shape]: z.ZodType };

/** Loosens each field to also take a function, whose result `resolveInputs` checks later. */
export function inputFields<Shape extends Record<string, z.ZodType>>(shape: Shape): InputShape<Shape> {
  const loosened = Object.entries(shape).map(([key, schema]) => {
    const field = either((value) => (typeof value === "function" ? callable() : schema));
    return [key, schema.safeParse(undefined).success ? field.optional() : field];
  });
  return Object.fromEntries(loosened) as InputShape<Shape>;
}

/** Picks the fields of `shape` from a platform's options, calls those that are functions, and checks the results. */
export async function resolveInputs<Shape extends z.ZodRawShape>(
  shape: Shape,
  options: Partial<Record<keyof Shape, unknown>>,
  context: MachineContext,
): Promise<z.output<z.ZodObject<Shape>>> {
  const path = ["environments", context.environment, "platform"];
  const values: Record<string, unknown> = {};
  for (const key of Object.keys(shape)) {
    const input = options[key];
    try {
      values[key] =
        typeof input === "function" ? await (input as (context: MachineContext) => unknown)(context) : input;
    } catch (error) {
      if (codeOf(error) === "config-unloadable") throw error;
      const message = `${[...path, key].join(".")} threw: ${messageOf(error)}`;
      throw invalid("invalid-input", message, "Correct the function, or set the environment variables that it reads.");
    }
  }
  const inputs = parseConfig(z.object(shape), values, path);
  for (const [key, value] of Object.entries(inputs)) assertNoPlaceholder([...path, key].join("."), value);
  return inputs;
}
