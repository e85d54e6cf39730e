import type { AddressArgs } from "../../../stacks/digitalocean/address.js";
import type { ReleaseArgs } from "../../../stacks/digitalocean/release.js";
import { resolveInputs } from "../../config/inputs.js";
import { invalid } from "../../contracts/errors.js";
import type { Platform, PlatformContext } from "../../contracts/platform.js";
import { addressNotFound, sharedAddressWarning } from "../cloud/errors.js";
import { DigitalOceanApi, type ReservedIp } from "./api.js";
import { findDroplets, locateDroplet, removeDroplet } from "./droplets.js";
import { connect } from "./http.js";
import { moveReservedIp } from "./move.js";
import { dropletFields, type DigitalOceanSettings, type DropletInputs } from "./options.js";
import { releaseTags, type Names } from "./tags.js";

const LONGEST_HOSTNAME = 63;

/** The name becomes the droplet's hostname, which takes no underscore. */
function dropletName({ app, environment }: Names, release: string): string {
  const stem = `${app}-${environment}`.slice(0, LONGEST_HOSTNAME - release.length - 1);
  return `${stem}-${release}`.replace(/[^a-z\d]+/gi, "-");
}

export function openDigitalOcean(settings: DigitalOceanSettings, names: PlatformContext): Platform {
  const { region, probe, address: existing } = settings;
  const api = new DigitalOceanApi(connect(process.env));

  async function reservedIp(host: string, signal: AbortSignal): Promise<ReservedIp> {
    const found = await api.reservedIp(host, signal);
    if (!found) throw addressNotFound("reserved IP", host, region);
    return found;
  }

  async function checkAddress(host: string | undefined, signal: AbortSignal): Promise<void> {
    if (host === undefined) {
      await api.reservedIps(signal);
      return;
    }
    const { slug } = (await reservedIp(host, signal)).region;
    if (slug === region) return;
    const message = `The reserved IP ${host} is in ${slug}, and cannot reach a droplet in ${region}.`;
    throw invalid("address-region", message, `Set region to "${slug}", or use an address in ${region}.`);
  }

  return {
    identity: { kind: "digitalocean", region, ...(existing === undefined ? {} : { address: existing }) },
    inputsAreComplete: true,
    keepsOwnAddress: true,
    readLagMs: 3000,
    lateMoveMs: Infinity,

    async preflight(address, signal) {
      await Promise.all([api.requireDropletScope(signal), checkAddress(address?.host ?? existing, signal)]);
      const advice = 'put "dropletId" in ignoreChanges, and keep no ReservedIpAssignment';
      return existing !== undefined && address === null ? [sharedAddressWarning(existing, advice)] : [];
    },

    machineInputs: (context) => resolveInputs(dropletFields, settings, context),

    addressProgram: () => ({
      program: "digitalocean/address",
      args: { region, existing: existing ?? null } satisfies AddressArgs,
    }),

    releaseProgram: ({ environmentId, context: { release }, inputs }) => ({
      program: "digitalocean/release",
      args: {
        region,
        probe,
        name: dropletName(names, release),
        tags: releaseTags(names, environmentId, release),
        inputs: inputs as DropletInputs,
      } satisfies ReleaseArgs,
    }),

    move: ({ address, to }, signal) => moveReservedIp(api, address.host, to.id, signal),

    async holder(address, signal) {
      const { droplet } = await reservedIp(address.host, signal);
      // To a token that may not read droplets, every address looks unassigned.
      if (!droplet) await api.requireDropletScope(signal);
      return droplet?.id ?? null;
    },

    locate: (id, address, signal) => locateDroplet(api, { id, probe, reservedIp: address?.host }, signal),
    findMachines: (signal) => findDroplets(api, names, signal),
    removeMachine: (machine, signal) => removeDroplet(api, names, machine, signal),

    async findAddress(signal) {
      if (existing !== undefined) return { host: (await reservedIp(existing, signal)).ip };
      const [machines, addresses] = await Promise.all([findDroplets(api, names, signal), api.reservedIps(signal)]);
      const held = addresses.find(({ droplet }) => machines.some(({ id }) => id === droplet?.id));
      return held ? { host: held.ip } : null;
    },

    async idleAddresses(_environmentId, signal) {
      if (existing !== undefined) return [];
      const addresses = await api.reservedIps(signal);
      // A reserved IP cannot be tagged or named, so nothing proves one to be ours.
      return addresses
        .filter((address) => !address.droplet && address.region.slug === region)
        .map(({ ip }) => ({ host: ip, ours: false }));
    },
  };
}
