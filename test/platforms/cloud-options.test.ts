import { output } from "@pulumi/pulumi";
import { ENVIRONMENT_ID, machineContext, openOn } from "../support/clouds/each-cloud.js";

const droplets = { kind: "digitalocean", options: { region: "nyc3", size: "s-1vcpu-1gb", image: "debian" } } as const;
const instances = { kind: "ec2", options: { region: "eu-west-1", instanceType: "t3.micro", ami: "ami-0a1b" } } as const;

describe.each([
  [droplets, { tags: ["v1.2"] }, /tags\[0\] .* no dots/],
  [droplets, { tags: ["Cutover-release:r1"] }, /tags\[0\] must not start with "cutover-"/],
  [droplets, { userData: "é".repeat(32 * 1024 + 1) }, /userData is larger than .* 64 KiB/],
  [droplets, { droplet: { name: "my_shop" } }, /droplet\.name must be letters/],
  [droplets, { droplet: { monitorng: true } }, /monitorng is not a known key\. Did you mean "monitoring"/],
  [droplets, { droplet: { volumeIds: [output("a")] } }, /volumeIds must be plain data/],
  [instances, { userData: "x".repeat(16 * 1024 + 1) }, /userData is larger than .* 16 KiB/],
  [instances, { ami: "ubuntu" }, /ami must be an id/],
  [instances, { tags: { "cutover:release": "r1" } }, /must not start with "aws:" or "cutover:"/],
  [instances, { tags: { note: "x".repeat(257) } }, /tags\.note must be at most 256/],
  [instances, { securityGroupIds: [] }, /securityGroupIds must name a group/],
  [instances, { instance: { userData: "in clear" } }, /instance\.userData is not a known key/],
])("bad machine input %#", (cloud, options, message) => {
  const refusal = { outcome: "invalid", message: expect.stringMatching(message) };

  test("is refused as a value, and as a function's result", async () => {
    await expect(openOn(cloud, options)).rejects.toMatchObject(refusal);
    const functions = Object.fromEntries(Object.entries(options).map(([key, value]) => [key, () => value]));
    await expect((await openOn(cloud, functions)).machineInputs(machineContext())).rejects.toMatchObject(refusal);
  });
});

test.each([
  [droplets, { region: "NYC" }, "region must be a datacenter"],
  [droplets, { address: "shop.example.com" }, "address must be an IPv4 address"],
  [instances, { region: "eu-west-1a" }, "region must be a region"],
  [instances, { assumeRole: "deploy" }, "assumeRole must be a role's ARN"],
  [instances, { probe: "internal" }, "probe is not an allowed value"],
])("bad setting %# is refused", async (cloud, options, message) => {
  await expect(openOn(cloud, options)).rejects.toThrow(message);
});

test("user data of exactly the limit, and ids given as numbers, are accepted", async () => {
  const platform = await openOn(droplets, { userData: "x".repeat(64 * 1024), image: 123, sshKeys: [45, "aa:bb"] });
  expect(await platform.machineInputs(machineContext())).toMatchObject({ image: "123", sshKeys: ["45", "aa:bb"] });
});

test("the longest and oddest names still make a valid droplet name and tags", async () => {
  const platform = await openOn(droplets, {}, { app: "A_.".repeat(13), environment: "Z".repeat(40) });
  const { args } = platform.releaseProgram({ environmentId: ENVIRONMENT_ID, context: machineContext(), inputs: {} });
  expect(args.name).toMatch(/^(?=.{1,63}$)[a-z\d]+(-[a-z\d]+)*-r1-aaaaaa$/i);
  expect(args.tags).toEqual(Array(4).fill(expect.stringMatching(/^[a-z\d:_-]{1,255}$/)));
});

test("the address program depends on neither machine inputs nor the runner", async () => {
  for (const cloud of [droplets, instances]) {
    const request = { environmentId: ENVIRONMENT_ID, target: null };
    const other = await openOn(cloud, { userData: "other", probe: "private" }, { directory: "/elsewhere" });
    expect(other.addressProgram(request)).toEqual((await openOn(cloud)).addressProgram(request));
  }
});

test("the endpoint's ports are a machine input only where the default security group opens them", async () => {
  const endpoint = { protocol: "https", port: 443, direct: { protocol: "http", port: 8080 } } as const;
  const portsWith = async (options: object) =>
    (await (await openOn(instances, options, { endpoint })).machineInputs(machineContext())).openPorts;
  expect(await portsWith({})).toEqual([443, 8080]);
  expect(await portsWith({ securityGroupIds: ["sg-1"] })).toBeNull();
  expect(await portsWith({ instance: { primaryNetworkInterface: { networkInterfaceId: "eni-1" } } })).toBeNull();
});
