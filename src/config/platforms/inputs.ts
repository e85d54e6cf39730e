// What the options of all platforms share. Most of it is about machine inputs: values that a user may also give as
// functions of the release.
import * as z from "zod";
import type { MachineContext } from "../../contracts/config.js";
import { hasCode, invalid, messageOf, noSpare } from "../../contracts/errors.js";
import type { Json, JsonObject } from "../../contracts/json.js";
import { ABOUT_ENV_FILES, assertNoPlaceholder } from "../../system/unset-secrets.js";
import { callable, either, isJson, keys, parseConfig, port, refuse } from "../fields.js";
import { networks } from "./networks.js";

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

/** Picks the fields of `shape` from a section of the config, calls those that are functions, and checks the results. */
export async function resolveInputs<Shape extends z.ZodRawShape>(
  shape: Shape,
  options: Partial<Record<keyof Shape, unknown>>,
  context: Pick<MachineContext, "environment">,
  section = "platform",
): Promise<z.output<z.ZodObject<Shape>>> {
  const path = ["environments", context.environment, section];
  const values: Record<string, unknown> = {};
  for (const key of Object.keys(shape)) {
    const input = options[key];
    try {
      values[key] = typeof input === "function" ? await (input as (context: unknown) => unknown)(context) : input;
    } catch (error) {
      if (hasCode(error, "config-unloadable")) throw error;
      if (hasCode(error, "no-spare")) throw noSpare(`${[...path, key].join(".")} ${messageOf(error)}`);
      const message = `${[...path, key].join(".")} threw: ${messageOf(error)}`;
      throw invalid(
        "invalid-input",
        message,
        `Correct the function, or set the environment variables that it reads. ${ABOUT_ENV_FILES}`,
      );
    }
  }
  for (const [key, value] of Object.entries(values)) assertNoPlaceholder([...path, key].join("."), value);
  return parseConfig(z.object(shape), values, path);
}

const word = z.string().refine((given) => !given.includes("\0"), "must not contain a NUL character");

export const commandWords = either<string[]>((value) =>
  typeof value === "string"
    ? refuse('must be a list such as ["node", "server.js"]: no shell is used')
    : z.array(word).refine((words) => Boolean(words[0]), "must name a command"),
);

export const variableName = z.string().regex(/^[^=\0]+$/, "is not a valid name for a variable");

export function variables(name = variableName): z.ZodType<Record<string, string | undefined> | undefined> {
  return z.preprocess(
    // A record must be a plain object, which process.env is not.
    (value) => (value === process.env ? { ...process.env } : value),
    z.record(name, word.optional()).optional(),
  );
}

export type Probe = "public" | "private";

export interface CloudOptions {
  /** An IP that exists. cutover moves it, and never releases it. Default: cutover allocates one. */
  address?: string | undefined;
  /** Which of a machine's own addresses the checks use. "private" needs a runner in its network. Default: "public". */
  probe?: Probe | undefined;
  /**
   * Closes all but the endpoint's ports, SSH where it is on, and the TCP ports in `allow`. Behind a balancer, a machine's own
   * port is open only to that and to the runners' networks in `checksFrom`. Default: on with `service`, and behind a balancer.
   */
  firewall?: boolean | { allow?: number[]; checksFrom?: string[] | undefined } | undefined;
}

export type FirewallSetting = { allow: number[]; checksFrom?: string[] | undefined } | false;

const firewallKeys = keys({
  allow: z.array(port).max(40).default([]),
  checksFrom: networks.transform((all) => [...new Set(all)].sort()).optional(),
});

export const cloudFields = {
  address: z.ipv4('must be an IPv4 address, such as "203.0.113.7"').optional(),
  probe: z.enum(["public", "private"]).default("public"),
  firewall: either<FirewallSetting>((value) =>
    value === false ? z.literal(false) : z.preprocess((given) => (given === true ? {} : given), firewallKeys),
  ).optional(),
};

export function userData(kibibytes: number): z.ZodType<string | undefined> {
  return z
    .string()
    .refine((script) => Buffer.byteLength(script) <= kibibytes * 1024, {
      error: `is larger than the cloud's limit of ${kibibytes} KiB. Have it download the rest`,
    })
    .refine(
      (script) => !/^\s+#!/.test(script),
      "has a blank line, an indent or a byte order mark before its #!, so cloud-init would never run it. Write it with the `sh` tag, which removes them",
    )
    .optional();
}

/** Arguments that go to a Pulumi resource as they are. Its class drops unknown ones silently, so they are listed. */
export function passThrough(names: string[]): z.ZodType<JsonObject | undefined> {
  const value = z
    .custom<Json>((given) => isJson(given), "must be plain data, without functions or Pulumi outputs")
    .optional();
  return keys(Object.fromEntries(names.map((name) => [name, value]))).optional();
}
