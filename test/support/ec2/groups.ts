// What the security groups of a stand-in AWS account let in, for the network to enforce.
import type { Network, Opening } from "../clouds/network.js";
import { valueOf, valuesOf, type ec2Client } from "./client.js";

const CHANGES = /^(RunInstances|(Authorize|Revoke)SecurityGroupIngress|CreateLoadBalancer|SetSecurityGroups)$/;

const groupsIn = (fields: object) => Object.values(fields).filter((value) => /^sg-\w+$/.test(String(value)));

export class Groups {
  private readonly ofBalancers = new Set<string>();

  constructor(
    private readonly network: Network,
    private readonly moto: ReturnType<typeof ec2Client>,
  ) {}

  /** AWS gives a balancer its VPC's default group unless it is told another, where moto gives it none. */
  async before(form: URLSearchParams) {
    if (form.get("Action") !== "CreateLoadBalancer" || form.has("SecurityGroups.member.1")) return;
    const found = await this.moto("DescribeSecurityGroups", { Filter: [{ Name: "group-name", Value: ["default"] }] });
    form.set("SecurityGroups.member.1", valueOf(found, "groupId"));
  }

  /** An instance that was launched with no group, as one built by hand is, is left open. */
  async after(form: URLSearchParams) {
    if (!this.network.filter || !CHANGES.test(form.get("Action") ?? "")) return;
    if (form.has("SecurityGroups.member.1"))
      for (const id of groupsIn(Object.fromEntries(form))) this.ofBalancers.add(id);
    for (const machine of [...this.network.machines.values()]) {
      const ids = groupsIn(machine.created);
      if (ids.length > 0)
        this.network.filter(machine.id, (await Promise.all(ids.map((id) => this.openingsOf(id)))).flat());
    }
  }

  private async openingsOf(id: string): Promise<Opening[]> {
    const xml = (await this.moto("DescribeSecurityGroups", { GroupId: [id] })) ?? "";
    return rulesIn(xml)
      .filter(({ protocol }) => ["tcp", "-1"].includes(protocol))
      .map(({ ports, from, groups }) => ({
        ports,
        from,
        admitsBalancer: groups.some((one) => this.ofBalancers.has(one)),
      }));
  }
}

/** The inbound rules in the description of one group. */
export function rulesIn(xml: string) {
  const rules: string[] = [];
  let depth = 0;
  for (const piece of (/<ipPermissions>(.*?)<\/ipPermissions>/s.exec(xml)?.[1] ?? "").split(/(<\/?item>)/)) {
    if (piece === "<item>" && depth++ === 0) rules.push("");
    else if (piece === "</item>") depth--;
    else if (depth > 0) rules[rules.length - 1] += piece;
  }
  return rules.map((rule) => ({
    protocol: valueOf(rule, "ipProtocol"),
    ports:
      valueOf(rule, "ipProtocol") === "-1"
        ? "1-65535"
        : [...new Set([valueOf(rule, "fromPort"), valueOf(rule, "toPort")])].join("-"),
    from: valuesOf(rule, "cidrIp"),
    groups: valuesOf(rule, "groupId"),
  }));
}
