import { service } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";

const at = (domain: string) => service({ domains: [domain] });

test("a result has the name that visitors use beside the address, also before DNS knows it", async () => {
  const sim = new Simulation({ config: at("shop.example.com") });
  sim.failing.add("dns");

  expect(await sim.run("status")).toMatchObject({ url: null, publicUrl: null });
  expect(await sim.run("deploy", "v1")).toMatchObject({
    url: "https://203.0.113.7",
    publicUrl: "https://shop.example.com",
  });
});

test("a name that only the config has is not given out until a release serves it", async () => {
  const sim = await new Simulation({ config: service() }).deployed("v1");
  sim.config = new Simulation({ config: at("shop.example.com") }).config;

  expect(await sim.run("deploy", "sick")).toMatchObject({ outcome: "rejected", publicUrl: "http://203.0.113.7" });
  expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", publicUrl: "https://shop.example.com" });
});
