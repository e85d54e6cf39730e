import { BLIND, Simulation } from "../simulation/world/simulation.js";

async function blind(...versions: string[]) {
  const sim = new Simulation();
  sim.platform = BLIND;
  return sim.deployed(...versions);
}

test("a move back that was cut off is sent again", async () => {
  const sim = await blind("v1");
  await sim.kill(/^after move/, "deploy", "v2");
  await sim.kill(/^before move/, "abort");

  expect((await sim.run("abort")).outcome).toBe("aborted");
  expect([sim.cloud.serving(), sim.versions()]).toEqual(["v1", ["v1"]]);
});

test("a move that lands after the move back is undone before its target is destroyed", async () => {
  const sim = await blind("v1");
  await sim.kill(/^before move/, "deploy", "v2");
  sim.scheduler.after(3000, () => sim.cloud.assign(sim.machine("v2").id));

  expect((await sim.run("abort")).outcome).toBe("aborted");
  expect([sim.cloud.serving(), sim.versions()]).toEqual(["v1", ["v1"]]);
});

test("a rollback after a kill in the switch ends on blue, and goes no further back", async () => {
  const sim = await blind("v1", "v2");
  await sim.kill(/^after move/, "deploy", "v3");

  expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", live: { version: "v2" } });
  expect(sim.cloud.serving()).toBe("v2");
});

test("after a move back that failed, green is destroyed only once the address has been moved off it", async () => {
  const sim = await new Simulation().deployed("v1");
  sim.platform = BLIND;
  await sim.kill(/^after move/, "deploy", "v2");
  sim.noise = { moveForbidden: 1 };
  expect((await sim.run("abort")).outcome).toBe("attention");

  await sim.run("prune");
  expect([sim.cloud.serving(), sim.versions()]).toEqual(["v2", ["v1", "v2"]]);

  sim.noise = {};
  await sim.run("prune");
  expect([sim.cloud.serving(), sim.versions()]).toEqual(["v2", ["v1", "v2"]]);
  await sim.run("resume");
  expect([sim.cloud.serving(), sim.versions()]).toEqual(["v1", ["v1"]]);
});

test("a move from an earlier run that lands after the next switch is undone before its target is destroyed", async () => {
  const sim = new Simulation();
  sim.platform = BLIND;
  await sim.kill(/^before move/, "deploy", "v1");
  const deploy = sim.start("deploy", "v2");
  await sim.until(() => deploy.events.some(({ step }) => step === "late-move"));
  sim.cloud.assign(sim.machine("v1").id);

  expect((await sim.finish(deploy)).outcome).toBe("deployed");
  expect([sim.cloud.serving(), sim.versions()]).toEqual(["v2", ["v2"]]);
});

test("a late move to a green that fails is undone at once, and not when it could no longer have landed", async () => {
  const sim = await blind("v1");
  await sim.kill(/^before move/, "deploy", "shy");
  const abort = sim.start("abort");
  await sim.until(() => abort.events.some(({ step }) => step === "late-move"));
  sim.cloud.assign(sim.machine("shy").id);

  await sim.pass(1200);

  expect(sim.cloud.serving()).toBe("v1");
});
