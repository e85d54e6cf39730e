import { Eip } from "@pulumi/aws/ec2/eip.js";
import { getElasticIpOutput } from "@pulumi/aws/ec2/getElasticIp.js";
import type { Output } from "@pulumi/pulumi";
import type { AddressArgs } from "../../src/platforms/ec2/elastic-ip.js";
import { providerFor } from "./provider.js";

export function program({ account, existing, tags }: AddressArgs): {
  address: { host: Output<string>; id: Output<string> };
} {
  const provider = providerFor(account);
  // The IP is moved outside Pulumi, which must never put it back.
  const ignoreChanges = ["instance", "networkInterface", "associateWithPrivateIp"];
  const ip =
    existing === null
      ? new Eip("address", { domain: "vpc", tags }, { provider, protect: true, ignoreChanges })
      : getElasticIpOutput({ publicIp: existing }, { provider });
  return { address: { host: ip.publicIp, id: ip.id } };
}
