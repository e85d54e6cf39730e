import type * as z from "zod";
import type { PlatformDefinition } from "../../contracts/config.js";
import { keys, port } from "../fields.js";
import { checkCount, fleetFields, type FleetOptions } from "./fleet.js";
import { commandWords, inputFields, variableName, variables, type Input } from "./inputs.js";

export interface LocalOptions extends FleetOptions<Record<string, never>> {
  /** The address: a port on 127.0.0.1 that stays the same across releases. */
  port: number;
  /** A list of words, run without a shell in the config's folder. It must listen on the port in PORT. */
  command: Input<string[]>;
  /** Added to the inherited environment. An undefined value is left out. */
  env?: Input<Record<string, string | undefined>>;
}

/** Releases are processes on this host, behind a TCP forwarder or HAProxy. */
export function local(options: LocalOptions): PlatformDefinition {
  return { kind: "local", options };
}

export const processFields = {
  command: commandWords,
  env: variables(
    variableName.refine(
      (name) => name !== "PORT",
      "cannot be set: each machine gets a port of its own. The address is `port`",
    ),
  ),
};

export const localKeys = keys({ port, ...inputFields(processFields), ...fleetFields(() => keys({})) }).superRefine(
  checkCount,
);

export type LocalSettings = z.output<typeof localKeys>;
