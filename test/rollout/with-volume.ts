// What the tests of the volume share.
import { PATHS } from "../simulation/world/data.js";
import { service, withVolume } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";

export function running(versions = ["v1"], volume = {}, config = {}) {
  return new Simulation({ config: { ...withVolume(service(), volume), ...config } }).deployed(...versions);
}

export const edit = (sim: Simulation, volume: object) => void (sim.config = withVolume(sim.config, volume));
export const logged = ({ log }: Simulation, pattern: RegExp) => log.filter((line) => pattern.test(line));

/** Visitors get this version, and their writes go to the one volume, on top of all the earlier ones. */
export function expectServing(sim: Simulation, version: string, paths = ["/data"]) {
  const disks = sim.disks.all();
  expect([sim.cloud.serving(), sim.services.working()]).toEqual([version, [version]]);
  expect(disks).toMatchObject([{ machine: sim.cloud.holder }]);
  expect(PATHS.filter((path) => sim.data.acknowledged[path].volume === disks[0].id)).toEqual(paths);
}
