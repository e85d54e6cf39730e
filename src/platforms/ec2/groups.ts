import type { Ec2Client } from "./client.js";
import { belongsTo, filtersFor, type Owner } from "./tags.js";

/**
 * Deletes a release's default security group. Pulumi is told to leave it, because an instance that a cut-off create
 * left outside the state would hold the group, and so block the stack's destroy.
 */
export async function removeGroups(client: Ec2Client, owner: Required<Owner>, signal: AbortSignal): Promise<void> {
  const input = { Filters: [...filtersFor(owner), { Name: "group-name", Values: [groupName(owner)] }] };
  const reply = await client.persistently(
    "DescribeSecurityGroups",
    (ec2, it) => ec2.describeSecurityGroups(input, it),
    signal,
  );
  for (const { GroupId, Tags } of reply?.SecurityGroups ?? []) {
    if (!belongsTo(owner, Tags)) continue;
    await client.persistently("DeleteSecurityGroup", (ec2, it) => ec2.deleteSecurityGroup({ GroupId }, it), signal);
  }
}

export function groupName({ app, environment, release }: Required<Owner>): string {
  return `cutover-${app}-${environment}-${release}`;
}
