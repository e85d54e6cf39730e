// Machines as EC2 instances. Pulumi creates them. They are found, located and removed through the API.
import type { Address as ElasticIp, Filter, Instance, Tag } from "@aws-sdk/client-ec2";
import { instanceFields, type Account, type Ec2Settings, type InstanceInputs } from "../../config/platforms/ec2.js";
import { resolveInputs, type Probe } from "../../config/platforms/inputs.js";
import type { Compute, PlatformContext, TaggedMachine } from "../../contracts/platform.js";
import { requireSameTags, stillThere } from "../cloud.js";
import { locateEach, poll } from "../common.js";
import { APPEARANCE_WAIT_MS, type Ec2Client } from "./client.js";

const REMOVAL_WAIT_MS = 300_000;
/** EC2 refuses a request with more. */
const MOST_FILTER_VALUES = 200;
/** A terminated instance stays in the list for about an hour. */
const PRESENT_STATES = ["pending", "running", "stopping", "stopped"];
/** The arguments of an instance that bring their own security groups. */
const GROUP_ARGUMENTS = ["securityGroups", "networkInterfaces", "primaryNetworkInterface"];

export interface ReleaseArgs {
  account: Account;
  probe: Probe;
  name: string;
  groupName: string;
  /** cutover's own. */
  tags: Record<string, string>;
  /** `openPorts` is null where the user gave security groups. */
  inputs: InstanceInputs & { openPorts: number[] | null };
}

/** Whose a resource is, as far as its tags must say. */
interface Owner {
  app: string;
  environment: string;
  environmentId?: string;
  release?: string;
}

const TAG_KEYS = {
  app: "cutover:app",
  environment: "cutover:environment",
  environmentId: "cutover:environment-id",
  release: "cutover:release",
} as const;

export function tagsOf(owner: Owner): Record<string, string> {
  const tags: Record<string, string> = {};
  for (const [field, key] of Object.entries(TAG_KEYS)) {
    const value = owner[field as keyof Owner];
    if (value !== undefined) tags[key] = value;
  }
  return tags;
}

export function filtersFor(owner: Owner): Filter[] {
  return Object.entries(tagsOf(owner)).map(([key, value]) => ({ Name: `tag:${key}`, Values: [value] }));
}

function tagValue(tags: Tag[] | undefined, field: keyof Owner): string | undefined {
  return tags?.find((tag) => tag.Key === TAG_KEYS[field])?.Value;
}

export function belongsTo(owner: Owner, tags: Tag[] = []): boolean {
  return Object.entries(tagsOf(owner)).every(([key, value]) => tags.some((it) => it.Key === key && it.Value === value));
}

function readTags(owner: Owner, { InstanceId: id, Tags: tags }: Instance): TaggedMachine | null {
  const [environmentId, release] = [tagValue(tags, "environmentId"), tagValue(tags, "release")];
  return id && environmentId && release && belongsTo(owner, tags) ? { id, environmentId, release } : null;
}

/** An Elastic IP can also be held by a bare network interface, such as a NAT gateway's. Its id then stands for a machine's. */
export function isInterface(machineId: string): boolean {
  return machineId.startsWith("eni-");
}

export async function findInstances(client: Ec2Client, owner: Owner, signal: AbortSignal): Promise<TaggedMachine[]> {
  const filters = [...filtersFor(owner), { Name: "instance-state-name", Values: PRESENT_STATES }];
  return (await client.instances(filters, signal)).flatMap((instance) => readTags(owner, instance) ?? []);
}

/**
 * Returns a function that gives each of these instances, or undefined if EC2 still does not know it after `waitMs`. One
 * that is known at once does not wait for the others. The ids go in a filter: as `InstanceIds`, an unknown one fails all.
 */
function lookUp(
  client: Ec2Client,
  ids: string[],
  waitMs: number,
  signal: AbortSignal,
): (id: string) => Promise<Instance | undefined> {
  const known = new Map<string | undefined, Instance>();
  const askForUnknown = async (): Promise<boolean> => {
    const unknown = ids.filter((id) => !known.has(id));
    while (unknown.length > 0) {
      const filter = { Name: "instance-id", Values: unknown.splice(0, MOST_FILTER_VALUES) };
      for (const instance of await client.instances([filter], signal)) known.set(instance.InstanceId, instance);
    }
    return ids.every((id) => known.has(id));
  };
  let first: Promise<unknown> | undefined;
  let again: Promise<unknown> | undefined;
  return async (id) => {
    await (first ??= askForUnknown());
    if (!known.has(id) && waitMs > 0) await (again ??= poll("cloud", waitMs, askForUnknown, signal));
    return known.get(id);
  };
}

