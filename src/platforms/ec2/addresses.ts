// Reading and releasing Elastic IPs without Pulumi.
import type { Address as ElasticIp, Filter } from "@aws-sdk/client-ec2";
import { CutoverError } from "../../contracts/errors.js";
import type { Address } from "../../contracts/platform.js";
import { poll } from "../cloud/calls.js";
import type { Ec2Client } from "./client.js";
import { belongsTo, type Owner } from "./tags.js";

/** Reads are eventually consistent, so a new address can be unknown for a moment. */
const APPEARANCE_WAIT_MS = 4000;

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
