// Checks through SSH behind a balancer, and releases that were built with doors open.
import { BRIEF_MS } from "../../src/rollout/loop/limits.js";
import { STEPS } from "../simulation/world/balancer.js";
import { service, SSH } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";

const KEEP = { keepBlueMs: 600_000 };
const fleet = (config = {}) =>
  Object.assign(new Simulation({ balancer: "percent", config: { ...SSH, ...KEEP, ...config } }), { count: 2 });

async function timed(sim: Simulation, ...command: Parameters<Simulation["run"]>) {
  const [startedAt, logged] = [sim.scheduler.now, sim.log.length];
  const result = await sim.run(...command);
  return { ...result, tookMs: sim.scheduler.now - startedAt, log: sim.log.slice(logged) };
}

test("a fleet whose ports are closed is staged, watched, promoted and rolled back, and a sick one is rejected", async () => {
  const sim = await fleet({ ...service(), steps: STEPS.paused }).deployed("v1");
  expect(sim.machine("v1").isPortClosed).toBe(true);

  const outcomes = [];
  for (const [command, argument] of [["deploy", "sick-2"], ["deploy", "v3"], ["canary"], ["promote"], ["rollback"]])
    outcomes.push((await sim.run(command, argument, command === "promote" ? { full: true } : {})).outcome);

  expect(outcomes).toEqual(["rejected", "staged", "healthy", "deployed", "restored"]);
});

describe.each([
  ["hangs", 0],
  ["fails", 0],
  ["slow", 8000],
] as const)("while SSH %s", (manner, delayMs) => {
  const cutSsh = (sim: Simulation) => sim.beginOutage({ services: ["ssh"], manner, delayMs });

  test("a rollback goes to the standby, and waits for SSH no longer than for a lookup", async () => {
    const [usual, sim] = [await fleet().deployed("v1", "v2"), await fleet().deployed("v1", "v2")];
    const { tookMs } = await timed(usual, "rollback");
    cutSsh(sim);

    const result = await timed(sim, "rollback");

    expect([result.outcome, result.live.version, result.log.includes("create v1")]).toEqual(["restored", "v1", false]);
    // The store and the cloud take a few random milliseconds for each call.
    expect((result.tookMs - tookMs) / BRIEF_MS).toBeLessThan(1.02);
  });

  test("a canary takes a failing release back", async () => {
    const sim = await fleet().deployed("v1", "v2");
    for (const machine of sim.cloud.machines.values()) if (machine.version === "v2") machine.ailment = "sick";
    cutSsh(sim);

    expect(await sim.run("canary", undefined, { rollback: true })).toMatchObject({ live: { version: "v1" } });
  });

  test("a paused release is not held to have failed, and can be aborted", async () => {
    const sim = await fleet({ steps: STEPS.paused }).deployed("v1");
    await sim.run("deploy", "v2");
    cutSsh(sim);

    expect((await sim.run("canary")).outcome).toBe("healthy");
    expect(await sim.run("abort")).toMatchObject({ outcome: "aborted", traffic: [{ version: "v1", percent: 100 }] });
  });

  test("a staged release gets no traffic unchecked, and the error names SSH", async () => {
    const sim = await fleet().deployed("v1");
    await sim.run("deploy", "v2", { promote: false });
    cutSsh(sim);

    const { outcome, error, log } = await timed(sim, "promote");

    expect([outcome, error.code, log.filter((line) => /^share.*v2/.test(line))]).toEqual([
      "error",
      expect.stringMatching(/^ssh-/),
      [],
    ]);
  });
});

test("an upgrade replaces nothing, `status` names the open doors, and a rebuild or a replacement closes them", async () => {
  const sim = fleet();
  sim.closesDoors = false;
  await sim.deployed("v1", "v2", "v3");
  sim.closesDoors = true;
  const doors = async () => (await sim.run("status")).warnings.filter((text) => text.includes("door"));

  expect((await sim.run("deploy", "v3")).outcome).toBe("unchanged");
  expect(await doors()).toEqual([
    expect.stringMatching(/^The standby .*v2.* password; its own port/),
    expect.stringMatching(/^The live release .*v3.*`cutover deploy v3 --replace`/),
  ]);

  expect((await sim.run("rollback", "v1")).outcome).toBe("restored");
  expect(sim.machine("v1").isPortClosed).toBe(true);
  await sim.run("deploy", "v1", { replace: true });
  expect(await doors()).toEqual([]);
});

test("a release from before the config had SSH is rebuilt with it", async () => {
  const sim = await fleet({ ssh: undefined, keepBlueMs: 0 }).deployed("v1", "v2");
  sim.config = { ...sim.config, ...SSH };

  expect((await sim.run("rollback")).outcome).toBe("restored");
  expect(sim.machine("v1").isPortClosed).toBe(true);
});
