// Reading, moving and releasing Elastic IPs without Pulumi.
import type { Address as ElasticIp, AssociateAddressRequest, Filter } from "@aws-sdk/client-ec2";
import { codeOf, CutoverError, messageOf } from "../../contracts/errors.js";
import type { Address, MoveAnswer } from "../../contracts/platform.js";
import { CloudFault, failedMove, poll } from "../cloud/calls.js";
import type { Ec2Client } from "./client.js";
import { belongsTo, type Owner } from "./tags.js";

/** Reads are eventually consistent, so a new address can be unknown for a moment. */
const APPEARANCE_WAIT_MS = 4000;

type Target = Pick<AssociateAddressRequest, "InstanceId" | "NetworkInterfaceId">;

/** An address can also be held by a bare network interface, such as a NAT gateway's. */
export function holderOf(elasticIp: ElasticIp): string | null {
  return elasticIp.InstanceId || elasticIp.NetworkInterfaceId || null;
}

export function isInterface(holder: string): boolean {
  return holder.startsWith("eni-");
}

export function toAddress(elasticIp: ElasticIp): Address {
  return { host: elasticIp.PublicIp ?? "", id: elasticIp.AllocationId };
}

export async function describeAddresses(
  client: Ec2Client,
  Filters: Filter[],
  signal: AbortSignal,
): Promise<ElasticIp[]> {
  const reply = await client.persistently(
    "DescribeAddresses",
    (ec2, it) => ec2.describeAddresses({ Filters }, it),
    signal,
  );
  return reply?.Addresses ?? [];
}

export function describeAddress(client: Ec2Client, host: string, signal: AbortSignal): Promise<ElasticIp | undefined> {
  const filters = [{ Name: "public-ip", Values: [host] }];
  return poll(async () => (await describeAddresses(client, filters, signal))[0], APPEARANCE_WAIT_MS, signal);
}

/** It reads once and without retries, so that little time passes between the caller's look at its lease and the move. */
async function targetFor(client: Ec2Client, id: string, signal: AbortSignal): Promise<Target> {
  if (isInterface(id)) return { NetworkInterfaceId: id };
  const reply = await client.once(
    "DescribeInstances",
    (ec2, it) => ec2.describeInstances({ InstanceIds: [id] }, it),
    signal,
  );
  const instance = reply.Reservations?.[0]?.Instances?.[0];
  const state = instance?.State?.Name ?? "pending";
  if (state !== "running") {
    throw new CloudFault("cloud-error", `Instance ${id} is ${state}.`, { transient: state === "pending" });
  }
  // An instance's id is accepted only where it has a single interface.
  const interfaces = instance?.NetworkInterfaces ?? [];
  const primary = interfaces.find((one) => one.Attachment?.DeviceIndex === 0);
  return interfaces.length > 1 && primary ? { NetworkInterfaceId: primary.NetworkInterfaceId } : { InstanceId: id };
}

export async function moveElasticIp(
  client: Ec2Client,
  address: Address,
  machineId: string,
  signal: AbortSignal,
): Promise<MoveAnswer> {
  let target: Target;
  try {
    target = await targetFor(client, machineId, signal);
  } catch (error) {
    const answer = failedMove(error, signal);
    const mayPass = answer.outcome === "unknown" || codeOf(error) === "cloud-not-found";
    return mayPass ? { outcome: "refused", reason: messageOf(error), retryAfterMs: 1000 } : answer;
  }
  try {
    const input = { ...target, AllocationId: address.id, AllowReassociation: true };
    await client.once("AssociateAddress", (ec2, it) => ec2.associateAddress(input, it), signal);
    return { outcome: "done" };
  } catch (error) {
    return failedMove(error, signal);
  }
}

export async function releaseElasticIp(
  client: Ec2Client,
  owner: Owner,
  host: string,
  signal: AbortSignal,
): Promise<void> {
  const [found] = await describeAddresses(client, [{ Name: "public-ip", Values: [host] }], signal);
  if (!found) return;
  if (holderOf(found) !== null || !belongsTo(owner, found.Tags)) {
    const message = `The Elastic IP ${host} is in use, or is not tagged as this environment's, so it was left alone.`;
    throw new CutoverError("not-ours", message, { hint: "If it is no longer needed, release it in the EC2 console." });
  }
  const input = { AllocationId: found.AllocationId };
  await client.persistently("ReleaseAddress", (ec2, it) => ec2.releaseAddress(input, it), signal);
}