async function removeInstance(
  client: Ec2Client,
  owner: Owner,
  machine: TaggedMachine,
  signal: AbortSignal,
): Promise<void> {
  const { id } = machine;
  const remaining = async (waitMs: number): Promise<Instance | undefined> => {
    const instance = await lookUp(client, [id], waitMs, signal)(id);
    return instance?.State?.Name === "terminated" ? undefined : instance;
  };
  const instance = await remaining(APPEARANCE_WAIT_MS);
  if (!instance) return;
  requireSameTags(machine, readTags(owner, instance));
  await client.retried("TerminateInstances", { InstanceIds: [id] }, signal);
  if (!(await poll("cloud", REMOVAL_WAIT_MS, async () => !(await remaining(0)), signal))) throw stillThere(id);
}

function needsDefaultGroup({ securityGroupIds, instance }: InstanceInputs): boolean {
  return !securityGroupIds && GROUP_ARGUMENTS.every((name) => instance?.[name] === undefined);
}

/**
 * Deletes a release's default security group. Pulumi is told to leave it, because an instance that a cut-off create
 * left outside the state would hold the group, and so block the stack's destroy.
 */
async function removeGroups(client: Ec2Client, owner: Required<Owner>, signal: AbortSignal): Promise<void> {
  const input = { Filters: [...filtersFor(owner), { Name: "group-name", Values: [groupName(owner)] }] };
  const reply = await client.retried("DescribeSecurityGroups", input, signal);
  for (const { GroupId, Tags } of reply?.SecurityGroups ?? []) {
    if (!belongsTo(owner, Tags)) continue;
    await client.retried("DeleteSecurityGroup", { GroupId }, signal);
  }
}

function groupName({ app, environment, release }: Required<Owner>): string {
  return `cutover-${app}-${environment}-${release}`;
}

export function instanceCompute(client: Ec2Client, settings: Ec2Settings, context: PlatformContext): Compute {
  const { app, environment, endpoint } = context;
  const { probe } = settings;
  const names = { app, environment };
  return {
    inputsAreComplete: true,
    keepsOwnAddress: probe === "private",

    // An SSM parameter stays a name here, so a new image behind it does not make a staged or live release differ.
    async machineInputs(machineContext) {
      const inputs = await resolveInputs(instanceFields, settings, machineContext);
      const ports = [...new Set([endpoint.port, endpoint.direct.port])];
      return { ...inputs, openPorts: needsDefaultGroup(inputs) ? ports : null };
    },

    releaseProgram: ({ environmentId, context: { release }, inputs }) => ({
      program: "ec2/release",
      args: {
        account: client.account,
        probe,
        name: `${app}-${environment}-${release}`,
        groupName: groupName({ ...names, environmentId, release }),
        tags: tagsOf({ ...names, environmentId, release }),
        inputs: inputs as ReleaseArgs["inputs"],
      } satisfies ReleaseArgs,
    }),

    locate(ids, address, signal) {
      const instanceIds = ids.filter((id) => !isInterface(id));
      const instanceOf = lookUp(client, instanceIds, APPEARANCE_WAIT_MS, signal);
      let elasticIps: Promise<ElasticIp[]> | undefined;
      return locateEach(ids, async (id) => {
        if (isInterface(id)) return { state: "running", host: null };
        const instance = await instanceOf(id);
        const state = instance?.State?.Name;
        if (!instance || !state || !PRESENT_STATES.includes(state)) return { state: "gone" };
        if (state === "pending") return { state: "starting" };
        if (state !== "running") return { state: "stopped", reason: `is ${state}` };
        if (probe === "private") return { state: "running", host: instance.PrivateIpAddress ?? null };

        // The Elastic IP replaces an instance's own public address. After losing it, the instance has none for a while.
        const host = instance.PublicIpAddress;
        if (!host || host === address?.host) return { state: "running", host: null };
        const elastic = address ? [] : await (elasticIps ??= client.addresses(undefined, signal));
        return { state: "running", host: elastic.some(({ PublicIp }) => PublicIp === host) ? null : host };
      });
    },

    findMachines: (signal) => findInstances(client, names, signal),

    async removeMachine(machine, signal) {
      await removeInstance(client, names, machine, signal);
      const owner = { ...names, environmentId: machine.environmentId, release: machine.release };
      if ((await findInstances(client, owner, signal)).length === 0) await removeGroups(client, owner, signal);
    },

    removeRemains: (release, signal) => removeGroups(client, { ...names, ...release }, signal),
  };
}
