// `program`: the user's machine, behind our router.
import { projectOn } from "../support/clouds/cloud-project.js";
import { describeEachCloud, useCloud } from "../support/clouds/each-cloud.js";
import { get } from "../support/load.js";
import { IS_FULL_MATRIX, matrixTest } from "../support/matrix.js";
import { code } from "../support/project.js";
import { filesHolding, snapshotOf, writePulumiProject } from "../support/pulumi-project.js";

const NO_MACHINE_OPTIONS = { size: undefined, image: undefined, instanceType: undefined, ami: undefined };
const userData = code("({ version }) => `#!/bin/sh\\n# ${'un' + 'marked'}-password\\nVERSION=${version}`");

describeEachCloud("a program of the user's", (start, kind) => {
  const isDroplet = kind === "digitalocean";
  if (!isDroplet && !IS_FULL_MATRIX) return;
  const cloud = useCloud(start);
  const [module, type, host] = isDroplet
    ? ["@pulumi/digitalocean/droplet.js", "Droplet", "ipv4Address"]
    : ["@pulumi/aws/ec2/instance.js", "Instance", "publicIp"];
  /** Needs `tags` and `userData` in scope. */
  const create = () => {
    const { region, ...least } = cloud.options;
    const args = JSON.stringify(isDroplet ? { ...least, region, name: "web" } : least);
    return `const vm = new ${type}("web", { ...${args}, tags, userData }, { additionalSecretOutputs: ["userData"] });`;
  };

  async function withProject() {
    const program = { dir: "infra", outputs: { id: "vmId", host: "ip" } };
    const site = await projectOn(cloud, { options: { ...NO_MACHINE_OPTIONS, userData, program } });
    const source = `const { ${type} } = require("${module}");
      if (${!isDroplet}) new pulumi.Config("aws").require("region");
      const version = cutover.require("version");
      const tags = version.endsWith("untagged") ? undefined : cutover.requireObject("tags");
      const userData = cutover.requireSecret("userData");
      ${create()}
      exports.vmId = vm.id;
      if (!version.endsWith("mute")) exports.ip = vm.${host};`;
    writePulumiProject(site.project, "infra", source);
    return site;
  }

  test("a project's machine gets the address, and its folder stays as it was", async () => {
    const { project, deploy, serving } = await withProject();
    const before = snapshotOf(project, "infra");

    const { live } = await deploy("v1");

    expect(await serving()).toBe("v1");
    expect(cloud.machines()).toMatchObject([{ id: live.machines[0].id, release: live.id }]);
    expect(cloud.machines()[0].userData).toContain("unmarked-password");
    expect([filesHolding(project, "unmarked-password"), snapshotOf(project, "infra")]).toEqual([[], before]);
  });

  matrixTest("a machine without our tags, or a missing output, is named and removed while blue serves", async () => {
    const { project, deploy, serving, versions } = await withProject();
    expect(JSON.stringify(await project.expectOutcome("ok", ["plan", "v1"]))).toContain(type);
    await deploy("v1");
    await deploy("v1", "unchanged");
    const moves = cloud.calls("move").length;

    const untagged = (await project.run(["deploy", "v2-untagged"])).result;
    const mute = (await project.run(["deploy", "v2-mute"])).result;

    expect(untagged.error).toMatchObject({ code: "machine-untagged", message: expect.stringContaining("cutover") });
    expect(mute.error.message).toContain('has no output "ip". It exports vmId.');
    expect([await serving(), versions(), cloud.calls("move").length]).toEqual(["v1", ["v1"], moves]);

    await deploy("v2");
    cloud.inject("list", "server-error", 1000);
    await project.expectOutcome("restored", ["rollback", "v1"]);
    expect(await serving()).toBe("v1");
    cloud.resetFaults();
    await project.expectOutcome("destroyed", ["destroy", "--yes"]);
    expect([await cloud.inventory(), project.stacks()]).toEqual([[], []]);
  });

  matrixTest("a function replaces our own machine, and its user data is encrypted like ours", async () => {
    const { project, deploy, serving, versions } = await projectOn(cloud);
    await deploy("v1");
    const program = code(`async ({ tags, userData }) => {
      const { ${type} } = await import("${module}");
      ${create()}
      return { id: vm.id, host: vm.${host} };
    }`);
    project.configure({ config: cloud.config({ options: { ...NO_MACHINE_OPTIONS, userData, program } }) });

    await deploy("v2");
    await deploy("v2", "unchanged");

    expect([await serving(), versions(), filesHolding(project, "unmarked-password")]).toEqual(["v2", ["v2"], []]);
    await project.expectOutcome("restored", ["rollback", "v1"]);
    await project.expectOutcome("destroyed", ["destroy", "--yes"]);
    expect(await cloud.inventory()).toEqual([]);
  });

  matrixTest("a project's fleet takes the traffic in steps behind our balancer, and gives it back", async () => {
    const balancer = isDroplet || { deregistrationDelay: "1s" };
    const { project, deploy, versions } = await projectOn(cloud, {
      options: { ...NO_MACHINE_OPTIONS, count: 2, balancer, program: { dir: "infra" } },
      environment: { steps: [{ weight: 50, pause: true }], keepBlue: "1h", drain: "1s" },
    });
    const source = `const { ${type} } = require("${module}");
      const [tags, userData] = [cutover.requireObject("tags"), cutover.requireSecret("userData")];
      const count = cutover.require("version") === "v3-short" ? 1 : cutover.requireNumber("count");
      const vms = Array.from({ length: count }, (_, index) => {
        ${create().replace('"web"', '"web" + index')}
        return vm;
      });
      exports.id = vms.map((vm) => vm.id);
      exports.host = vms.map((vm) => vm.${host});`;
    writePulumiProject(project, "infra", source);
    const { url } = await deploy("v1");
    const load = project.load({ clients: 2, limitMs: 900_000 }, url);

    await deploy("v1", "unchanged");
    expect((await deploy("v2", "staged")).traffic.map(({ percent }) => percent)).toEqual([50, 50]);
    await load.sees("v2");
    await project.expectOutcome("deployed", ["promote"]);
    await project.expectOutcome("restored", ["rollback", "v1"]);
    const short = (await project.run(["deploy", "v3-short"])).result;

    expect(short.error.message).toContain("but count is 2");
    expect([(await get(url)).version, versions(), (await load.stop()).failures]).toEqual(["v1", ["v1", "v1"], []]);
    await project.expectOutcome("destroyed", ["destroy", "--yes"]);
    expect([await cloud.inventory(), project.stacks()]).toEqual([[], []]);
  });
});
