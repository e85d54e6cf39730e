import { httpCheck, Simulation } from "../simulation/world/simulation.js";

const withStandby = () => new Simulation({ config: { keepBlueMs: 3_600_000 } }).deployed("v1", "v2");
const act = (sim) => sim.run("canary", undefined, { rollback: true });

async function failing() {
  const sim = await withStandby();
  sim.machine("v2").ailment = "sick";
  return sim;
}

test("a healthy canary writes nothing and takes no lock", async () => {
  const sim = await withStandby();
  const { writes } = sim;

  expect(await act(sim)).toMatchObject({ outcome: "healthy", checks: [{ passed: true }], drifted: false });
  expect(sim.writes).toBe(writes);
});

test("it tolerates failureLimit failed rounds, and no more", async () => {
  const sim = await withStandby();
  let failures = sim.config.failureLimit;
  sim.chance = (noise) => noise === "probeFails" && failures-- > 0;
  expect((await sim.run("canary")).outcome).toBe("healthy");

  failures = sim.config.failureLimit + 1;
  expect((await sim.run("canary")).outcome).toBe("attention");
});

test("it notices that the address serves another version than the live one", async () => {
  const sim = await withStandby();
  sim.routedTo = sim.machine("v1").id;

  expect((await sim.run("canary")).error.message).toContain("saw version v1");
});

test("it is busy only while another run's heartbeat advances", async () => {
  const sim = await withStandby();
  sim.config = { ...sim.config, passes: 4 };
  const deploy = sim.start("deploy", "v3", { host: 1, fault: { kind: "kill", at: /^after record switch-begun/ } });
  await sim.until(() => sim.log.includes("create v3"));
  expect((await sim.run("canary")).outcome).toBe("busy");

  await sim.finish(deploy);
  expect(await sim.run("canary")).toMatchObject({
    outcome: "healthy",
    interrupted: { version: "v3" },
    warnings: [expect.stringContaining("abandoned")],
  });
});

test("an abandoned run whose green has the traffic needs attention", async () => {
  const sim = await withStandby();
  await sim.kill(/^after record moved/, "deploy", "v3");

  expect((await act(sim)).error.code).toBe("abandoned-run");
});

test("it lists a stray that no run has seen yet", async () => {
  const sim = await withStandby();
  const { id } = sim.cloud.create({
    environmentId: sim.promises.state.environmentId,
    release: "r1-late",
    version: "v1",
  });

  expect(await sim.run("canary")).toMatchObject({ outcome: "healthy", leftovers: [{ kind: "machine", id }] });
});

test("with --rollback it goes back to the standby, at most once for a deploy", async () => {
  const sim = await failing();

  expect(await act(sim)).toMatchObject({ outcome: "rolled-back", live: { version: "v1" } });
  sim.machine("v1").ailment = "sick";
  expect((await act(sim)).outcome).toBe("attention");
  expect(sim.log).toEqual(["move v1", "destroy v2"]);
});

test("a rollback that itself failed is not tried again", async () => {
  const sim = await failing();
  sim.machine("v1").ailment = "shy";

  expect((await act(sim)).outcome).toBe("attention");
  sim.log.length = 0;
  expect([(await act(sim)).outcome, sim.log]).toEqual(["attention", []]);
});

test.each([
  ["its own network is down", (sim) => (sim.noise = { probeFails: 1 })],
  ["the standby cannot be reached", (sim) => (sim.machine("v1").hasOwnAddress = false)],
  ["the standby is gone", (sim) => sim.cloud.delete(sim.machine("v1").id)],
  ["the environment is frozen", (sim) => sim.run("lock", "acquire", { message: "quiet hours" })],
  ["the address has drifted", (sim) => sim.cloud.moveByHand()],
])("it needs attention and does not roll back when %s", async (_, arrange) => {
  const sim = await failing();
  await arrange(sim);

  expect([(await act(sim)).outcome, sim.log]).toEqual(["attention", []]);
});

test("it does not roll back past an irreversible release", async () => {
  const sim = await withStandby();
  await sim.run("deploy", "v3", { irreversible: true });
  sim.machine("v3").ailment = "sick";

  expect(await act(sim)).toMatchObject({ outcome: "attention", live: { version: "v3" } });
});

test("it does not roll back for a check that was added for the next release", async () => {
  const sim = await withStandby();
  sim.config = { ...sim.config, checks: [...sim.config.checks, httpCheck("added")] };
  sim.failing.add("check added");

  expect([(await act(sim)).outcome, sim.log]).toEqual(["attention", []]);
});

test("it does not roll back a fix that was deployed while it was on its way to the lock", async () => {
  const sim = await failing();
  const canary = sim.start("canary", undefined, {
    rollback: true,
    host: 1,
    fault: { kind: "pause", at: /^before write lease/, pauseMs: 10_000 },
  });
  await sim.until(() => canary.points > 0);
  await sim.deployed("v3");

  expect([(await sim.finish(canary)).live.version, sim.log]).toEqual(["v3", []]);
});
