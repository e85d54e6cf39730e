// Finding, locating and removing droplets without Pulumi.
import type { MachineStatus, TaggedMachine } from "../../contracts/platform.js";
import { poll } from "../cloud/calls.js";
import { requireSameTags, stillThere } from "../cloud/errors.js";
import type { Probe } from "../cloud/options.js";
import type { DigitalOceanApi } from "./api.js";
import { environmentTag, readTags, type Names } from "./tags.js";

const REMOVAL_WAIT_MS = 120_000;

export async function findDroplets(api: DigitalOceanApi, names: Names, signal: AbortSignal): Promise<TaggedMachine[]> {
  // GPU droplets are only in a list of their own, which takes no tag.
  const lists = await Promise.all([
    api.droplets({ tag_name: environmentTag(names) }, signal),
    api.droplets({ type: "gpus" }, signal),
  ]);
  const unique = new Map(lists.flat().map((droplet) => [droplet.id, droplet]));
  return [...unique.values()].flatMap((droplet) => readTags(names, droplet) ?? []);
}

export async function locateDroplet(
  api: DigitalOceanApi,
  { id, probe, reservedIp }: { id: string; probe: Probe; reservedIp: string | undefined },
  signal: AbortSignal,
): Promise<MachineStatus> {
  const droplet = await api.droplet(id, signal);
  if (!droplet) return { state: "gone" };
  if (droplet.status === "new") return { state: "starting" };
  if (droplet.status !== "active") {
    return { state: "stopped", reason: droplet.status === "off" ? "is powered off" : "is archived" };
  }
  // A reserved IP shows as one more public address of its holder, in no promised order.
  let hosts = droplet.networks.v4
    .filter((network) => network.type === probe && network.ip_address !== reservedIp)
    .map((network) => network.ip_address);
  if (hosts.length > 1) {
    const reserved = await api.reservedIps(signal);
    hosts = hosts.filter((host) => !reserved.some(({ ip }) => ip === host));
  }
  return { state: "running", host: hosts[0] ?? null };
}

export async function removeDroplet(
  api: DigitalOceanApi,
  names: Names,
  machine: TaggedMachine,
  signal: AbortSignal,
): Promise<void> {
  const droplet = await api.droplet(machine.id, signal);
  if (!droplet) return;
  requireSameTags(machine, readTags(names, droplet));
  await api.deleteDroplet(machine.id, signal);
  const isGone = async (): Promise<true | undefined> => ((await api.droplet(machine.id, signal)) ? undefined : true);
  if (!(await poll(isGone, REMOVAL_WAIT_MS, signal))) throw stillThere(machine.id);
}
