import { CutoverError } from "../../../src/contracts/errors.js";
import type { Store, Stored } from "../../../src/contracts/store.js";
import type { Process } from "./process.js";
import type { Simulation } from "./simulation.js";

/** One process's connection to the objects that all of them share. */
export function connectStore(simulation: Simulation, process: Process): Store {
  const { objects, outages, scheduler } = simulation;
  const outage = () => new CutoverError("store-unreachable", "The store did not answer.", { transient: true });

  async function write(key: string, body: string, mayReplace: (stored?: Stored) => boolean): Promise<string | null> {
    const sentAt = scheduler.now;
    if (outages.of("store")) await outages.meet("store", process);
    if (simulation.chance("storeFails")) throw outage();
    const land = () => {
      if (!mayReplace(objects.get(key))) return null;
      objects.set(key, { body, version: String(++simulation.writes) });
      if (key.startsWith("journal/")) simulation.promises.onRecord(process, body);
      return String(simulation.writes);
    };
    // The head is only a hint, which test/state/journal.test.ts damages in every way. The record before it has the points.
    if (key === "head.json") return land();
    // Heartbeats would make up most of the points, and a kill between two of them is like a kill at the next effect.
    const isHeartbeat =
      key === "lease.json" &&
      objects.get(key)?.body.includes(`"pid":${process.pid},`) &&
      !body.includes('"claim":null');
    const name = key.startsWith("journal/") ? `record ${/"entry":\{"type":"([^"]+)"/.exec(body)[1]}` : `write ${key}`;
    const version = isHeartbeat ? await process.sleep(2).then(land) : await process.effect(name, land);
    if (key === "lease.json" && version !== null)
      simulation.wayBack.leases.set(process.pid, sentAt + simulation.config.leaseMs);
    if (simulation.chance("storeLosesReply")) throw outage();
    return version;
  }

  return {
    location: "memory",
    async read(key) {
      simulation.reads++;
      if (outages.of("store")) await outages.meet("store", process);
      const stored = objects.get(key) ?? null;
      // The journal reads in bulk, and every other read is one that a rival may be racing.
      if (!key.startsWith("journal/") && !key.startsWith("stop/")) await process.sleep(1);
      return stored;
    },
    async list(prefix) {
      if (outages.of("store")) await outages.meet("store", process);
      return [...objects.keys()].filter((key) => key.startsWith(prefix)).sort();
    },
    create: (key, body) => write(key, body, (stored) => stored === undefined),
    swap: (key, version, body) => write(key, body, (stored) => stored?.version === version),
    remove: async (key) => void objects.delete(key),
  };
}
