import type { StandInCloud } from "../support/clouds/cloud.js";
import { when } from "./kill.js";
import { DESTROY, killsAroundCalls, killsInsidePulumi, useDrill } from "./series.js";
import { cloudSite } from "./sites.js";

export function killsOnCloud(start: () => Promise<StandInCloud>): void {
  let cloud: StandInCloud;
  const drill = useDrill(async () => {
    cloud = await start();
    // Widens the window in which the cloud has taken a call that Pulumi has not recorded.
    for (const operation of ["create", "delete", "allocate", "release"] as const) cloud.delay(operation, 300);
    return cloudSite(cloud);
  });
  afterAll(() => cloud.stop());

  killsAroundCalls(drill);
  killsInsidePulumi(drill, 2);

  test("a destroy, and the first deploy after it, are killed once the cloud has released or allocated the IP", async () => {
    cloud.inject("release", "held-reply");
    const released = when(() => cloud.addresses().length === 0);
    await drill().strike(DESTROY, "inside address removal", released);
    cloud.inject("allocate", "held-reply");
    const allocated = when(() => cloud.addresses().length === 1);
    await drill().strike({ ...drill().good(), kind: "first deploy" }, "inside address", allocated);
  });
}
