import { systemClock } from "../../system/clock.js";
import { startDetached } from "./detached.js";
import { MACHINE_MARKER, MACHINE_PREFIX, machineFolders, machineRecords } from "./machines.js";
import { freePort } from "./ports.js";
import { makeFolder, type Site } from "./records.js";

const FIRST_PORT = 20_000;
const END_OF_PORTS = 30_000;

/** What a machine runs. None of it is written to the records. */
export type Launch = {
  directory: string;
  command: string[];
  env: Record<string, string>;
  /** To be masked in its output. */
  secrets: string[];
};

export type MachineRequest = { site: Site; environmentId: string; release: string; version: string; launch: Launch };

export interface SupervisorOrders extends Launch {
  site: Site;
  id: string;
}

/** Succeeds even if the command fails, as a cloud's create does when the app will not boot. */
export async function createMachine(request: MachineRequest): Promise<{ id: string; port: number }> {
  const { site, environmentId, release, version, launch } = request;
  const id = MACHINE_PREFIX + systemClock.randomId(12);
  const reserved = machineFolders(site).flatMap((other) => other.read("machine")?.port ?? []);
  const port = await freePort(FIRST_PORT, END_OF_PORTS, [site.port, ...reserved]);

  const records = machineRecords(site, id);
  makeFolder(records.folder);
  records.write("machine", { environmentId, release, port });

  const marker = { [MACHINE_MARKER]: id };
  const env = { CUTOVER_VERSION: version, CUTOVER_RELEASE: release, ...launch.env, PORT: String(port), ...marker };
  const orders: SupervisorOrders = { ...launch, env, site, id };
  await startDetached({
    executable: "local-supervisor",
    label: `${site.app}/${site.environment}/${release}`,
    marker,
    orders,
  });
  return { id, port };
}
