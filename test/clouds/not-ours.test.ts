import { rmSync } from "node:fs";
import { projectOn } from "../support/clouds/cloud-project.js";
import { describeDigitalOcean, describeEc2, useCloud } from "../support/clouds/each-cloud.js";
import { startDigitalOcean } from "../support/digitalocean/start.js";
import { startEc2 } from "../support/ec2/start.js";
import { IS_FULL_MATRIX, matrixTest } from "../support/matrix.js";

function declareTests(start: Parameters<typeof useCloud>[0]) {
  const cloud = useCloud(start);

  test("a hand-built server and its IP are taken over, gone back to, and outlive the environment", async () => {
    const [address, server] = [await cloud.byHand.allocate(), await cloud.byHand.build("legacy")];
    await cloud.byHand.move(address, server);
    const { project, deploy, serving, versions } = await projectOn(cloud, {
      options: { address },
      environment: { maxOutage: "3s" },
    });

    const failed = await deploy("v1-fragile", "rolled-back");
    expect(failed.warnings).toContainEqual(expect.stringContaining("ignoreChanges"));
    expect([await serving(), versions()]).toEqual(["legacy", ["legacy"]]);

    await deploy("v2");
    expect([await serving(), versions()]).toEqual(["v2", ["legacy", "v2"]]);

    await project.expectOutcome("destroyed", ["destroy", "--yes"]);
    expect(await cloud.inventory()).toEqual([server, address]);
  });

  matrixTest(
    "a move by hand, and then a lost store, each stop deploys until adopt, and nothing foreign is touched",
    async () => {
      const { project, deploy, serving, versions } = await projectOn(cloud);
      const { url } = await deploy("v1");
      const stranger = await cloud.byHand.build("hotfix");
      await cloud.byHand.move(cloud.addresses()[0]!.host, stranger);

      for (const command of [["status"], ["canary"], ["deploy", "v2"]]) {
        expect((await project.expectOutcome("attention", command)).error.message).toContain(stranger);
      }
      expect(versions()).toEqual(["v1", "hotfix"]);
      expect((await project.expectOutcome("ok", ["adopt"])).live).toMatchObject({ adopted: true, version: "hotfix" });
      await deploy("v2");
      expect([await serving(), versions()]).toEqual(["v2", ["hotfix", "v2"]]);

      rmSync(project.path(".cutover"), { recursive: true });

      expect((await deploy("v3", "attention")).error).toMatchObject({ code: "foreign-machines" });
      await project.expectOutcome("ok", ["adopt"]);
      expect((await deploy("v3")).url).toBe(url);
      expect([await serving(), versions(), cloud.addresses().length]).toEqual(["v3", ["hotfix", "v2", "v3"], 1]);
    },
  );
}

describeDigitalOcean("what is not ours", () => declareTests(startDigitalOcean));
if (IS_FULL_MATRIX) describeEc2("what is not ours", () => declareTests(startEc2));
