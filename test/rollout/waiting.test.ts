// What a run waits for on its way to the visitors, what it says meanwhile, and what it asks only once.
import type { World } from "../../src/rollout/world.js";
import { service, SSH } from "../simulation/world/remote.js";
import { httpCheck, Simulation } from "../simulation/world/simulation.js";

const PACE = { intervalMs: 2000, passes: 3, healthyDeadlineMs: 300_000, maxOutageMs: 10_000, leaseMs: 60_000 };
const STANDBY = { keepBlueMs: 3_600_000 };
const FUNCTION = { kind: "function", name: "function", timeoutMs: 1000, run() {} };

function changeWorld(sim: Simulation, change: (world: World) => Partial<World>): void {
  const worldOf = sim.worldOf.bind(sim);
  sim.worldOf = (process) => {
    const world = worldOf(process);
    return { ...world, ...change(world) };
  };
}

/** Lists the calls of these methods of a part of the world, by their names. */
function noteCalls(sim: Simulation, part: "remote" | "compute" | "router" | "lock", names: string[], calls = []) {
  changeWorld(sim, (world) => {
    const noting = names.map((name) => [name, (...args) => (calls.push(name), world[part][name](...args))]);
    return { [part]: Object.assign(Object.create(world[part]), world[part], Object.fromEntries(noting)) };
  });
  return calls;
}

const progressOf = ({ events }, step: string): string[] => [
  ...new Set<string>(events.flatMap((one) => (one.type === "step-progress" && one.step === step ? one.detail : []))),
];

/** Deploys an app that fails for `startMs` from its first check on. `asked` has each time that it was asked, counted from then. */
async function deployStarting(startMs: number, config = {}, { latencyMs = 5, mayBeStarting = true } = {}) {
  const sim = new Simulation({ config: { ...PACE, ...config } });
  const asked: { at: number; names: string[] }[] = [];
  let firstAt: number;
  changeWorld(sim, ({ prober, clock }) => ({
    prober: {
      async round(target, checks, signal) {
        const at = clock.now() - (firstAt ??= clock.now());
        if (target.via === "machine") asked.push({ at, names: checks.map(({ name }) => name) });
        const round = await prober.round(target, checks, signal);
        if (at >= startMs) return round;
        const results = round.results.map((one) => ({ ...one, passed: false, reason: "saw 502", latencyMs }));
        return { passed: false, results, mayBeStarting };
      },
    },
  }));
  const lookups = noteCalls(sim, "compute", ["locate"]);
  const process = sim.start("deploy", "v1");
  const result = await sim.finish(process);
  const timesOf = (name: string) => asked.filter(({ names }) => names.includes(name)).map(({ at }) => at);
  return { result, timesOf, lookups, progress: progressOf(process, "check") };
}

describe("an app that takes a while to start", () => {
  const checks = [httpCheck("version"), httpCheck("order", { method: "POST" }), FUNCTION];

  test("has its first passing round at once, and the others `interval` apart", async () => {
    const { result, timesOf } = await deployStarting(300, { checks });

    const [, first, second, third] = timesOf("function");
    expect(result.outcome).toBe("deployed");
    expect(first).toBeGreaterThanOrEqual(300);
    expect(first).toBeLessThan(400);
    expect(second - first).toBeGreaterThanOrEqual(2000);
    expect(third - second).toBeGreaterThanOrEqual(2000);
  });

  test("gets only plain requests between rounds, fewer as time goes on, and the cloud gets none", async () => {
    const [quick, slow] = [await deployStarting(0, { checks }), await deployStarting(59_000, { checks })];

    const rounds = slow.timesOf("function").length - quick.timesOf("function").length;
    expect(rounds).toBeLessThanOrEqual(30);
    expect(slow.timesOf("order")).toEqual(slow.timesOf("function"));
    expect(slow.timesOf("version").length - slow.timesOf("order").length).toBeLessThan(45);
    expect(slow.lookups.length - quick.lookups.length).toBe(rounds);
  });

  test("gets nothing between rounds if it answers slowly", async () => {
    const { timesOf } = await deployStarting(5000, { checks }, { latencyMs: 600 });

    expect(timesOf("version")).toEqual(timesOf("function"));
  });

  test("shows no fault in the progress", async () => {
    const { progress } = await deployStarting(5000);

    expect(progress).toEqual(["waiting for it to start", "1/3 rounds passed", "2/3 rounds passed"]);
  });

  test("shows a fault that lasts, and has it in the error", async () => {
    const { progress, result } = await deployStarting(Infinity, { healthyDeadlineMs: 20_000 });

    expect(progress).toEqual(["waiting for it to start", expect.stringContaining("saw 502")]);
    expect(result.error.message).toContain("saw 502");
  });

  test("shows at once a fault that starting does not explain", async () => {
    const { progress } = await deployStarting(1000, {}, { mayBeStarting: false });

    expect(progress[0]).toContain("saw 502");
  });
});

