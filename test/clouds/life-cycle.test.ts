import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { projectOn } from "../support/clouds/cloud-project.js";
import { describeEachCloud, useCloud } from "../support/clouds/each-cloud.js";
import { matrixTest } from "../support/matrix.js";
import { code } from "../support/project.js";
import { until } from "../support/until.js";

function filesUnder(folder: string) {
  const paths = readdirSync(folder, { recursive: true }).map((name) => join(folder, String(name)));
  return paths.filter((path) => statSync(path).isFile());
}

describeEachCloud("an environment's life", (start) => {
  const cloud = useCloud(start);

  test("a plan creates nothing, a deploy keeps user data and keys out of the state, and destroy leaves nothing", async () => {
    const userData = code("({ version }) => `#!/bin/sh\\n# ${'un' + 'marked'}-password\\nVERSION=${version}`");
    const { project, deploy, serving } = await projectOn(cloud, { options: { userData } });

    const plan = await project.expectOutcome("ok", ["plan", "v1"]);
    expect(JSON.stringify(plan)).toMatch(/droplet:Droplet|instance:Instance/);
    expect(await cloud.inventory()).toEqual([]);

    const { live, url } = await deploy("v1");
    const [machine] = cloud.machines();
    expect([await serving(), url]).toEqual(["v1", `http://${cloud.addresses()[0]!.host}:${cloud.port}`]);
    expect(machine).toMatchObject({ id: live.machines[0].id, release: live.id });
    expect(machine!.userData).toContain("unmarked-password");

    const key = process.env.DIGITALOCEAN_TOKEN ?? process.env.AWS_SECRET_ACCESS_KEY!;
    const files = [project.path(".cutover"), project.env.HOME!, project.env.TMPDIR!].flatMap(filesUnder);
    const holding = (text: string) => files.filter((file) => readFileSync(file, "utf8").includes(text));
    expect(holding('"ciphertext"')).not.toEqual([]);
    expect([...holding("unmarked-password"), ...holding(key)]).toEqual([]);

    const address = project.stacks().find((name) => !live.stacks.includes(name))!;
    const protection = await project.run(["pulumi", "address", "--", "destroy", "--yes"], { json: false });
    expect([protection.code === 0, protection.stdout + protection.stderr]).toEqual([
      false,
      expect.stringMatching(/protect/),
    ]);
    expect(project.stacks()).toContain(address);

    await project.expectOutcome("destroyed", ["destroy", "--yes"]);
    expect([await cloud.inventory(), project.stacks()]).toEqual([[], []]);
  });

  matrixTest(
    "deploys outlast refused moves, a lost reply, stale reads, a doubled create and a blue that is gone",
    async () => {
      const { project, deploy, serving, versions } = await projectOn(cloud);
      const first = await deploy("v1");
      const addressFiles = () =>
        filesUnder(project.path(".cutover"))
          .filter((file) => file.includes(project.stacks().find((name) => name.includes("address"))!))
          .map((file) => [file, statSync(file).mtimeMs]);
      const untouched = addressFiles();
      expect(untouched).not.toEqual([]);

      cloud.resetFaults();
      cloud.inject("create", "duplicate");
      cloud.inject("move", "busy");
      cloud.inject("move", "throttled");
      cloud.inject("move", "lost-reply");
      const second = await deploy("v2");
      expect(cloud.calls("move")).toHaveLength(3);
      expect([await serving(), versions(), second.leftovers, second.url]).toEqual(["v2", ["v2"], [], first.url]);

      const moved = cloud.inject("move", "held-reply");
      const third = deploy("v3");
      await until("the move is made", () => moved.hits);
      const stale = cloud.inject("holder", "stale", 2);
      await moved.release();
      await until("the stale reads are over", () => stale.hits === 2);
      const deletion = cloud.inject("delete", "hang");
      await until("blue is being deleted", () => deletion.hits);
      await cloud.byHand.delete(second.live.machines[0].id);
      await deletion.release();

      expect([(await third).leftovers, await serving(), versions()]).toEqual([[], "v3", ["v3"]]);
      expect([project.stacks().length, addressFiles()]).toEqual([2, untouched]);
      expect((await cloud.otherResources()).length).toBeLessThanOrEqual(1);
    },
  );

  matrixTest(
    "a blue that cannot be deleted is a leftover, which prune clears once it has been deleted by hand",
    async () => {
      const { project, deploy, serving, versions } = await projectOn(cloud);
      const { live: blue } = await deploy("v1");
      cloud.inject("delete", "forbidden", Infinity);
      expect((await deploy("v2")).leftovers).toMatchObject([{ id: blue.id }]);
      expect([await serving(), versions()]).toEqual(["v2", ["v1", "v2"]]);

      cloud.resetFaults();
      await cloud.byHand.delete(blue.machines[0].id);

      expect((await project.expectOutcome("ok", ["prune"])).leftovers).toEqual([]);
      expect(project.stacks()).toHaveLength(2);
    },
  );
});
