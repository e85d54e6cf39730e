import type { InstanceArgs } from "@pulumi/aws/ec2/instance.js";
import type { Unwrap } from "@pulumi/pulumi";
import * as z from "zod";
import type { PlatformDefinition } from "../../contracts/config.js";
import { duration, either, hasKey, keys, text } from "../fields.js";
import { checkCount, fleetFields, type FleetOptions } from "./fleet.js";
import { cloudFields, inputFields, passThrough, userData, type CloudOptions, type Input } from "./inputs.js";
import { checkProgram, programField, type WithProgram } from "./program.js";

const OTHER_ARGUMENTS = [
  "associatePublicIpAddress",
  "availabilityZone",
  "capacityReservationSpecification",
  "cpuOptions",
  "creditSpecification",
  "disableApiStop",
  "disableApiTermination",
  "ebsBlockDevices",
  "ebsOptimized",
  "enablePrimaryIpv6",
  "enclaveOptions",
  "ephemeralBlockDevices",
  "forceDestroy",
  "getPasswordData",
  "hibernation",
  "hostId",
  "hostResourceGroupArn",
  "instanceInitiatedShutdownBehavior",
  "instanceMarketOptions",
  "ipv6AddressCount",
  "ipv6Addresses",
  "launchTemplate",
  "maintenanceOptions",
  "metadataOptions",
  "monitoring",
  "networkInterfaces",
  "placementGroup",
  "placementGroupId",
  "placementPartitionNumber",
  "primaryNetworkInterface",
  "privateDnsNameOptions",
  "privateIp",
  "rootBlockDevice",
  "secondaryNetworkInterfaces",
  "secondaryPrivateIps",
  "securityGroups",
  "sourceDestCheck",
  "tenancy",
  "userDataBase64",
  "userDataReplaceOnChange",
  "volumeTags",
] satisfies (keyof InstanceArgs)[];

export const USER_DATA_KIBIBYTES = 16;

/** EC2 allows 50 tags, and Name and cutover's own take five. */
const MOST_TAGS = 45;

export type OtherInstanceArguments = Unwrap<Pick<InstanceArgs, (typeof OTHER_ARGUMENTS)[number]>>;

export type Ec2BalancerOptions = {
  /** How long requests may go on running on a machine that is being taken out. Default: "30s". */
  deregistrationDelay?: string | undefined;
} & (
  | {
      /** Public subnets in two zones or more. Default: those of the default VPC. */
      subnetIds?: string[] | undefined;
      /** Turns HTTPS on. */
      certificateArn?: string | undefined;
    }
  | {
      /** A listener that exists. cutover changes only where its default action forwards to. */
      listenerArn: string;
    }
  | {
      /** A rule that exists. cutover changes only where it forwards to. */
      ruleArn: string;
    }
);

export interface Ec2Options extends CloudOptions, FleetOptions<Ec2BalancerOptions> {
  /** Such as "eu-west-1". */
  region: string;
  /** Such as "t3.micro". */
  instanceType: Input<string>;
  /** An id, or the name of an SSM parameter that holds one. A parameter is read when the machine is built. */
  ami: Input<string>;
  /** A boot script or cloud-config, of at most 16 KiB. It is always stored as a Pulumi secret. */
  userData?: Input<string | undefined>;
  /** Machines are spread over a list. Default: the balancer's subnets, or else a subnet of the default VPC. */
  subnetId?: Input<string | string[] | undefined>;
  /** Default: a group for each release, which opens only what `firewall` would. With `firewall`, it is added to these. */
  securityGroupIds?: Input<string[] | undefined>;
  keyName?: Input<string | undefined>;
  /** The name of an IAM instance profile. Containers get its role, and without one no access to the metadata service. */
  instanceProfile?: Input<string | undefined>;
  /** Besides cutover's own. */
  tags?: Input<Record<string, string> | undefined>;
  /** Any other argument of Pulumi's Instance. */
  instance?: Input<OtherInstanceArguments | undefined>;
  /** Pulumi's state records it, so every runner needs it. For a profile that only you have, set AWS_PROFILE. */
  profile?: string | undefined;
  /** A role's ARN. */
  assumeRole?: string | { roleArn: string; externalId?: string; sessionName?: string } | undefined;
}

