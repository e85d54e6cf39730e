import { read } from "../docs/pages.js";
import { projectOn } from "../support/clouds/cloud-project.js";
import { describeDigitalOcean, useCloud } from "../support/clouds/each-cloud.js";
import { theirBalancer } from "../support/clouds/their-balancers.js";
import { startDigitalOcean } from "../support/digitalocean/start.js";
import { get } from "../support/load.js";
import { matrixTest } from "../support/matrix.js";
import { code } from "../support/project.js";
import { until } from "../support/until.js";

describeDigitalOcean("droplets", () => {
  const cloud = useCloud(startDigitalOcean);
  const options = { firewall: { allow: [9100] } };
  const covered = () => cloud.firewalls().map(({ tags }) => tags);

  test("a droplet is born with its lasting tag, and destroy leaves nothing, although a firewall was made twice and the IP is still busy", async () => {
    const { project, deploy } = await projectOn(cloud, { options });
    cloud.inject("firewall", "false-error");
    const { live } = await deploy("v1");
    // A database admits a droplet by this tag, so it is in the call that creates the droplet.
    const [, lastingTag] = /--rule tag:(\S+)/.exec(read("docs/connect-a-managed-database.md"));
    expect(cloud.machines()[0]!.created.tags).toContain(lastingTag.replace("production", "test"));
    expect(covered()).toEqual(Array(2).fill([`cutover-release:${live.id}`]));
    expect(cloud.firewalls()[0]!.inbound_rules).toMatchObject([{ ports: `${cloud.port}` }, { ports: "9100" }]);

    const busy = cloud.inject("release", "busy");
    await project.expectOutcome("destroyed", ["destroy", "--yes"]);

    expect([await cloud.inventory(), project.stacks(), busy.hits]).toEqual([[], [], 1]);
  });

  matrixTest(
    "droplets go into the VPC of an existing balancer, and blue stays in it if green fails its health check",
    async () => {
      const health_check = { port: cloud.port, path: "/up", check_interval_seconds: 1, healthy_threshold: 1 };
      const vpc_uuid = "c33931f2-a26a-4e61-b85c-4e95a2ec431b";
      const { id } = await theirBalancer(cloud, { tag: "web", vpc_uuid, health_check });
      // The machine is built again for the same version, so no reply at the address tells green from blue.
      const { project, deploy, versions } = await projectOn(cloud, {
        options: { balancer: { id }, firewall: false },
        environment: { switchDeadline: "1s" },
      });
      const { url } = await deploy("v1");
      const load = project.load({ clients: 1, slowClients: 0 }, url);

      const replacing = project.expectOutcome("rolled-back", ["deploy", "v1", "--replace"]);
      (await until("green exists", () => cloud.machines()[1])).failsOn = (request) => request.url === "/up";

      expect((await replacing).error.message).toContain("health check (GET /up");
      expect([(await load.stop()).failures, versions(), (await get(url)).status]).toEqual([[], ["v1"], 200]);
    },
  );

  matrixTest("an adopted droplet's answer is not taken for that of a green which names its release", async () => {
    const theirs = await cloud.byHand.build("theirs", { tags: ["web"] });
    const { id, host } = await theirBalancer(cloud, { tag: "web" });
    const { project, deploy } = await projectOn(cloud, {
      options: {
        balancer: { id },
        firewall: false,
        userData: code("({ release }) => `#!/bin/sh\\nVERSION=${release}`"),
      },
      environment: { switchDeadline: "1s", checks: [{ path: "/healthz" }], versionProof: false },
    });
    await project.expectOutcome("ok", ["adopt"]);
    cloud.settings.admitsDroplets = false;
    const load = project.load({}, `http://${host}:${cloud.port}`);

    await deploy("v1", "rolled-back");

    expect([(await load.stop()).failures, cloud.balancers()[0].droplet_ids]).toEqual([[], [Number(theirs)]]);
  });

  matrixTest(
    "with no SSH and replies that look alike, a droplet that never joins is soon replaced by the old one",
    async () => {
      const { project, deploy } = await projectOn(cloud, {
        options: { balancer: true },
        environment: { maxOutage: "5m" },
      });
      const { live } = await deploy("v1");
      cloud.settings.admitsDroplets = false;

      const { error } = await project.expectOutcome("rolled-back", ["deploy", "v1", "--replace"]);

      expect([error.code, cloud.balancers()[0].droplet_ids]).toEqual([
        "switch-not-seen",
        [Number(live.machines[0].id)],
      ]);
    },
  );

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
