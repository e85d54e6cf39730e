// A deploy of the live version ships what has been pushed under its image's name since.
import { service } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";

const withImage = (image: string) => new Simulation({ config: service({ image }) });

test("a tag that has moved replaces the release once, unless the registry does not answer", async () => {
  const sim = await withImage("shop:latest").deployed("latest");
  const deploy = async () => (await sim.run("deploy", "latest")).outcome;
  sim.services.tags.set("shop:latest", "sha256:newer");

  sim.failing.add("registry");
  const unanswered = await deploy();
  sim.failing.clear();

  expect([unanswered, await deploy(), await deploy()]).toEqual(["unchanged", "deployed", "unchanged"]);
});

test("deploying the version that a rollback restored does not bring back the image that it left", async () => {
  const sim = await withImage("shop:latest").deployed("v1");
  sim.services.tags.set("shop:latest", "sha256:broken");
  await sim.deployed("v2");
  await sim.run("rollback");

  expect(await sim.run("deploy", "v1")).toMatchObject({ outcome: "unchanged" });
});
