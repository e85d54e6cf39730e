// What the options of both clouds have in common.
import * as z from "zod";
import { isJson, keys } from "../../config/fields.js";
import type { Json, JsonObject } from "../../contracts/json.js";

export type Probe = "public" | "private";

export interface CloudOptions {
  /** An IP that exists. cutover moves it, and never releases it. Default: cutover allocates one. */
  address?: string | undefined;
  /** Which of a machine's own addresses the checks use. "private" needs a runner in its network. Default: "public". */
  probe?: Probe | undefined;
}

export const cloudFields = {
  address: z.ipv4('must be an IPv4 address, such as "203.0.113.7"').optional(),
  probe: z.enum(["public", "private"]).default("public"),
};

export function userData(kibibytes: number): z.ZodType<string | undefined> {
  return z
    .string()
    .refine((script) => Buffer.byteLength(script) <= kibibytes * 1024, {
      error: `is larger than the cloud's limit of ${kibibytes} KiB. Have it download the rest`,
    })
    .optional();
}

/** Arguments that go to a Pulumi resource as they are. Its class drops unknown ones silently, so they are listed. */
export function passThrough(names: string[]): z.ZodType<JsonObject | undefined> {
  const value = z
    .custom<Json>((given) => isJson(given), "must be plain data, without functions or Pulumi outputs")
    .optional();
  return keys(Object.fromEntries(names.map((name) => [name, value]))).optional();
}
