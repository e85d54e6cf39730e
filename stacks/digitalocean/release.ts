import { Droplet } from "@pulumi/digitalocean/droplet.js";
import { secret, type Output } from "@pulumi/pulumi";
import type { OtherDropletArguments } from "../../src/config/platforms/digitalocean.js";
import type { ReleaseArgs } from "../../src/platforms/digitalocean/compute.js";

export function program({ region, probe, name, tags, inputs }: ReleaseArgs): {
  machines: { id: Output<string>; host: Output<string | null> }[];
} {
  const { size, image, sshKeys, vpcUuid, userData } = inputs;
  const other = (inputs.droplet ?? {}) as OtherDropletArguments;
  const droplet = new Droplet(
    "machine",
    {
      ...other,
      ...{ region, size, image, sshKeys, vpcUuid },
      name: other.name ?? name,
      tags: [...tags, ...(inputs.tags ?? [])],
      userData: userData ? secret(userData) : undefined,
    },
    // The provider sleeps through a third of its default minute for a delete.
    { additionalSecretOutputs: ["userData"], customTimeouts: { delete: "10m" } },
  );
  const host = probe === "private" ? droplet.ipv4AddressPrivate : droplet.ipv4Address;
  return { machines: [{ id: droplet.id, host: host.apply((ip) => ip || null) }] };
}
