import type { StandInCloud } from "../support/clouds/cloud.js";
import { killsAroundCalls, killsInsidePulumi, useDrill } from "./series.js";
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
}
