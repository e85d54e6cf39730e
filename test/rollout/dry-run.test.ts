// `rollback --dry-run` beside the real rollback, wherever a kill has left another run open.
import { Simulation } from "../simulation/world/simulation.js";

const STANDBY = { keepBlueMs: 3_600_000 };

test.each([
  ["a deploy", {}, ["deploy", "v3"], undefined, ["abort", "none", "rebuild"]],
  ["a deploy, with a standby", STANDBY, ["deploy", "v3"], undefined, ["abort", "none", "standby"]],
  ["a deploy that fails under traffic", {}, ["deploy", "fragile"], undefined, ["abort", "none", "rebuild"]],
  ["a deploy, for a named version", STANDBY, ["deploy", "v3"], "v1", ["rebuild", "standby"]],
  ["a rollback to another version", {}, ["rollback", "v0"], "v1", ["rebuild"]],
  ["the same rollback", STANDBY, ["rollback"], undefined, ["none", "standby"]],
])(
  "a dry run names the version that the rollback then serves, after a kill in %s",
  async (_, config, killed, version, expected) => {
    const start = await new Simulation({ config }).deployed("v0", "v1", "v2");
    const methods = new Set();

    for (let at = 0; ; at++) {
      const sim = new Simulation({ config, seed: at });
      sim.continueFrom(start);
      if (await sim.run(killed[0], killed[1], { fault: { kind: "kill", at } })) break;
      await sim.scheduler.advance(2 * sim.config.leaseMs);
      const stored = JSON.stringify([...sim.objects]);

      const { rollback } = await sim.run("rollback", version, { dryRun: true });
      expect(JSON.stringify([...sim.objects])).toBe(stored);
      sim.log.length = 0;
      const { live } = await sim.run("rollback", version);

      const builds = sim.log.some((line) => line.startsWith("create"));
      expect({ at, version: rollback.version, builds: rollback.method === "rebuild" }).toEqual({
        at,
        version: live.version,
        builds,
      });
      methods.add(rollback.method);
    }
    expect([...methods].sort()).toEqual(expected);
  },
);
