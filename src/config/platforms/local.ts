import * as z from "zod";
import type { MachineContext, PlatformDefinition } from "../../contracts/config.js";
import { duration, keys, port } from "../fields.js";
import { checkCount, fleetFields, type FleetOptions } from "./fleet.js";
import { commandWords, inputFields, variableName, variables } from "./inputs.js";

const STOP_SIGNALS = ["SIGTERM", "SIGINT", "SIGQUIT", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGWINCH"] as const;

/** `port` is text that stands for the machine's own port, which replaces it when the machine is created. */
type LocalInput<T> = T | ((context: MachineContext & { port: string }) => T | Promise<T>);

export interface LocalOptions extends FleetOptions<Record<string, never>> {
  /** The address: a port on 127.0.0.1 that stays the same across releases. */
  port: number;
  /** A list of words, run without a shell in the config's folder. It must listen on the port in PORT. */
  command: LocalInput<string[]>;
  /** Added to the inherited environment. An undefined value is left out. */
  env?: LocalInput<Record<string, string | undefined>>;
  /** What asks a machine's processes to end. Default: "SIGTERM". */
  stopSignal?: (typeof STOP_SIGNALS)[number];
  /** Between that and SIGKILL. Default: "10s". */
  stopTimeout?: string;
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

export const localKeys = keys({
  port,
  ...inputFields(processFields),
  stopSignal: z.enum(STOP_SIGNALS).optional(),
  stopTimeout: duration.refine((ms) => ms <= 5 * 60_000, "must be at most 5m").optional(),
  ...fleetFields(() => keys({})),
}).superRefine(checkCount);

export type LocalSettings = z.output<typeof localKeys>;
