// Real requests judge a release with no key set for it.
import { service } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";

const withService = (config = {}) => new Simulation({ config: { ...service(), ...config } });

/** `fail` makes a version fail that share of real requests from now on, and lets some time pass. */
async function behindBalancer(config = {}, ...versions: string[]) {
  const sim = await new Simulation({ balancer: "percent", config }).deployed(...versions);
  const { balancer } = sim.cloud;
  async function fail(version: string, rate: number, ms = 1000) {
    balancer.countVisitors();
    balancer.errorRates[version] = rate;
    for (let passed = 0; passed < ms; passed += 10) await sim.pass(10).then(() => balancer.countVisitors());
  }
  return { sim, balancer, fail };
}

describe("the watch", () => {
  test("it takes back a release that passes its checks and fails visitors, by what that got during confirm", async () => {
    const sim = await withService({ watchMs: 60_000 }).deployed("v1");

    const { outcome, analysis } = await sim.run("deploy", "flaky");

    expect([outcome, sim.cloud.serving()]).toEqual(["rolled-back", "v1"]);
    expect(analysis).toMatchObject([{ weight: 100, verdict: "fail", blue: { errors: 0 } }]);
    const { steps } = (await sim.run("history")).runs[0];
    expect(steps.find(({ name }) => name === "watch").durationMs).toBeLessThan(sim.config.intervalMs);
  });

  test("it does so without a blue that answers", async () => {
    const sim = await withService(service({ workers: {} })).deployed("v1");
    sim.failing.add("ssh v1");

    expect(await sim.run("deploy", "flaky")).toMatchObject({ outcome: "rolled-back", analysis: [{ blue: null }] });
  });

  test("a first release that fails visitors needs attention", async () => {
    expect(await withService().run("deploy", "flaky")).toMatchObject({
      outcome: "attention",
      error: { code: "analysis-failed" },
    });
  });

  test("a release that is no worse than a failing blue keeps the traffic, and needs attention", async () => {
    const { sim, fail } = await behindBalancer({}, "v1");
    await sim.pass(60_000);
    await fail("v1", 0.5);
    await fail("v2", 0.3, 0);

    expect(await sim.run("deploy", "v2")).toMatchObject({
      ...{ outcome: "attention", error: { code: "requests-failing" }, live: { version: "v2" } },
      warnings: [expect.stringContaining("fails real requests")],
    });
    await fail("v3", 0, 0);
    expect((await sim.run("deploy", "v3")).outcome).toBe("deployed");
  });

  test.each([
    [{}, []],
    [{ maxErrorRate: 0.02 }, [expect.stringContaining("could not be judged")]],
  ])("with %j, too few requests let a release through with its counts", async (config, warnings) => {
    const { sim, balancer } = await behindBalancer(config, "v1");
    balancer.load = 0.002;

    expect(await sim.run("deploy", "v2")).toMatchObject({
      ...{ outcome: "deployed", warnings, live: { version: "v2" } },
      analysis: [{ verdict: "inconclusive", green: { errors: 0 } }],
    });
  });

  test("where it is told to pause, `status` and `logs` take green for the release that serves", async () => {
    const { sim, balancer } = await behindBalancer({ whenInconclusive: "pause" }, "v1");
    balancer.load = 0;

    expect((await sim.run("deploy", "v2")).outcome).toBe("inconclusive");
    expect([(await sim.run("status")).serving.version, (await sim.run("logs")).release.version]).toEqual(["v2", "v2"]);
  });

  test("maxErrorRate: false turns it off, and the canary's judging too", async () => {
    const sim = await withService({ maxErrorRate: false }).deployed("v1", "flaky");

    expect((await sim.run("canary")).outcome).toBe("healthy");
  });

  test("a cloud that will never give its counts stops a deploy before anything is built", async () => {
    const { sim, balancer } = await behindBalancer({}, "v1");
    balancer.countLagMs = 5000;
    sim.failing.add("counting");

    expect([(await sim.run("deploy", "v2")).error.code, sim.log]).toEqual(["counting-denied", []]);
  });
});

test("a rollback to a release that fails visitors is finished, and needs attention", async () => {
  const sim = await withService({ maxErrorRate: false }).deployed("flaky", "v2");
  sim.config = { ...sim.config, maxErrorRate: undefined };

  const { outcome, error, live } = await sim.run("rollback");

  expect([outcome, error.code, live.version, sim.versions()]).toEqual([
    "attention",
    "requests-failing",
    "flaky",
    ["flaky"],
  ]);
});

describe("the canary", () => {
  const standby = { keepBlueMs: 3_600_000 };

  test("it reports failures that start later without writing anything, and goes back for them when asked", async () => {
    const { sim, balancer, fail } = await behindBalancer(standby, "v1", "v2");
    await fail("v2", 0.3);
    const { writes } = sim;

    expect(await sim.run("canary")).toMatchObject({ outcome: "attention", error: { code: "requests-failing" } });
    expect(sim.writes).toBe(writes);
    expect((await sim.run("canary", undefined, { rollback: true })).outcome).toBe("rolled-back");
    expect([balancer.versions(), (await sim.run("canary")).outcome]).toEqual([{ v1: 100 }, "healthy"]);
  });

  test("an app that always fails 5% is healthy, and so is one whose burst is over", async () => {
    const { sim, fail } = await behindBalancer();
    await fail("v1", 0.05, 0);
    await sim.deployed("v1");
    expect((await sim.run("canary")).outcome).toBe("healthy");

    await fail("v1", 1);
    await fail("v1", 0.05, 20);
    expect((await sim.run("canary")).outcome).toBe("healthy");
  });

  test("it does not go back to a standby that failed as many", async () => {
    const { sim, balancer, fail } = await behindBalancer(standby, "v1");
    await fail("v1", 0.3);
    await fail("v2", 0.3, 0);
    expect((await sim.run("deploy", "v2")).live.version).toBe("v2");

    const { outcome, error } = await sim.run("canary", undefined, { rollback: true });

    expect([outcome, error.message, balancer.versions()]).toEqual([
      "attention",
      expect.stringContaining("about as many"),
      { v2: 100 },
    ]);
  });
});
