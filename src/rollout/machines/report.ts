// Describes a release for users, with where its machines are now.
import type { Machine, MachineStatus } from "../../contracts/platform.js";
import type { MachineReport, ReleaseReport, SpareReport } from "../../contracts/results.js";
import { originOf } from "../model/reports.js";
import { expiryOf, spareIn } from "../model/spare.js";
import type { Release } from "../model/state.js";
import type { Reader } from "../world.js";
import { statusesOf } from "./locate.js";

/**
 * Reports the machine's present IP, since the recorded one may be somebody else's by now. The recorded one is used only
 * if the cloud did not answer.
 */
function reportMachine(reader: Reader, machine: Machine, status: MachineStatus | null): MachineReport {
  const { host, port = machine.port } =
    status === null ? machine : status.state === "running" ? status : { host: null, port: undefined };
  const { direct } = reader.world.config.endpoint;
  const down = status?.state === "gone" ? "is gone" : status?.state === "stopped" && status.reason;
  return {
    id: machine.id,
    host,
    url: host && originOf(direct.protocol, host, port ?? direct.port),
    ...(down && { down }),
  };
}

export async function reportRelease(reader: Reader, release: Release): Promise<ReleaseReport> {
  const { id, version, since, proven, adopted, irreversible, expiresAt } = release;
  const statuses = reader.signal.aborted ? [] : await statusesOf(reader, release.machines);
  const machines = release.machines.map((machine, index) => reportMachine(reader, machine, statuses[index] ?? null));
  return {
    id,
    version,
    stacks: release.stacks.map(({ stack }) => stack),
    machines,
    since,
    proven,
    adopted,
    irreversible,
    expiresAt,
  };
}

export async function reportSpare(reader: Reader): Promise<SpareReport | null> {
  const spare = spareIn(reader.state);
  if (!spare) return null;
  const expiresAt = new Date(expiryOf(spare, reader.world.config)).toISOString();
  return { ...(await reportRelease(reader, spare)), expiresAt, ready: spare.spare.isStocked };
}