describe("a machine that refuses SSH", () => {
  async function deployRefusing(ms: number) {
    const sim = new Simulation({ config: { ...PACE, ...SSH } });
    sim.failing.add("ssh v1");
    const process = sim.start("deploy", "v1");
    await sim.pass(ms);
    sim.failing.clear();
    return { result: await sim.finish(process), progress: progressOf(process, "connect") };
  }

  test("is taken to be booting", async () => {
    const { result, progress } = await deployRefusing(40_000);

    expect([result.outcome, progress]).toEqual(["deployed", ["waiting for the machine to boot"]]);
  });

  test("for long has that shown, and named in the error", async () => {
    const { result, progress } = await deployRefusing(400_000);

    expect(progress).toEqual(["waiting for the machine to boot", "SSH failed: connection refused"]);
    expect(result.error.message).toContain("connection refused");
  });
});

describe("the first login", () => {
  test.each([
    ["deploy", "v3", 1],
    ["rollback", undefined, 2],
  ])("of a %s does not wait for the lock", async (command, version, logins) => {
    const sim = await new Simulation({ config: { ...service(), ...STANDBY } }).deployed("v1", "v2");
    const calls = noteCalls(sim, "remote", ["connect", "claim"]);
    changeWorld(sim, ({ clock }) => ({
      prepareStore: () => clock.sleep(1000).then(() => void calls.push("lock")),
    }));

    await sim.run(command, version);

    expect(calls.slice(0, logins + 2)).toEqual([...Array(logins).fill("connect"), "lock", "claim"]);
  });

  test("claims nothing for a command that does not get the lock", async () => {
    const sim = await new Simulation({ config: { ...service(), watchMs: 5000 } }).deployed("v1");
    const first = sim.start("deploy", "v2");
    await sim.until(() => sim.log.includes("start workers v2"));
    const calls = noteCalls(sim, "remote", ["connect", "claim"]);

    expect((await sim.run("deploy", "v3")).outcome).toBe("locked");
    await sim.finish(first);

    expect(calls).toEqual(["connect"]);
  });
});

test("between the pull and the first check, the cloud is asked once where green is, and not who has the address", async () => {
  const sim = await new Simulation({ config: service({ migrate: undefined }) }).deployed("v1");
  const calls = noteCalls(sim, "remote", ["install", "start"]);
  noteCalls(sim, "compute", ["locate"], calls);
  noteCalls(sim, "router", ["read", "route"], calls);

  await sim.run("deploy", "v2");

  expect(calls.slice(calls.indexOf("install")).slice(0, 3)).toEqual(["install", "start", "locate"]);
  expect(calls[calls.indexOf("route") - 1]).toBe("read");
});

describe("how long it took until visitors had the release", () => {
  test.each([
    ["deploy", "v4"],
    ["promote", "v3"],
    ["rollback", "v1"],
  ])("is counted from the start of a %s, and leaves out what follows", async (command, version) => {
    const sim = await new Simulation({ config: { ...PACE, ...STANDBY } }).deployed("v1", "v2");
    await sim.run("deploy", "v3", { promote: false });
    const process = sim.start(command, version);
    await sim.until(() => sim.cloud.serving() === version);
    const tookMs = sim.scheduler.now - process.startedAt;

    const { liveAfterMs } = await sim.finish(process);

    expect(liveAfterMs).toBeGreaterThanOrEqual(tookMs);
    expect(liveAfterMs).toBeLessThan(tookMs + 500);
  });

  test("is left out if this command did not bring the release to them", async () => {
    const sim = await new Simulation().deployed("v1");
    const results = [await sim.run("deploy", "v1"), await sim.run("deploy", "fragile-2")];
    await sim.kill(/before .*proven/, "deploy", "v3");
    results.push(await sim.run("deploy", "v3"));

    expect(results.map(({ outcome }) => outcome)).toEqual(["unchanged", "rolled-back", "deployed"]);
    expect(results.filter((result) => "liveAfterMs" in result)).toEqual([]);
  });
});

describe("a deploy with a spare", () => {
  async function withSpare() {
    const sim = await new Simulation({ config: { ...service(), leaseMs: 60_000 } }).deployed("v1");
    await sim.run("prepare");
    const calls = noteCalls(sim, "remote", ["holdings", "inspect", "install"]);
    changeWorld(sim, ({ engine, clock }) => ({
      engine: {
        ...engine,
        warm: () => void calls.push("start Pulumi"),
        async preflight(signal, options) {
          await clock.sleep(1000, signal);
          calls.push(options.onlyVersions ? "check versions" : "try Pulumi");
        },
        up: (...args) => (calls.push("up"), engine.up(...args)),
      },
    }));
    return { sim, untilPull: () => calls.slice(0, calls.indexOf("install")) };
  }

  test("asks both machines during the preflight, and does not start Pulumi", async () => {
    const { sim, untilPull } = await withSpare();

    expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
    expect(untilPull().slice(0, 2).sort()).toEqual(["holdings", "inspect"]);
    expect(untilPull().slice(2)).toEqual(["check versions"]);
  });

  test("that does not fit tries Pulumi before it builds", async () => {
    const { sim, untilPull } = await withSpare();
    sim.inputs.size = "large";

    expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
    expect(untilPull().filter((call) => call === "try Pulumi" || call === "up")).toEqual(["try Pulumi", "up"]);
  });
});
