// The EC2 stacks under Terraform's real AWS provider, on moto, with no more than the IAM policies in examples/iam.
import { existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { installCommand, installTool } from "../../scripts/tools.js";
import { ecrLogin } from "../../src/platforms/ec2/ecr.js";
import { read } from "../docs/pages.js";
import { projectOn } from "../support/clouds/cloud-project.js";
import { buildTagged, describeEc2, openOn, useCloud } from "../support/clouds/each-cloud.js";
import { iamClient, valueOf, valuesOf } from "../support/ec2/client.js";
import { rulesIn } from "../support/ec2/groups.js";
import { ec2Error } from "../support/ec2/layer.js";
import { startEc2 } from "../support/ec2/start.js";
import { get } from "../support/load.js";
import { freePort } from "../support/loopback.js";
import { until } from "../support/until.js";
import { enforcePolicy } from "./provider/policy.js";
import { writeSchemas } from "./provider/schemas.js";

const POLICY = JSON.parse(read("examples/iam/ec2.json"));
const ALB_POLICY = JSON.parse(read("examples/iam/ec2-balancer.json"));

function providerBinary() {
  const bin = installTool("aws-provider");
  const plugins = bin && join(dirname(bin), "plugins");
  if (!plugins || !existsSync(plugins)) throw new Error(`Run: ${installCommand("aws-provider").join(" ")}`);
  const paths = readdirSync(plugins, { recursive: true, encoding: "utf8" });
  return join(
    plugins,
    paths.find((path) => basename(path).startsWith("terraform-provider-aws"))!,
  );
}

describeEc2("Terraform's AWS provider", () => {
  const folder = mkdtempSync(join(tmpdir(), "cutover-test-"));
  const schemas = join(folder, "schemas.json");
  let binary: string;
  const toClose: (() => unknown)[] = [];

  beforeAll(async () => {
    binary = providerBinary();
    await writeSchemas(binary, schemas);
  });
  afterAll(async () => {
    await Promise.all(toClose.map((close) => close()));
    rmSync(folder, { recursive: true });
  });

  /** The provider sleeps after each call that makes or deletes something, so the tests run at once, each in its own account. */
  async function openAccount(statements = POLICY.Statement) {
    const cloud = await startEc2();
    const iam = await enforcePolicy(statements, cloud.env.AWS_ENDPOINT_URL);
    toClose.push(iam.close, cloud.stop);
    return { cloud, iam };
  }

  async function projectWith(
    { cloud, iam }: Awaited<ReturnType<typeof openAccount>>,
    options: object,
    environment = {},
  ) {
    const ami = valueOf(await cloud.api("RegisterImage", { Name: "shop" }), "imageId");
    await cloud.ssm("PutParameter", { Name: "/shop/ami", Type: "String", Value: ami });
    const env = {
      ...cloud.env,
      PATH: [fileURLToPath(new URL("provider/bin", import.meta.url)), cloud.env.PATH].join(delimiter),
      AWS_ENDPOINT_URL: iam.url,
      TERRAFORM_PROVIDER: binary,
      TERRAFORM_SCHEMAS: schemas,
    };
    const parts = { options: { ami: "ssm:/shop/ami", ...options }, environment };
    return { parts, ...(await projectOn({ ...cloud, env }, parts)) };
  }

  test.concurrent(
    "a protected instance with a firewall and a tagged volume is replaced and destroyed, and no call is denied",
    async () => {
      const { cloud, iam } = await openAccount();
      const subnetId = valueOf(await cloud.api("DescribeSubnets"), "subnetId");
      const theirs = valueOf(
        await cloud.api("CreateSecurityGroup", { GroupName: "db", GroupDescription: "-" }),
        "groupId",
      );
      const { project, deploy, serving, versions } = await projectWith(
        { cloud, iam },
        {
          subnetId,
          securityGroupIds: [theirs],
          firewall: { allow: [9100] },
          instance: { disableApiTermination: true, rootBlockDevice: { tags: { backup: "daily" } } },
        },
      );

      await deploy("v1");
      const [blue] = cloud.machines();
      await expect(cloud.byHand.delete(blue!.id)).rejects.toThrow("disableApiTermination");
      const { leftovers } = await deploy("v2");
      expect([await serving(), versions(), leftovers]).toEqual(["v2", ["v2"], []]);

      const { id, created } = cloud.machines()[0]!;
      const groups = Object.values(created).filter((value) => String(value).startsWith("sg-"));
      // A database admits an instance by this group, so it is in the call that creates the instance.
      expect(groups).toContain(theirs);
      const ours = await cloud.api("DescribeSecurityGroups", { GroupId: groups.filter((group) => group !== theirs) });
      const ingress = /<ipPermissions>.*<\/ipPermissions>/s.exec(ours)![0];
      expect([groups.length, valuesOf(ingress, "fromPort").sort()]).toEqual([2, [`${cloud.port}`, "9100"].sort()]);
      expect(created["NetworkInterface.1.AssociatePublicIpAddress"]).toBe("true");
      const volume = await cloud.api("DescribeVolumes", { Filter: [{ Name: "attachment.instance-id", Value: [id] }] });
      expect(["key", "value", "encrypted"].map((name) => valueOf(volume, name))).toEqual(["backup", "daily", "true"]);

      await project.expectOutcome("destroyed", ["destroy", "--yes"]);
      expect([await cloud.inventory(), project.stacks(), iam.denied]).toEqual([["db"], [], []]);
      expect(valuesOf(await cloud.api("DescribeVolumes"), "volumeId")).toEqual([]);
    },
  );

  test.concurrent(
    "a fleet behind a new ALB admits only that and the runners, is replaced in steps, changes its port and is destroyed, and no call is denied",
    async () => {
      const { cloud, iam } = await openAccount([...POLICY.Statement, ...ALB_POLICY.Statement]);
      await iamClient(cloud.env.AWS_ENDPOINT_URL, "hand")("CreateInstanceProfile", { InstanceProfileName: "shop" });
      const balancer = { deregistrationDelay: "1s" };
      const { parts, project, deploy, versions } = await projectWith(
        { cloud, iam },
        { count: 2, balancer, firewall: { checksFrom: ["127.0.0.0/8"] }, instanceProfile: "shop" },
        { steps: [{ weight: 25, pause: true }] },
      );

      const { url } = await deploy("v1");
      await deploy("v2", "staged");
      const { leftovers } = await project.expectOutcome("deployed", ["promote"]);

      expect([(await get(url)).version, versions(), leftovers]).toEqual(["v2", ["v2", "v2"], []]);
      expect(new Set(cloud.machines().map(({ created }) => created["NetworkInterface.1.SubnetId"])).size).toBe(2);
      const { created } = cloud.machines()[0]!;
      const GroupId = Object.values(created).filter((value) => String(value).startsWith("sg-"));
      const groups = valuesOf(await cloud.alb("DescribeLoadBalancers"), "member").filter((id) => id.startsWith("sg-"));
      expect([groups.length, rulesIn(await cloud.api("DescribeSecurityGroups", { GroupId }))]).toEqual([
        1,
        [{ protocol: "tcp", ports: `${cloud.port}`, from: ["127.0.0.0/8"], groups }],
      ]);
      expect(created).toMatchObject({
        "MetadataOptions.HttpPutResponseHopLimit": "2",
        "MetadataOptions.HttpTokens": "required",
      });

      // Another port takes a rule out of the balancer's security group.
      const endpoint = { port: await freePort(), direct: { port: cloud.port } };
      project.configure({ config: cloud.config({ ...parts, environment: { endpoint } }) });
      const { result } = await project.run(["deploy", "v2"]);
      expect([iam.denied, result.error]).toEqual([[], null]);
      expect((await get(result.url)).version).toBe("v2");
      expect(cloud.calls().map(({ name }) => name)).toContain("RevokeSecurityGroupIngress");

      await project.expectOutcome("destroyed", ["destroy", "--yes"]);
      expect([await cloud.inventory(), project.stacks(), iam.denied]).toEqual([[], [], []]);
    },
  );

  test.concurrent("a lack of capacity is reported in AWS's words within a minute", async () => {
    const { cloud, iam } = await openAccount();
    const { project } = await projectWith({ cloud, iam }, { address: await cloud.byHand.allocate() });
    const said = "We currently do not have sufficient t3.micro capacity in the Availability Zone you requested.";
    cloud.inject("create", ec2Error(500, "InsufficientInstanceCapacity", said), Infinity);

    const run = project.start(["deploy", "v1"]);
    await until("an instance is asked for", () => cloud.calls("create").length > 0, 90_000);
    const askedAt = performance.now();
    const { result } = await run.finished;

    expect(result).toMatchObject({ outcome: "error", error: { message: expect.stringContaining(said) } });
    expect(performance.now() - askedAt).toBeLessThan(60_000);
    expect(cloud.calls("create")).toHaveLength(5);
    expect([cloud.machines(), await cloud.otherResources(), iam.denied]).toEqual([[], [], []]);
  });
});

describeEc2("cutover's own calls", () => {
  const cloud = useCloud(startEc2);
  let iam: Awaited<ReturnType<typeof enforcePolicy>>;

  beforeEach(async () => void (iam = await enforcePolicy(POLICY.Statement, cloud.env.AWS_ENDPOINT_URL)));
  afterEach(() => iam.close());

  test("the policy allows a login for ECR, and the console of this app's instances alone", async () => {
    process.env.AWS_ENDPOINT_URL = iam.url;
    const platform = await openOn(cloud);
    const [ours, theirs] = [await buildTagged(cloud, platform), await cloud.byHand.build("v1")];

    await ecrLogin("123456789012.dkr.ecr.us-east-1.amazonaws.com", {}, new AbortController().signal);
    expect([await platform.logs(ours.id), iam.denied]).toEqual([expect.stringContaining("started v1"), []]);
    await platform.logs(theirs);
    expect(iam.denied).toEqual(["ec2:GetConsoleOutput"]);
  });
});