export type Ec2ProgramOptions = WithProgram<Ec2Options, "instanceType" | "ami", Record<string, string>>;

const tagKey = text
  .max(128, "must be at most 128 characters")
  .refine((key) => !/^(aws|cutover):/i.test(key), 'must not start with "aws:" or "cutover:"');

export const instanceFields = {
  instanceType: text,
  ami: z
    .string()
    .regex(
      /^(ami-[\da-f]+|(resolve:)?ssm:\S+|\/\S+|arn:[\w-]+:ssm:\S+)$/,
      'must be an id such as "ami-0abc1234", or an SSM parameter such as "/aws/service/…" or "ssm:name"',
    ),
  userData: userData(USER_DATA_KIBIBYTES),
  subnetId: either<string | string[]>((value) =>
    Array.isArray(value) ? z.array(text).min(1, "must name a subnet, or be left out") : text,
  ).optional(),
  securityGroupIds: z.array(text).min(1, "must name a group, or be left out").optional(),
  keyName: text.optional(),
  instanceProfile: text.optional(),
  tags: z
    .record(tagKey, z.string().max(256, "must be at most 256 characters"))
    .refine((tags) => Object.keys(tags).length <= MOST_TAGS, `must have at most ${MOST_TAGS} tags`)
    .optional(),
  instance: passThrough(OTHER_ARGUMENTS),
};

export const programFields = z.object(instanceFields).partial().shape;

export type InstanceInputs = z.output<z.ZodObject<typeof instanceFields>>;

const roleArn = z.string().regex(/^arn:[\w-]+:iam::\d{12}:role\/\S+$/, "must be a role's ARN");

const role = keys({ roleArn, externalId: text.optional(), sessionName: text.default("cutover") });

const deregistrationDelay = duration.refine((ms) => ms <= 3_600_000, "must be at most 1h").prefault("30s");

function arn(pattern: string, what: string): z.ZodString {
  return z
    .string()
    .trim()
    .regex(new RegExp(`^arn:[\\w-]+:${pattern}$`), `must be the ARN of ${what}`);
}

const ON_BALANCER = "elasticloadbalancing:[\\w-]+:\\d{12}";

const BALANCER_KEYS = {
  listenerArn: keys({
    listenerArn: arn(`${ON_BALANCER}:listener/app(/[\\w-]+){3}`, "a listener of an Application Load Balancer"),
    deregistrationDelay,
  }),
  ruleArn: keys({
    ruleArn: arn(`${ON_BALANCER}:listener-rule/app(/[\\w-]+){4}`, "a rule of an Application Load Balancer"),
    deregistrationDelay,
  }),
  subnetIds: keys({
    subnetIds: z.array(text).min(2, "must name subnets in two zones or more").optional(),
    certificateArn: arn("(acm|iam):\\S+", "a certificate").optional(),
    deregistrationDelay,
  }),
};

export interface AlbSettings {
  listenerArn?: string;
  ruleArn?: string;
  subnetIds?: string[] | undefined;
  certificateArn?: string | undefined;
  /** In milliseconds. */
  deregistrationDelay: number;
}

export const ec2Keys = keys({
  region: z.string().regex(/^[a-z]+(-[a-z]+)+-\d+$/, 'must be a region, such as "eu-west-1"'),
  ...inputFields(programFields),
  program: programField,
  ...cloudFields,
  profile: text.optional(),
  assumeRole: either((value) =>
    typeof value === "string" ? roleArn.transform((arn) => role.parse({ roleArn: arn })) : role,
  ).optional(),
  ...fleetFields<AlbSettings>(
    (value) => Object.entries(BALANCER_KEYS).find(([key]) => hasKey(value, key))?.[1] ?? BALANCER_KEYS.subnetIds,
  ),
})
  .check(checkProgram(["instanceType", "ami"]))
  .superRefine(checkCount);

export type Ec2Settings = z.output<typeof ec2Keys>;

/** What decides the account and region, for Pulumi's provider and for cutover's own client alike. */
export type Account = Pick<Ec2Settings, "region" | "profile" | "assumeRole">;

/** EC2 instances behind an Elastic IP or an Application Load Balancer. Credentials come from AWS's usual chain. */
export function ec2(options: Ec2Options | Ec2ProgramOptions): PlatformDefinition {
  return { kind: "ec2", options };
}
