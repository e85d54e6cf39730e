import { getLoadBalancerOutput } from "@pulumi/digitalocean/getLoadBalancer.js";
import { LoadBalancer } from "@pulumi/digitalocean/loadBalancer.js";
import { Tag } from "@pulumi/digitalocean/tag.js";
import type { Output } from "@pulumi/pulumi";
import type { BalancerArgs } from "../../src/platforms/digitalocean/balancer.js";

const HTTP_PORT = 80;

export function program(args: BalancerArgs): { address: { host: Output<string>; id: Output<string> | string } } {
  if ("existing" in args)
    return { address: { host: getLoadBalancerOutput({ id: args.existing }).ip, id: args.existing } };
  const { name, region, vpcUuid, certificateName, port, direct } = args;
  const target = { targetProtocol: direct.protocol, targetPort: direct.port };
  const balancer = new LoadBalancer(
    "address",
    {
      ...{ name, region, vpcUuid: vpcUuid ?? undefined },
      // The balancer finds its droplets by tag. With a list of ids, an update could put old droplets back.
      dropletTag: new Tag("serving", { name: args.tag }).name,
      forwardingRules: certificateName
        ? [
            { entryProtocol: "https", entryPort: port, certificateName, ...target },
            { entryProtocol: "http", entryPort: HTTP_PORT, ...target },
          ]
        : [{ entryProtocol: "http", entryPort: port, ...target }],
      redirectHttpToHttps: certificateName !== null,
      disableLetsEncryptDnsRecords: true,
      // One check serves every release, whatever paths each has.
      healthcheck: {
        protocol: "tcp",
        port: direct.port,
        checkIntervalSeconds: 3,
        healthyThreshold: 2,
        unhealthyThreshold: 2,
      },
    },
    { protect: true, ignoreChanges: ["dropletIds"] },
  );
  return { address: { host: balancer.ip, id: balancer.id } };
}
