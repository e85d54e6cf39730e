// A release's own security group: whether it has one, and its removal. Pulumi creates it, and is told to leave it,
// because an instance that a cut-off create left outside the state would hold the group, and so block the stack's destroy.
import type { Filter, SecurityGroup } from "@aws-sdk/client-ec2";
import type { Ec2Settings, InstanceInputs } from "../../config/platforms/ec2.js";
import { CutoverError, invalid } from "../../contracts/errors.js";
import type { JsonObject } from "../../contracts/json.js";
import type { PlatformContext } from "../../contracts/platform.js";
import { formatDuration } from "../../system/durations.js";
import { cloudCodeOf } from "../cloud.js";
import { poll } from "../common.js";
import type { Given } from "../doors.js";
import { hasFirewall, openings, SSH_PORT, type Openings } from "../firewall.js";
import type { Ec2Client } from "./client.js";
import { belongsTo, filtersFor, type Owner } from "./tags.js";

/** The arguments of an instance that bring their own security groups, and take no ids beside them. */
const GROUP_ARGUMENTS = ["securityGroups", "networkInterfaces", "primaryNetworkInterface"];
/** A terminated instance's network interface can hold the group for minutes. */
const HELD_WAIT_MS = 8 * 60_000;

/** `openPorts` is null for a release with no group of its own. */
export type GroupInputs = Omit<Openings, "openPorts"> & { openPorts: number[] | null };

/** An instance has to have some group. So where the user gives none, it gets its own, with or without `firewall`. */
export function groupInputs(inputs: InstanceInputs, settings: Ec2Settings, context: PlatformContext): GroupInputs {
  const argument = GROUP_ARGUMENTS.find((name) => inputs.instance?.[name] !== undefined);
  const wantsFirewall = hasFirewall(settings, context);
  if (wantsFirewall && argument) {
    throw invalid(
      "invalid-config",
      `environments.${context.environment}.platform.instance.${argument} brings its own security groups, so the group of \`firewall\`, which \`service\` turns on, cannot be added.`,
      "Use `securityGroupIds` in its place. Or set `firewall: false`, and open the ports in your own groups.",
    );
  }
  return wantsFirewall || !(argument || inputs.securityGroupIds) ? openings(settings, context) : { openPorts: null };
}

/** Whether cutover makes a group for the release. It adds none to the user's own unless asked, since that lets more in. */
export function hasOwnGroup(given: Given, settings: Ec2Settings, context: PlatformContext): boolean {
  if ("openPorts" in given) return given.openPorts !== null;
  const instance = (given.instance ?? {}) as Given;
  const mayBringGroups = typeof given.instance === "function" && settings.firewall === false;
  const hasTheirs = Boolean(given.securityGroupIds) || GROUP_ARGUMENTS.some((name) => instance[name] !== undefined);
  return hasFirewall(settings, context) || !(hasTheirs || mayBringGroups);
}

export function groupName({ app, environment, release }: Required<Owner>): string {
  return `cutover-${app}-${environment}-${release}`;
}

async function findGroups(client: Ec2Client, Filters: Filter[], signal: AbortSignal): Promise<SecurityGroup[]> {
  const reply = await client.retried("DescribeSecurityGroups", { Filters }, signal);
  return reply?.SecurityGroups ?? [];
}

/**
 * Leaves a port out of cutover's group if one of the user's groups has a rule for it. Groups add up, so opening the port
 * to everyone would undo a rule that admits only a CDN or an office. SSH is never left out, since cutover needs it.
 */
export async function deferToOwnGroups(
  client: Ec2Client,
  inputs: JsonObject,
  signal: AbortSignal,
): Promise<{ inputs: JsonObject; left: number[] }> {
  const { securityGroupIds, openPorts } = inputs as InstanceInputs & Openings;
  const groups = await findGroups(client, [{ Name: "group-id", Values: securityGroupIds }], signal);
  const named = groups
    .flatMap(({ IpPermissions = [] }) => IpPermissions)
    .flatMap(({ IpProtocol, FromPort, ToPort }) => (IpProtocol === "tcp" ? [FromPort, ToPort] : []));
  const left = openPorts.filter((port) => port !== SSH_PORT && named.includes(port));
  return { inputs: { ...inputs, openPorts: openPorts.filter((port) => !left.includes(port)) }, left };
}

/** False while something depends on the group. */
async function deleteGroup(client: Ec2Client, GroupId: string, signal: AbortSignal): Promise<boolean> {
  try {
    await client.retried("DeleteSecurityGroup", { GroupId }, signal);
    return true;
  } catch (error) {
    if (cloudCodeOf(error) === "DependencyViolation") return false;
    throw error;
  }
}

export async function removeGroup(client: Ec2Client, id: string, signal: AbortSignal): Promise<void> {
  if (await deleteGroup(client, id, signal)) return;
  // If another group's rule names this one, waiting would not help, and every later deploy would wait again.
  const admitting = await findGroups(client, [{ Name: "ip-permission.group-id", Values: [id] }], signal);
  const others = admitting.map(({ GroupId }) => GroupId).filter((other) => other !== id);
  if (others.length > 0) {
    throw new CutoverError("group-in-use", `The security group ${id} is named in a rule of ${others.join(", ")}.`, {
      hint: "Delete that rule, and run `cutover prune`. To admit every release, name a group from `securityGroupIds`.",
    });
  }
  if (await poll("cloud", HELD_WAIT_MS, () => deleteGroup(client, id, signal), signal)) return;
  const message = `The security group ${id} is still in use, ${formatDuration(HELD_WAIT_MS)} after its instance went.`;
  const hint = "Detach it from the network interface that has it, and run `cutover prune`.";
  throw new CutoverError("group-in-use", message, { hint, transient: true });
}

export async function removeGroups(client: Ec2Client, owner: Required<Owner>, signal: AbortSignal): Promise<void> {
  const filters = [...filtersFor(owner), { Name: "group-name", Values: [groupName(owner)] }];
  for (const { GroupId, Tags } of await findGroups(client, filters, signal)) {
    if (GroupId && belongsTo(owner, Tags)) await removeGroup(client, GroupId, signal);
  }
}
