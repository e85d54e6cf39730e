import type { DropletArgs } from "@pulumi/digitalocean/droplet.js";
import type { Unwrap } from "@pulumi/pulumi";
import * as z from "zod";
import type { PlatformDefinition } from "../../contracts/config.js";
import { hasKey, keys, text } from "../fields.js";
import { checkCount, fleetFields, type FleetOptions } from "./fleet.js";
import { cloudFields, inputFields, passThrough, userData, type CloudOptions, type Input } from "./inputs.js";
import { checkProgram, programField, type WithProgram } from "./program.js";

/** The tags that cutover itself gives a droplet start with this. */
export const TAG_PREFIX = "cutover-";

export const USER_DATA_KIBIBYTES = 64;

const OTHER_ARGUMENTS = [
  "backupPolicy",
  "backups",
  "dropletAgent",
  "gpuPartitionMode",
  "gracefulShutdown",
  "ipv6",
  "ipv6Address",
  "monitoring",
  "name",
  "privateNetworking",
  "publicNetworking",
  "resizeDisk",
  "volumeIds",
] satisfies (keyof DropletArgs)[];

export type OtherDropletArguments = Unwrap<Pick<DropletArgs, (typeof OTHER_ARGUMENTS)[number]>>;

export type DigitalOceanBalancerOptions =
  | {
      /** Turns HTTPS on. It goes by name, because a certificate's id changes when it is renewed. */
      certificateName?: string | undefined;
    }
  | {
      /** A balancer that exists. cutover changes only which droplets are in it, and never deletes it. */
      id: string;
    };

export interface DigitalOceanOptions extends CloudOptions, FleetOptions<DigitalOceanBalancerOptions> {
  /** A datacenter, such as "nyc3". */
  region: string;
  /** Such as "s-1vcpu-1gb". */
  size: Input<string>;
  /** A slug such as "ubuntu-24-04-x64", or a snapshot's id. */
  image: Input<string | number>;
  /** A boot script or cloud-config, of at most 64 KiB. It is always stored as a Pulumi secret. */
  userData?: Input<string | undefined>;
  /** Ids or fingerprints. Without one, DigitalOcean mails a root password for each release, which SSH is told to refuse. */
  sshKeys?: Input<(string | number)[] | undefined>;
  vpcUuid?: Input<string | undefined>;
  /** Besides cutover's own. Letters, digits, colons, dashes and underscores. */
  tags?: Input<string[] | undefined>;
  /** Any other argument of Pulumi's Droplet. */
  droplet?: Input<OtherDropletArguments | undefined>;
}

export type DigitalOceanProgramOptions = WithProgram<DigitalOceanOptions, "size" | "image", string[]>;

const idOrName = z.preprocess((value) => (Number.isInteger(value) ? String(value) : value), text);

const tag = z
  .string()
  .regex(/^[\w:-]{1,255}$/, "must be 1 to 255 letters, digits, colons, dashes and underscores: a tag takes no dots")
  .refine((name) => !name.toLowerCase().startsWith(TAG_PREFIX), `must not start with "${TAG_PREFIX}"`);

function isDropletName(name: unknown): boolean {
  return typeof name === "string" && /^([a-z\d][a-z\d.-]{0,253})?[a-z\d]$/i.test(name);
}

export const dropletFields = {
  size: text,
  image: idOrName,
  userData: userData(USER_DATA_KIBIBYTES),
  sshKeys: z.array(idOrName).optional(),
  vpcUuid: text.optional(),
  tags: z.array(tag).optional(),
  droplet: passThrough(OTHER_ARGUMENTS).refine((other) => other?.name === undefined || isDropletName(other.name), {
    path: ["name"],
    error: "must be letters, digits, dots and dashes, and start and end with a letter or digit",
  }),
};

export const programFields = z.object(dropletFields).partial().shape;

export type DropletInputs = z.output<z.ZodObject<typeof dropletFields>>;

const newBalancer = keys({ certificateName: text.optional() });
const existingBalancer = keys({
  id: z
    .string()
    .trim()
    .toLowerCase()
    .pipe(z.guid("must be a balancer's id: `doctl compute load-balancer list` shows them")),
});

type Balancer = Partial<z.output<typeof newBalancer> & z.output<typeof existingBalancer>>;

export const digitaloceanKeys = keys({
  region: z.string().regex(/^[a-z]+\d+$/, 'must be a datacenter, such as "nyc3"'),
  ...inputFields(programFields),
  program: programField,
  ...cloudFields,
  ...fleetFields<Balancer>((value) => (hasKey(value, "id") ? existingBalancer : newBalancer)),
})
  .check(checkProgram(["size", "image"]))
  .superRefine(checkCount);

export type DigitalOceanSettings = z.output<typeof digitaloceanKeys>;

/** Droplets behind a reserved IP or a load balancer. The token comes from DIGITALOCEAN_TOKEN. */
export function digitalocean(options: DigitalOceanOptions | DigitalOceanProgramOptions): PlatformDefinition {
  return { kind: "digitalocean", options };
}
