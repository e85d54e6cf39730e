import { Simulation } from "../simulation/world/simulation.js";

test.each([
  ["fails", { outcome: "ok", warnings: [expect.stringContaining("the journal's word alone")] }],
  ["denies", { outcome: "error", error: { code: "cloud-denied" } }],
] as const)("when the cloud %s, status still shows what is live", async (manner, expected) => {
  const sim = await new Simulation().deployed("v1");
  sim.beginOutage({ services: ["holder", "locate"], manner });

  expect(await sim.run("status")).toMatchObject({ ...expected, live: { version: "v1" } });
});
