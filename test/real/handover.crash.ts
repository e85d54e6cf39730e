// Where two releases' replies look alike, the new droplet must see a request arrive before the old one leaves the balancer.
import { CHECKS } from "../support/project.js";
import { useBed } from "./bed/use-bed.js";
import { IMAGE } from "./shop.js";

const bed = useBed("digitalocean");

test("a droplet that never joins costs no request, and one that joins is seen to", async () => {
  await bed.registry.push(`${IMAGE}:v1`);
  const project = await bed.project({
    options: { balancer: true, userData: `#!/bin/sh\ndocker run -d -p 80:8080 ${IMAGE}:v1` },
    environment: { checks: CHECKS, versionProof: false, ssh: true, switchDeadline: "1s" },
  });
  const { url } = await project.expectOutcome("deployed", ["deploy", "v1"]);
  const load = project.load({}, url);
  await project.expectOutcome("deployed", ["deploy", "v1", "--replace"]);
  Object.assign(bed.cloud.settings, { admitsDroplets: false });

  const { error } = await project.expectOutcome("rolled-back", ["deploy", "v1", "--replace"]);

  expect([error.code, (await load.stop()).failures, bed.guests().length]).toEqual(["move-failed", [], 1]);
});
