import { cpSync } from "node:fs";
import { describeDigitalOcean } from "../support/clouds/each-cloud.js";
import { createProject } from "../support/project.js";
import { until } from "../support/until.js";
import { expectExit, useSite } from "./site.js";

describeDigitalOcean("what prune leaves alone", () => {
  const test = useSite();

  test.matrix("a release that only another copy of the store intended is reported, and stays", async (site) => {
    const { project, cloud } = site;
    const { DIGITALOCEAN_API_URL } = project.env;
    const copy = await createProject({ config: null, env: { ...cloud.env, DIGITALOCEAN_API_URL } });
    cpSync(project.directory, copy.directory, { recursive: true });
    const { staged } = await project.expectOutcome("staged", ["deploy", site.nextVersion(), "--no-promote"]);
    const [{ id }, before] = [staged.machines[0], site.ids()];

    const { result } = await copy.run(["prune"]);

    expect(site.ids()).toEqual(before);
    expect(result).toMatchObject({ pruned: [], leftovers: [{ id }] });
    await project.expectOutcome("deployed", ["promote"]);
    await site.expectServing(cloud.machine(id));
  });

  test("an adopted droplet stays, though it is in the stack of an interrupted release", async (site) => {
    const { project, cloud } = site;
    const [version, create] = [site.nextVersion(), cloud.inject("create", "held-reply")];
    const run = project.start(["deploy", version]);
    const droplet = await until("the droplet exists", () => cloud.machines().find((one) => one.version === version));
    run.kill("SIGINT");
    // Pulumi lets the create finish, so the stack learns of the droplet and the journal does not.
    await run.waitFor(/stopping/i);
    await create.release();
    await expectExit(run, 130);
    await cloud.byHand.move(cloud.addresses()[0].host, droplet.id);

    await project.expectOutcome("ok", ["adopt"]);
    await project.run(["prune"]);

    expect(site.ids()).toContain(droplet.id);
    await site.expectServing(droplet);

    const next = await site.deploy();
    await project.run(["prune"]);
    expect(site.ids()).toEqual(expect.arrayContaining([droplet.id, next.id]));
  });
});
