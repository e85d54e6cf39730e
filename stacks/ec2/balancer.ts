import { getSubnetOutput } from "@pulumi/aws/ec2/getSubnet.js";
import { SecurityGroup } from "@pulumi/aws/ec2/securityGroup.js";
import { getLoadBalancerOutput } from "@pulumi/aws/lb/getLoadBalancer.js";
import { Listener } from "@pulumi/aws/lb/listener.js";
import { LoadBalancer } from "@pulumi/aws/lb/loadBalancer.js";
import { output, type Input } from "@pulumi/pulumi";
import type { BalancerArgs } from "../../src/platforms/ec2/alb.js";
import { providerFor } from "./provider.js";
import { DEFAULT_SUBNETS, findSubnets } from "./subnets.js";

const HTTP_PORT = 80;
const NO_SUBNETS = "This region has no default subnets in two zones. Set balancer.subnetIds.";
const TLS_POLICY = "ELBSecurityPolicy-TLS13-1-2-2021-06";

/**
 * No resource has a fixed name, so what an interrupted create left behind cannot block the next one. We find it by its
 * tags.
 */
export function program(args: BalancerArgs): { address: { host: Input<string>; id: Input<string> } } {
  const provider = providerFor(args.account);
  if ("existing" in args)
    return {
      address: { host: getLoadBalancerOutput({ arn: args.balancerArn }, { provider }).dnsName, id: args.existing },
    };

  const { port, certificateArn, tags } = args;
  const subnets = args.subnetIds ? output(args.subnetIds) : findSubnets([DEFAULT_SUBNETS], 2, NO_SUBNETS, provider);
  const redirects = certificateArn !== null && port !== HTTP_PORT;
  const cidrBlocks = ["0.0.0.0/0"];
  const group = new SecurityGroup(
    "cutover-balancer",
    {
      description: "Opens the ports of the balancer",
      vpcId: getSubnetOutput({ id: subnets.apply((ids) => ids[0] ?? "") }, { provider }).vpcId,
      ingress: (redirects ? [port, HTTP_PORT] : [port]).map((open) => ({
        protocol: "tcp",
        fromPort: open,
        toPort: open,
        cidrBlocks,
      })),
      egress: [{ protocol: "-1", fromPort: 0, toPort: 0, cidrBlocks }],
      tags,
    },
    { provider },
  );
  const balancer = new LoadBalancer(
    "cutover",
    { loadBalancerType: "application", subnets, securityGroups: [group.id], tags },
    { provider, protect: true },
  );
  const listener = new Listener(
    "address",
    {
      ...{ loadBalancerArn: balancer.arn, port, tags },
      ...(certificateArn ? { protocol: "HTTPS", certificateArn, sslPolicy: TLS_POLICY } : { protocol: "HTTP" }),
      defaultActions: [{ type: "fixed-response", fixedResponse: { statusCode: "503", contentType: "text/plain" } }],
    },
    // The weights are set outside Pulumi, which must never put this answer back.
    { provider, protect: true, ignoreChanges: ["defaultActions"] },
  );
  if (redirects) {
    const redirect = { protocol: "HTTPS", port: String(port), statusCode: "HTTP_301" };
    new Listener(
      "redirect",
      {
        loadBalancerArn: balancer.arn,
        port: HTTP_PORT,
        protocol: "HTTP",
        defaultActions: [{ type: "redirect", redirect }],
        tags,
      },
      // The address may have had port 80 until now.
      { provider, dependsOn: listener },
    );
  }
  return { address: { host: balancer.dnsName, id: listener.arn } };
}
