import { Eip } from "@pulumi/aws/ec2/eip.js";
import { getElasticIpOutput } from "@pulumi/aws/ec2/getElasticIp.js";
import type { Output } from "@pulumi/pulumi";
import type { Account } from "../../src/platforms/ec2/options.js";
import { providerFor } from "./provider.js";

export interface AddressArgs {
  account: Account;
  /** An IP that is only read, so that destroying the stack cannot release it. */
  existing: string | null;
  tags: Record<string, string>;
}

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
