import * as z from "zod";
import type { PlatformDefinition } from "../../contracts/config.js";
import { either, keys, port, refuse } from "../fields.js";
import { inputFields, type Input } from "./inputs.js";

export interface LocalOptions {
  /** The address: a port on 127.0.0.1 that stays the same across releases. */
  port: number;
  /** A list of words, run without a shell in the config's folder. It must listen on the port in PORT. */
  command: Input<string[]>;
  /** Added to the inherited environment. An undefined value is left out. */
  env?: Input<Record<string, string | undefined>>;
}

/** Releases are processes on this host, behind a TCP forwarder. */
export function local(options: LocalOptions): PlatformDefinition {
  return { kind: "local", options };
}

const word = z.string().refine((given) => !given.includes("\0"), "must not contain a NUL character");

const variableName = z
  .string()
  .regex(/^[^=\0]+$/, "is not a valid name for a variable")
  .refine((name) => name !== "PORT", "cannot be set: each machine gets a port of its own. The address is `port`");

export const processFields = {
  command: either<string[]>((value) =>
    typeof value === "string"
      ? refuse('must be a list such as ["node", "server.js"]: no shell is used')
      : z.array(word).refine((words) => Boolean(words[0]), "must name a command"),
  ),
  env: z.preprocess(
    // A record must be a plain object, which process.env is not.
    (value) => (value === process.env ? { ...process.env } : value),
    z.record(variableName, word.optional()).optional(),
  ),
};

export const localKeys = keys({ port, ...inputFields(processFields) });

export type LocalSettings = z.output<typeof localKeys>;
