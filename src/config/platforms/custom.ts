// What users write for a platform of their own. docs/write-a-platform.md describes it.
import type { Input as PulumiInput } from "@pulumi/pulumi";
import * as z from "zod";
import type { MachineContext, PlatformDefinition } from "../../contracts/config.js";
import type { JsonObject } from "../../contracts/json.js";
import type { Address, Machine, MachineStatus, TaggedMachine } from "../../contracts/platform.js";
import { callable, duration, isJson, keys } from "../fields.js";
import { programOrProject, type ProjectOptions } from "../project.js";
import type { Duration } from "../user-config.js";
import { inputFields, type Input } from "./inputs.js";

type Awaitable<T> = T | Promise<T>;

export interface CustomReleaseContext<Inputs = JsonObject> extends MachineContext {
  /** Put it in the machine's tags, with `app`, `environment` and `release`. */
  environmentId: string;
  inputs: Inputs;
}

export interface CustomAddressContext {
  app: string;
  environment: string;
  environmentId: string;
  /** The machine to route to. Null until the first release has passed its checks. */
  target: Machine | null;
  /** The id of the target's release. */
  release: string | null;
  /** All of that release's machines. */
  targets: Machine[];
}

export interface CustomMachine {
  /** Unique among all releases. `holder`, `locate` and `findMachines` speak of it by this. */
  id: PulumiInput<string>;
  /** Where it is checked before the switch. Null if only `locate` can tell. */
  host: PulumiInput<string | null>;
  /** Default: the endpoint's. */
  port?: PulumiInput<number | undefined>;
}

export interface CustomAddress {
  /** An IP or a name. It must stay the same whatever the target. */
  host: PulumiInput<string>;
  /** Default: the endpoint's. */
  port?: PulumiInput<number | undefined>;
  /** A handle for `holder`. */
  id?: PulumiInput<string | undefined>;
}

/** What every lookup gets, besides its own arguments. */
export interface CustomCall {
  app: string;
  environment: string;
  signal: AbortSignal;
}

export type ReleaseFunction<Context> = (context: Context) => Awaitable<PulumiInput<CustomMachine | CustomMachine[]>>;

type AddressFunction = (context: CustomAddressContext) => Awaitable<PulumiInput<CustomAddress>>;

/** The names that a project's `outputs` can map, for a machine or an address. */
export const PLACE_OUTPUTS = ["id", "host", "port"];

export interface CustomOptions<Inputs = JsonObject> {
  /** JSON for the release program. A change in it makes a deploy of the same version a replacement. */
  inputs?: Input<Inputs>;
  /** A Pulumi program. Two releases exist at once, so names in the cloud need the release's id. */
  release: ReleaseFunction<CustomReleaseContext<Inputs>> | ProjectOptions<CustomReleaseContext<Inputs>>;
  /** A Pulumi program that routes to `target`. Each switch is a refresh and an `up` of it. */
  address: AddressFunction | ProjectOptions<CustomAddressContext>;
  /** Asks the cloud for the id of the machine that has the address. Null if none has. */
  holder?: (call: CustomCall & { address: Address }) => Awaitable<string | null>;
  /** Asks the cloud for a machine's present state and address. */
  locate?: (call: CustomCall & { id: string }) => Awaitable<MachineStatus>;
  /** A machine's last lines of output, shown when it is rejected. */
  logs?: (call: CustomCall & { id: string }) => Awaitable<string>;
  /** Every machine that is tagged with this app and environment, whatever its environment id. */
  findMachines?: (call: CustomCall) => Awaitable<TaggedMachine[]>;
  /** Deletes a machine that `findMachines` has just listed. */
  removeMachine?: (call: CustomCall & { machine: TaggedMachine }) => unknown;
  /** What must never change under a live environment, such as the cluster or the region. */
  identity?: Record<string, string>;
  /** How long `holder` may lag behind a switch. Default: "5s". */
  readLag?: Duration;
  /** How long after a kill a switch may still land. Default: "1m". */
  lateMove?: Duration;
}

/** Releases and the address are Pulumi programs of your own, on any provider. */
export function custom<Inputs extends object = JsonObject>(options: CustomOptions<Inputs>): PlatformDefinition {
  return { kind: "custom", options };
}

export const releaseFields = {
  inputs: z
    .custom<JsonObject>(
      (value) => typeof value === "object" && value !== null && !Array.isArray(value) && isJson(value),
      "must be an object of plain JSON values. Make resources and Outputs in the release program",
    )
    .optional(),
};

type Option<Key extends keyof CustomOptions> = NonNullable<CustomOptions[Key]>;

export const customKeys = keys({
  ...inputFields(releaseFields),
  release: programOrProject<ReleaseFunction<CustomReleaseContext>>(PLACE_OUTPUTS),
  address: programOrProject<AddressFunction>(PLACE_OUTPUTS),
  holder: callable<Option<"holder">>().optional(),
  locate: callable<Option<"locate">>().optional(),
  logs: callable<Option<"logs">>().optional(),
  findMachines: callable<Option<"findMachines">>().optional(),
  removeMachine: callable<Option<"removeMachine">>().optional(),
  identity: z.record(z.string(), z.string()).default({}),
  readLag: duration.prefault("5s"),
  lateMove: duration.prefault("1m"),
}).refine((options) => !options.removeMachine || options.findMachines, {
  path: ["removeMachine"],
  error: "needs findMachines, by which a machine's tags are checked before it is removed",
});

export type CustomSettings = z.output<typeof customKeys>;
