// An Elastic IP as the router. Pulumi allocates it. It is moved and read through the API.
import type { Address as ElasticIp, AssociateAddressRequest, Instance } from "@aws-sdk/client-ec2";
import type { Account, Ec2Settings } from "../../config/platforms/ec2.js";
import { CutoverError, hasCode, messageOf } from "../../contracts/errors.js";
import type { Address, PlatformContext, Router } from "../../contracts/platform.js";
import { addressNotFound, cloudCodeOf, CloudFault, failedMove, sharedAddressWarning } from "../cloud.js";
import { heldBy, ONE_MACHINE_AT_A_TIME, poll } from "../common.js";
import { APPEARANCE_WAIT_MS, type Ec2Client } from "./client.js";
import { findInstances, isInterface } from "./compute.js";
import { belongsTo, filtersFor, tagsOf } from "./tags.js";

/** The time limit for reading the instance before a move. It is short, because no lookup may delay going back. */
const QUICK_READ_MS = 1000;

export interface AddressArgs {
  account: Account;
  /** The IP of the option `address`. The stack only reads it, so destroying the stack cannot release it. */
  existing: string | null;
  tags: Record<string, string>;
}

type Target = Pick<AssociateAddressRequest, "InstanceId" | "NetworkInterfaceId">;

function targetOf(id: string, instance: Instance | undefined): Target {
  const state = instance?.State?.Name ?? "pending";
  if (state !== "running") {
    throw new CloudFault("cloud-error", `Instance ${id} is ${state}.`, { transient: state === "pending" });
  }
  // An instance's id is accepted only where it has a single interface.
  const interfaces = instance?.NetworkInterfaces ?? [];
  const primary = interfaces.find((one) => one.Attachment?.DeviceIndex === 0);
  return interfaces.length > 1 && primary ? { NetworkInterfaceId: primary.NetworkInterfaceId } : { InstanceId: id };
}

function holderOf(elasticIp: ElasticIp): string | null {
  return elasticIp.InstanceId || elasticIp.NetworkInterfaceId || null;
}

function toAddress(elasticIp: ElasticIp): Address {
  return { host: elasticIp.PublicIp ?? "", id: elasticIp.AllocationId };
}

export function elasticIpRouter(client: Ec2Client, settings: Ec2Settings, context: PlatformContext): Router {
  const { region, address: existing } = settings;
  const { app, environment } = context;
  const names = { app, environment };
  /** Instances that EC2 has refused to take by their id. A move to one must learn its first interface, however slowly. */
  const withSeveralInterfaces = new Set<string>();

  async function describe(host: string, signal: AbortSignal): Promise<ElasticIp | undefined> {
    return (await client.addresses([{ Name: "public-ip", Values: [host] }], signal))[0];
  }

  async function elasticIp(host: string, signal: AbortSignal): Promise<ElasticIp> {
    const found = await poll("cloud", APPEARANCE_WAIT_MS, () => describe(host, signal), signal);
    if (!found) throw addressNotFound("Elastic IP", host, region);
    return found;
  }

  /** Reads the instance once, with no retry, so that the move is sent soon after the caller has checked its lease. */
  async function readTarget(id: string, signal: AbortSignal): Promise<Target> {
    if (isInterface(id)) return { NetworkInterfaceId: id };
    const [input, limitMs] = [{ InstanceIds: [id] }, withSeveralInterfaces.has(id) ? undefined : QUICK_READ_MS];
    const reply = await client.once("DescribeInstances", input, signal, limitMs).catch((error: unknown) => {
      // Reads are eventually consistent, so a new instance can be unknown for a moment.
      if (hasCode(error, "cloud-not-found")) throw new CloudFault("cloud-error", messageOf(error), { transient: true });
      return null;
    });
    return reply ? targetOf(id, reply.Reservations?.[0]?.Instances?.[0]) : { InstanceId: id };
  }

  return {
    can: ONE_MACHINE_AT_A_TIME,
    readLagMs: 4000,
    lateMoveMs: Infinity,

    async preflight(address, signal) {
      const host = address?.host ?? existing;
      await (host === undefined ? client.addresses(filtersFor(names), signal) : elasticIp(host, signal));
      const advice = 'put "instance" and "networkInterface" in ignoreChanges, and keep no EipAssociation';
      return existing !== undefined && address === null ? [sharedAddressWarning(existing, advice)] : [];
    },

    addressProgram: ({ environmentId }) => ({
      program: "ec2/address",
      args: {
        account: client.account,
        existing: existing ?? null,
        tags: { Name: `${app}-${environment}`, ...tagsOf({ ...names, environmentId }) },
      } satisfies AddressArgs,
    }),

    async route({ address, targets }, signal) {
      const { id } = targets[0].machines[0];
      try {
        const input = { ...(await readTarget(id, signal)), AllocationId: address.id, AllowReassociation: true };
        await client.once("AssociateAddress", input, signal);
        return { outcome: "done" };
      } catch (error) {
        if (cloudCodeOf(error) === "MultipleInterfaces") withSeveralInterfaces.add(id);
        return failedMove(error, signal);
      }
    },

    read: async (address, signal) => heldBy(holderOf(await elasticIp(address.host, signal))),

    // The association can outlast its instance for a moment.
    wasBusy: (failure) => failure.includes("InvalidIPAddress.InUse"),

    async findAddress(signal) {
      if (existing !== undefined) return toAddress(await elasticIp(existing, signal));
      const ids = (await findInstances(client, names, signal)).map(({ id }) => id);
      if (ids.length === 0) return null;
      const [held] = await client.addresses([{ Name: "instance-id", Values: ids }], signal);
      return held ? toAddress(held) : null;
    },

    async idleAddresses(environmentId, signal) {
      if (existing !== undefined) return [];
      const tagged = await client.addresses(filtersFor({ ...names, environmentId }), signal);
      return tagged.filter((one) => holderOf(one) === null).map((one) => ({ ...toAddress(one), ours: true }));
    },

    async removeAddress({ host }, environmentId, signal) {
      const found = await describe(host, signal);
      if (!found) return;
      if (holderOf(found) !== null || !belongsTo({ ...names, environmentId }, found.Tags)) {
        const message = `The Elastic IP ${host} is in use, or is not tagged as this environment's, so it was left alone.`;
        throw new CutoverError("not-ours", message, {
          hint: "If it is no longer needed, release it in the EC2 console.",
        });
      }
      await client.retried("ReleaseAddress", { AllocationId: found.AllocationId }, signal);
    },
  };
}
