import { Simulation } from "../simulation/world/simulation.js";

const ON_A_CLOUD = { platform: { kind: "digitalocean" } };

test.each(["digitalocean", "ec2"])(
  "only the first deploy on %s warns that the state is on this machine",
  async (kind) => {
    const sim = new Simulation({ config: { platform: { kind } } });

    expect((await sim.run("deploy", "v1")).warnings).toEqual([
      expect.stringMatching(/on this machine alone, in \/shop\/\.cutover.*`cutover state move /),
    ]);
    expect((await sim.run("deploy", "v2")).warnings).toEqual([]);
  },
);

test.each([
  ["on the local platform", { platform: { kind: "local" } }],
  ["with a directory of the user's choice", { ...ON_A_CLOUD, state: { kind: "directory", path: "/mnt/state" } }],
  ["with a bucket", { ...ON_A_CLOUD, state: { kind: "s3", bucket: "deploys", prefix: "" } }],
])("a first deploy %s does not", async (_, config) => {
  expect(await new Simulation({ config }).run("deploy", "v1")).toMatchObject({ outcome: "deployed", warnings: [] });
});

test("a runner whose store is empty is pointed to the move, and leaves the store empty for it", async () => {
  const sim = new Simulation({ seed: 2 });
  sim.continueFrom(await new Simulation().deployed("v1"));
  sim.objects.clear();

  expect((await sim.run("deploy", "v2")).error).toMatchObject({
    code: "foreign-machines",
    hint: expect.stringContaining("`cutover state move`"),
  });
  expect([...sim.objects.keys()]).toEqual([]);
});
