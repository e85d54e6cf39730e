import { hooks, Simulation } from "../simulation/world/simulation.js";

const live = (config = {}) => new Simulation({ config }).deployed("v1");

test("with nothing to abort it is unchanged", async () => {
  expect((await new Simulation().run("abort")).outcome).toBe("unchanged");
  expect((await (await live()).run("abort")).outcome).toBe("unchanged");
});

test("it discards the staged release", async () => {
  const sim = await live();
  await sim.run("deploy", "v2", { promote: false });

  expect(await sim.run("abort")).toMatchObject({ outcome: "aborted", staged: null });
  expect(sim.versions()).toEqual(["v1"]);
});

test("it cuts a hook short on another host, and that run exits as rolled back", async () => {
  const sim = await live({ hooks: hooks("migrate", "onFailure") });
  sim.failing.add("hang migrate");
  const deploy = sim.start("deploy", "v2", { host: 1 });
  await sim.until(() => sim.log.includes("migrate v2"));
  const askedAt = sim.scheduler.now;

  expect((await sim.run("abort")).outcome).toBe("aborted");
  expect(deploy.result).toMatchObject({ outcome: "rolled-back", error: { code: "aborted" } });
  expect([sim.log.at(-1), sim.scheduler.now - askedAt < 3000]).toEqual(["destroy v2", true]);
});

test("whenever it comes, either it succeeds or the run does, and never both", async () => {
  const endings = new Set();
  for (let delayMs = 40; delayMs < 2400; delayMs += 23) {
    const sim = await live({ drainMs: 2000 });
    const deploy = sim.start("deploy", "v2", { host: 1 });
    await sim.scheduler.advance(delayMs);
    const abort = await sim.run("abort");
    endings.add([abort.outcome, (await sim.finish(deploy)).outcome, ...sim.versions().slice(0, 1)].join());
  }
  expect([...endings].sort()).toEqual(["aborted,rolled-back,v1", "error,deployed,v2"]);
});

test("it binds to one run, and not to the one that was queueing", async () => {
  const sim = await live({ watchMs: 3000 });
  const first = sim.start("deploy", "v2", { host: 1 });
  await sim.until(() => sim.cloud.serving() === "v2");
  const second = sim.start("deploy", "v3", { host: 2, lockWait: "1m" });

  expect((await sim.run("abort")).outcome).toBe("aborted");
  expect([first.result.outcome, (await sim.finish(second)).outcome]).toEqual(["rolled-back", "deployed"]);
});

test("it unwinds a run whose host has died", async () => {
  const sim = await live();
  await sim.kill(/^after record moved/, "deploy", "v2", { host: 1 });

  expect(await sim.run("abort")).toMatchObject({ outcome: "aborted", serving: { version: "v1" } });
  expect(sim.versions()).toEqual(["v1"]);
});

test("it does not take traffic from a green that works to a blue that does not", async () => {
  const sim = await live();
  sim.machine("v1").ailment = "sick";
  await sim.kill(/^after record moved/, "deploy", "v2");

  expect((await sim.run("abort")).outcome).toBe("attention");
  expect(sim.cloud.serving()).toBe("v2");
});
