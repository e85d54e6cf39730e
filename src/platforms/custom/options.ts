import * as z from "zod";
import { callable, duration, isJson, keys } from "../../config/fields.js";
import { inputFields } from "../../config/inputs.js";
import type { PlatformDefinition } from "../../contracts/config.js";
import type { JsonObject } from "../../contracts/json.js";
import type { PlatformEntry } from "../registry.js";
import type { CustomOptions } from "./types.js";

/** Releases and the address are Pulumi programs of your own, on any provider. */
export function custom<Inputs extends object = JsonObject>(options: CustomOptions<Inputs>): PlatformDefinition {
  return { kind: "custom", options };
}

export const machineFields = {
  inputs: z
    .custom<JsonObject>(
      (value) => typeof value === "object" && value !== null && !Array.isArray(value) && isJson(value),
      "must be an object of plain JSON values. Make resources and Outputs in the release program",
    )
    .optional(),
};

type Option<Key extends keyof CustomOptions> = NonNullable<CustomOptions[Key]>;

const customKeys = keys({
  ...inputFields(machineFields),
  release: callable<Option<"release">>(),
  address: callable<Option<"address">>(),
  holder: callable<Option<"holder">>().optional(),
  locate: callable<Option<"locate">>().optional(),
  logs: callable<Option<"logs">>().optional(),
  findMachines: callable<Option<"findMachines">>().optional(),
  removeMachine: callable<Option<"removeMachine">>().optional(),
  identity: z.record(z.string(), z.string()).default({}),
  readLag: duration.prefault("5s"),
  lateMove: duration.prefault("1m"),
});

export type ParsedCustomOptions = z.output<typeof customKeys>;

export const customEntry: PlatformEntry = {
  schema: customKeys.refine((options) => !options.removeMachine || options.findMachines, {
    path: ["removeMachine"],
    error: "needs findMachines, by which a machine's tags are checked before it is removed",
  }),
  open: async (options, context) => (await import("./platform.js")).openCustom(options as ParsedCustomOptions, context),
};
