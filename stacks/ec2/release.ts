import { getSubnetOutput } from "@pulumi/aws/ec2/getSubnet.js";
import { Instance } from "@pulumi/aws/ec2/instance.js";
import { SecurityGroup } from "@pulumi/aws/ec2/securityGroup.js";
import type { Provider } from "@pulumi/aws/provider.js";
import { getParameterOutput } from "@pulumi/aws/ssm/getParameter.js";
import { secret, unsecret, type Input, type Output } from "@pulumi/pulumi";
import type { OtherInstanceArguments } from "../../src/config/platforms/ec2.js";
import type { ReleaseArgs } from "../../src/platforms/ec2/compute.js";
import { providerFor } from "./provider.js";

function imageId(ami: string, provider: Provider): Input<string> {
  if (ami.startsWith("ami-")) return ami;
  return unsecret(getParameterOutput({ name: ami.replace(/^(resolve:)?ssm:/, "") }, { provider }).value);
}

/** Each release has its own, so that none waits for another. cutover deletes it once the release's instances are gone. */
function defaultGroup({ groupName, tags, inputs }: ReleaseArgs, ports: number[], provider: Provider): SecurityGroup {
  const cidrBlocks = ["0.0.0.0/0"];
  return new SecurityGroup(
    "endpoint",
    {
      name: groupName,
      description: "Opens the ports of the endpoint",
      vpcId: inputs.subnetId && getSubnetOutput({ id: inputs.subnetId }, { provider }).vpcId,
      ingress: ports.map((port) => ({ protocol: "tcp", fromPort: port, toPort: port, cidrBlocks })),
      egress: [{ protocol: "-1", fromPort: 0, toPort: 0, cidrBlocks, ipv6CidrBlocks: ["::/0"] }],
      tags: { ...inputs.tags, ...tags },
    },
    { provider, retainOnDelete: true },
  );
}

export function program(args: ReleaseArgs): { machines: { id: Output<string>; host: Output<string | null> }[] } {
  const { account, probe, name, tags, inputs } = args;
  const { instanceType, subnetId, keyName, userData, openPorts } = inputs;
  const other = (inputs.instance ?? {}) as OtherInstanceArguments;
  const provider = providerFor(account);
  const hasOwnInterface = "networkInterfaces" in other || "primaryNetworkInterface" in other;

  const instance = new Instance(
    "machine",
    {
      associatePublicIpAddress: probe === "public" && !hasOwnInterface ? true : undefined,
      ...other,
      ...{ instanceType, subnetId, keyName },
      ami: imageId(inputs.ami, provider),
      iamInstanceProfile: inputs.instanceProfile,
      vpcSecurityGroupIds: openPorts ? [defaultGroup(args, openPorts, provider).id] : inputs.securityGroupIds,
      metadataOptions: { httpEndpoint: "enabled", httpTokens: "required", ...other.metadataOptions },
      rootBlockDevice: { encrypted: true, ...other.rootBlockDevice },
      userData: userData ? secret(userData) : undefined,
      userDataBase64: other.userDataBase64 && secret(other.userDataBase64),
      tags: { Name: name, ...inputs.tags, ...tags },
    },
    {
      provider,
      additionalSecretOutputs: ["userData", "userDataBase64"],
      // Taking the Elastic IP changes the first, and a parameter can come to name another image. Either would replace it.
      ignoreChanges: ["associatePublicIpAddress", "ami"],
    },
  );
  const host = probe === "private" ? instance.privateIp : instance.publicIp;
  return { machines: [{ id: instance.id, host: host.apply((ip) => ip || null) }] };
}
