import { ReservedIp } from "@pulumi/digitalocean/reservedIp.js";
import type { Output } from "@pulumi/pulumi";
import type { AddressArgs } from "../../src/platforms/digitalocean/reserved-ip.js";

export function program({ region, existing }: AddressArgs): { address: { host: Output<string> } } {
  // The IP is moved outside Pulumi. Without `ignoreChanges`, an update after a refresh would take the IP from its droplet.
  const ip =
    existing === null
      ? new ReservedIp("address", { region }, { protect: true, ignoreChanges: ["dropletId"] })
      : ReservedIp.get("existing-address", existing);
  return { address: { host: ip.ipAddress } };
}
