// Finding, locating and removing instances without Pulumi.
import type { Instance } from "@aws-sdk/client-ec2";
import type { MachineStatus, TaggedMachine } from "../../contracts/platform.js";
import { poll } from "../cloud/calls.js";
import { requireSameTags, stillThere } from "../cloud/errors.js";
import type { Probe } from "../cloud/options.js";
import { describeAddresses, isInterface } from "./addresses.js";
import type { Ec2Client } from "./client.js";
import { belongsTo, filtersFor, tagValue, type Owner } from "./tags.js";

/** Reads are eventually consistent, so a new instance can be unknown for a moment. */
const APPEARANCE_WAIT_MS = 4000;
const REMOVAL_WAIT_MS = 300_000;

/** A terminated instance stays in the list for about an hour. */
const PRESENT_STATES = ["pending", "running", "stopping", "stopped"];

async function describeInstance(client: Ec2Client, id: string, signal: AbortSignal): Promise<Instance | undefined> {
  const input = { InstanceIds: [id] };
  const reply = await client.persistently("DescribeInstances", (ec2, it) => ec2.describeInstances(input, it), signal);
  return reply?.Reservations?.[0]?.Instances?.[0];
}

function awaitInstance(client: Ec2Client, id: string, signal: AbortSignal): Promise<Instance | undefined> {
  return poll(() => describeInstance(client, id, signal), APPEARANCE_WAIT_MS, signal);
}

function readTags(owner: Owner, { InstanceId: id, Tags: tags }: Instance): TaggedMachine | null {
  const [environmentId, release] = [tagValue(tags, "environmentId"), tagValue(tags, "release")];
  return id && environmentId && release && belongsTo(owner, tags) ? { id, environmentId, release } : null;
}

export async function findInstances(client: Ec2Client, owner: Owner, signal: AbortSignal): Promise<TaggedMachine[]> {
  const Filters = [...filtersFor(owner), { Name: "instance-state-name", Values: PRESENT_STATES }];
  const instances: Instance[] = [];
  let NextToken: string | undefined;
  do {
    const input = { Filters, NextToken, MaxResults: 1000 };
    const page = await client.persistently("DescribeInstances", (ec2, it) => ec2.describeInstances(input, it), signal);
    instances.push(...(page?.Reservations ?? []).flatMap((reservation) => reservation.Instances ?? []));
    NextToken = page?.NextToken;
  } while (NextToken);
  return instances.flatMap((instance) => readTags(owner, instance) ?? []);
}

export async function locateInstance(
  client: Ec2Client,
  { id, probe, elasticIp }: { id: string; probe: Probe; elasticIp: string | undefined },
  signal: AbortSignal,
): Promise<MachineStatus> {
  if (isInterface(id)) return { state: "running", host: null };
  const instance = await awaitInstance(client, id, signal);
  const state = instance?.State?.Name;
  if (!instance || !state || !PRESENT_STATES.includes(state)) return { state: "gone" };
  if (state === "pending") return { state: "starting" };
  if (state !== "running") return { state: "stopped", reason: `is ${state}` };
  if (probe === "private") return { state: "running", host: instance.PrivateIpAddress ?? null };

  // The Elastic IP replaces an instance's own public address. After losing it, the instance has none for a while.
  const host = instance.PublicIpAddress;
  if (!host || host === elasticIp) return { state: "running", host: null };
  const elastic = elasticIp ? [] : await describeAddresses(client, [{ Name: "public-ip", Values: [host] }], signal);
  return { state: "running", host: elastic.length > 0 ? null : host };
}

export async function removeInstance(
  client: Ec2Client,
  owner: Owner,
  machine: TaggedMachine,
  signal: AbortSignal,
): Promise<void> {
  const isGone = (instance: Instance | undefined): boolean => !instance || instance.State?.Name === "terminated";
  const instance = await awaitInstance(client, machine.id, signal);
  if (!instance || isGone(instance)) return;
  requireSameTags(machine, readTags(owner, instance));
  const input = { InstanceIds: [machine.id] };
  await client.persistently("TerminateInstances", (ec2, it) => ec2.terminateInstances(input, it), signal);
  const look = async (): Promise<true | undefined> =>
    isGone(await describeInstance(client, machine.id, signal)) || undefined;
  if (!(await poll(look, REMOVAL_WAIT_MS, signal))) throw stillThere(machine.id);
}
