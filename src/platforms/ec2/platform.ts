import type { Address as ElasticIp } from "@aws-sdk/client-ec2";
import type { AddressArgs } from "../../../stacks/ec2/address.js";
import type { ReleaseArgs } from "../../../stacks/ec2/release.js";
import { resolveInputs } from "../../config/inputs.js";
import type { Platform, PlatformContext } from "../../contracts/platform.js";
import { addressNotFound, sharedAddressWarning } from "../cloud/errors.js";
import { describeAddress, describeAddresses, holderOf, releaseElasticIp, toAddress } from "./addresses.js";
import { Ec2Client } from "./client.js";
import { groupName, removeGroups } from "./groups.js";
import { findInstances, locateInstance, removeInstance } from "./instances.js";
import { ElasticIpMover } from "./move.js";
import { instanceFields, type Ec2Settings, type InstanceInputs } from "./options.js";
import { filtersFor, tagsOf } from "./tags.js";

/** These bring their own groups. */
const GROUP_ARGUMENTS = ["securityGroups", "networkInterfaces", "primaryNetworkInterface"];

function needsDefaultGroup({ securityGroupIds, instance }: InstanceInputs): boolean {
  return !securityGroupIds && GROUP_ARGUMENTS.every((name) => instance?.[name] === undefined);
}

export function openEc2(settings: Ec2Settings, { app, environment, endpoint }: PlatformContext): Platform {
  const { region, profile, assumeRole, probe, address: existing } = settings;
  const account = { region, profile, assumeRole };
  const names = { app, environment };
  const client = new Ec2Client(account);
  const mover = new ElasticIpMover(client);

  async function elasticIp(host: string, signal: AbortSignal): Promise<ElasticIp> {
    const found = await describeAddress(client, host, signal);
    if (!found) throw addressNotFound("Elastic IP", host, region);
    return found;
  }

  return {
    identity: { kind: "ec2", region, ...(existing === undefined ? {} : { address: existing }) },
    inputsAreComplete: true,
    keepsOwnAddress: probe === "private",
    readLagMs: 4000,
    lateMoveMs: Infinity,

    async preflight(address, signal) {
      const host = address?.host ?? existing;
      await (host === undefined ? describeAddresses(client, filtersFor(names), signal) : elasticIp(host, signal));
      const advice = 'put "instance" and "networkInterface" in ignoreChanges, and keep no EipAssociation';
      return existing !== undefined && address === null ? [sharedAddressWarning(existing, advice)] : [];
    },

    // An SSM parameter stays a name here, so a new image behind it does not make a staged or live release differ.
    async machineInputs(context) {
      const inputs = await resolveInputs(instanceFields, settings, context);
      const ports = [...new Set([endpoint.port, endpoint.direct.port])];
      return { ...inputs, openPorts: needsDefaultGroup(inputs) ? ports : null };
    },

    addressProgram: ({ environmentId }) => ({
      program: "ec2/address",
      args: {
        account,
        existing: existing ?? null,
        tags: { Name: `${app}-${environment}`, ...tagsOf({ ...names, environmentId }) },
      } satisfies AddressArgs,
    }),

    releaseProgram: ({ environmentId, context: { release }, inputs }) => ({
      program: "ec2/release",
      args: {
        account,
        probe,
        name: `${app}-${environment}-${release}`,
        groupName: groupName({ ...names, environmentId, release }),
        tags: tagsOf({ ...names, environmentId, release }),
        inputs: inputs as ReleaseArgs["inputs"],
      } satisfies ReleaseArgs,
    }),

    move: ({ address, to }, signal) => mover.move(address, to.id, signal),
    holder: async (address, signal) => holderOf(await elasticIp(address.host, signal)),
    locate: (id, address, signal) => locateInstance(client, { id, probe, elasticIp: address?.host }, signal),
    findMachines: (signal) => findInstances(client, names, signal),

    async removeMachine(machine, signal) {
      await removeInstance(client, names, machine, signal);
      const owner = { ...names, environmentId: machine.environmentId, release: machine.release };
      if ((await findInstances(client, owner, signal)).length === 0) await removeGroups(client, owner, signal);
    },

    removeRemains: (release, signal) => removeGroups(client, { ...names, ...release }, signal),

    async findAddress(signal) {
      if (existing !== undefined) return toAddress(await elasticIp(existing, signal));
      const ids = (await findInstances(client, names, signal)).map(({ id }) => id);
      if (ids.length === 0) return null;
      const [held] = await describeAddresses(client, [{ Name: "instance-id", Values: ids }], signal);
      return held ? toAddress(held) : null;
    },

    async idleAddresses(environmentId, signal) {
      if (existing !== undefined) return [];
      const tagged = await describeAddresses(client, filtersFor({ ...names, environmentId }), signal);
      return tagged.filter((one) => holderOf(one) === null).map((one) => ({ ...toAddress(one), ours: true }));
    },

    removeAddress: ({ host }, environmentId, signal) =>
      releaseElasticIp(client, { ...names, environmentId }, host, signal),
  };
}
