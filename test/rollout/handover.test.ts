// A balancer that weighs by machine may list a release, and never send it a request. Here both releases' replies look alike.
import { SSH } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";

async function withLive(config: object) {
  const sim = await new Simulation({ balancer: "machines", config: { watchMs: 0, ...config } }).deployed("v1");
  const { live: blue } = await sim.run("status");
  const blueMachine = sim.machine("v1").id;
  const { balancer } = sim.cloud;
  const set = balancer.set.bind(balancer);
  const blueIsOut = { from: null, until: null };
  balancer.set = (weights) => {
    if (!(blueMachine in weights)) blueIsOut.from ??= sim.scheduler.now;
    else if (blueIsOut.from !== null) blueIsOut.until ??= sim.scheduler.now;
    set(weights);
  };
  return { sim, balancer, blue, blueIsOut, replace: () => sim.run("deploy", "v1", { replace: true }) };
}

test("with SSH, blue stays in until a request has been seen to reach green", async () => {
  const { balancer, blue, blueIsOut, replace } = await withLive(SSH);
  balancer.admits = false;

  expect(await replace()).toMatchObject({ error: { code: "move-failed" }, live: { id: blue.id } });
  expect(blueIsOut.from).toBeNull();

  balancer.admits = true;
  expect((await replace()).outcome).toBe("deployed");
});

test.each([
  ["without SSH", {}],
  ["on machines that cannot see requests arrive", SSH],
])("%s, blue's last replies are not taken for green's, and it is put straight back", async (_, config) => {
  const timing = { drainMs: 5000, maxOutageMs: 60_000 };
  const { sim, balancer, blue, blueIsOut, replace } = await withLive({ ...config, ...timing });
  sim.failing.add("listening");
  Object.assign(balancer, { admits: false, lagMs: 4000 });

  const result = await replace();

  expect(result).toMatchObject({ outcome: "rolled-back", error: { code: "switch-not-seen" }, live: { id: blue.id } });
  expect(blueIsOut.until - blueIsOut.from).toBeLessThan(10_000);

  balancer.admits = true;
  expect((await replace()).outcome).toBe("deployed");
});
