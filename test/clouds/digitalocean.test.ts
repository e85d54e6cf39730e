import { projectOn } from "../support/clouds/cloud-project.js";
import { describeDigitalOcean, useCloud } from "../support/clouds/each-cloud.js";
import { startDigitalOcean } from "../support/digitalocean/start.js";
import { matrixTest } from "../support/matrix.js";
import { until } from "../support/until.js";

describeDigitalOcean("droplets", () => {
  const cloud = useCloud(startDigitalOcean);
  const options = { firewall: { allow: [9100] } };
  const covered = () => cloud.firewalls().map(({ tags }) => tags);

  test("destroy leaves nothing, although a firewall was made twice and the IP is still busy", async () => {
    const { project, deploy } = await projectOn(cloud, { options });
    cloud.inject("firewall", "false-error");
    const { live } = await deploy("v1");
    expect(covered()).toEqual(Array(2).fill([`cutover-release:${live.id}`]));
    expect(cloud.firewalls()[0]!.inbound_rules).toMatchObject([{ ports: `${cloud.port}` }, { ports: "9100" }]);

    const busy = cloud.inject("release", "busy");
    await project.expectOutcome("destroyed", ["destroy", "--yes"]);

    expect([await cloud.inventory(), project.stacks(), busy.hits]).toEqual([[], [], 1]);
  });

  for (const operation of ["firewall", "create", "delete"] as const) {
    matrixTest(`after a kill during the "${operation}" call, only the live release has a firewall`, async () => {
      const { project, deploy, versions } = await projectOn(cloud, { options });
      await deploy("v1");
      const held = cloud.inject(operation, "held-reply");
      const run = project.start(["deploy", "v2"]);
      await until("the call has taken effect", () => held.hits);
      run.killGroup();
      await run.finished;
      await held.release();

      const { result } = await project.run(["deploy", "v2"]);

      expect([versions(), covered(), result.leftovers]).toEqual([["v2"], [[`cutover-release:${result.live.id}`]], []]);
    });
  }
});
