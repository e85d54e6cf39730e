import { projectOn } from "../support/clouds/cloud-project.js";
import { describeEachCloud, useCloud } from "../support/clouds/each-cloud.js";

describeEachCloud("going back", (start) => {
  const cloud = useCloud(start);

  test("the address returns to blue when green cannot be reached through it, or never gets its traffic", async () => {
    const { deploy, serving, versions } = await projectOn(cloud, {
      environment: { maxOutage: "3s", switchDeadline: "6s" },
    });
    await deploy("v1");

    const unreachable = await deploy("v2-unrouted", "rolled-back");
    expect(unreachable).toMatchObject({ live: { version: "v1" }, error: { code: "failed-under-traffic" } });
    expect([await serving(), versions()]).toEqual(["v1", ["v1"]]);

    cloud.inject("move", "unrouted");
    const unmoved = await deploy("v3", "rolled-back");
    expect(unmoved).toMatchObject({ live: { version: "v1" }, error: { code: "switch-not-seen" } });
    expect([await serving(), versions()]).toEqual(["v1", ["v1"]]);
    expect(cloud.addresses()[0]!.holder).toBe(cloud.machines()[0]!.id);
  });
});
