// Which doors a cloud's machines have closed, and the resources that close them, under Pulumi's mocks.
import { createHash } from "node:crypto";
import { runtime } from "@pulumi/pulumi";
import { userDataFor } from "../../src/remote/user-data.js";
import { PROGRAMS } from "../../stacks/index.js";
import { ENVIRONMENT_ID, machineContext, openParts } from "../support/clouds/each-cloud.js";

const droplets = { kind: "digitalocean", options: { region: "nyc3", size: "s-1vcpu-1gb", image: "debian" } } as const;
const instances = { kind: "ec2", options: { region: "eu-west-1", instanceType: "t3.micro", ami: "ami-0a1b" } } as const;
const ssh = { user: "cutover", from: [] };
const checksFrom = ["203.0.113.0/24"];
const ELB = "arn:aws:elasticloadbalancing:eu-west-1:123456789012";
const [ALB, LISTENER] = [`${ELB}:loadbalancer/app/shop/1`, `${ELB}:listener/app/shop/1/2`];
const UID = "4de7ac8b-495b-4884-9a69-1050c6793cd6";

const computeOf = async (cloud, options = {}, context = {}) => (await openParts(cloud, options, context)).compute;

/** `inputs` are those of an earlier release, which a rollback rebuilds. */
async function callOf(cloud, options = {}, context: { ssh?: object; service?: object } = {}, earlier?: object) {
  const compute = await computeOf(cloud, options, context);
  const inputs = (earlier ?? (await compute.machineInputs(machineContext()))) as never;
  const closed = compute.doors({ inputs, hasSsh: Boolean(context.ssh) });
  const address = { host: "203.0.113.7", id: cloud === droplets ? UID : LISTENER };
  return compute.releaseProgram({ environmentId: ENVIRONMENT_ID, context: machineContext(), inputs, closed, address });
}

/** Each resource's inputs, by the last word of its type. */
async function declared(...given: Parameters<typeof callOf>) {
  const { program, args } = await callOf(...given);
  const resources = Object.create(null);
  await runtime.setMocks({
    call: ({ inputs }) => ({ ids: ["subnet-1"], securityGroups: [`sg of ${inputs.arn}`], ...inputs }),
    newResource({ type, name, inputs }) {
      resources[type.split(":").at(-1)!] = inputs;
      return { id: `${name}-id`, state: { ...inputs, publicIp: "203.0.113.7" } };
    },
  });
  await ((await PROGRAMS[program]!()).program(args as never, null as never) as { machines }).machines[0].host.promise();
  return resources;
}

/** By port: who is let in. Null without a firewall. */
async function admitted(...given: Parameters<typeof callOf>) {
  const { Firewall, SecurityGroup } = await declared(...given);
  const rules = (Firewall?.inboundRules ?? SecurityGroup?.ingress)?.map((rule) => [
    rule.portRange ?? rule.toPort,
    [rule.sourceLoadBalancerUids ?? rule.securityGroups, rule.sourceAddresses ?? rule.cidrBlocks]
      .flatMap((list) => list ?? [])
      .filter((one) => one !== "::/0"),
  ]);
  return rules ? Object.fromEntries(rules) : null;
}

const ANYONE = ["0.0.0.0/0"];

describe.each([
  ["DigitalOcean", droplets, UID, { certificateName: "shop" }, { id: UID }],
  ["EC2", instances, `sg of ${ALB}`, { certificateArn: "arn:aws:acm:x" }, { listenerArn: LISTENER }],
])("behind a balancer on %s", (_, cloud, balancer, withTls, existing) => {
  test("only the balancer and `checksFrom` reach a machine's own port, with or without a `firewall` key", async () => {
    for (const one of [true, withTls, existing]) {
      expect(await admitted(cloud, { balancer: one }, { ssh })).toEqual({ 80: [balancer], 22: ANYONE });
      expect(
        await admitted(cloud, { balancer: one, probe: "private", firewall: { checksFrom, allow: [9100] } }),
      ).toEqual({
        80: [balancer, ...checksFrom],
        9100: ANYONE,
      });
    }
  });

  test("`checksFrom` is needed without SSH, unless the balancer is our own plain one or the port is allowed", async () => {
    const check = async (options, context = {}) => (await computeOf(cloud, options, context)).assertCheckable();
    for (const options of [
      { balancer: withTls },
      { balancer: existing, probe: "private" },
      { balancer: withTls, firewall: true },
    ]) {
      await expect(check(options)).rejects.toMatchObject({
        outcome: "invalid",
        message: expect.stringContaining("firewall.checksFrom"),
      });
      await check(options, { ssh });
      await check({ ...options, firewall: { checksFrom } });
    }
    for (const options of [
      { balancer: true, firewall: true },
      { balancer: withTls, firewall: { allow: [80] } },
    ]) {
      await check(options);
      expect(await admitted(cloud, options)).toEqual({ 80: ANYONE });
    }
  });

  test("a rebuild is closed to all but today's runners, and stays open only where nothing could check it", async () => {
    const earlier = await (await computeOf(cloud, { balancer: withTls })).machineInputs(machineContext());
    const moved = { ...earlier, checksFrom: ["198.51.100.0/24"] };
    for (const inputs of [earlier, moved])
      expect(await admitted(cloud, { balancer: withTls, firewall: { checksFrom } }, {}, inputs)).toEqual({
        80: [balancer, ...checksFrom],
      });
    expect(await admitted(cloud, { balancer: withTls }, {}, earlier)).toEqual(
      cloud === droplets ? null : { 80: ANYONE },
    );
  });

  test("a way back that may add no firewall closes the port only where there is one already", async () => {
    const closesPort = async (options = {}) => {
      const compute = await computeOf(cloud, { balancer: withTls, ...options });
      const inputs = await compute.machineInputs(machineContext());
      return compute.doors({ inputs, hasSsh: true, addsNoFirewall: true }).includes("port");
    };
    expect([await closesPort(), await closesPort({ firewall: true })]).toEqual([cloud !== droplets, true]);
  });

  test("a program is told the balancer, and networks that let it in", async () => {
    const { args } = await callOf(cloud, { balancer: withTls, firewall: { checksFrom }, program: () => [] });
    const from = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", ...checksFrom];
    expect(args.ingress).toEqual([{ port: 80, from, balancer: cloud === droplets ? UID : ALB }]);
    expect(args.inputs).not.toHaveProperty("checksFrom");
  });

  test.each([
    [{ firewall: { checksFrom } }, "checksFrom needs `balancer`"],
    [{ balancer: true, firewall: { checksFrom: [] } }, "must name a network"],
    [{ balancer: true, firewall: { checksFrom: ["203.0.113.7/24"] } }, "first address of its network"],
    [{ balancer: true, firewall: { checksFrom, allow: [1] }, program: () => [] }, "does not go with `program`"],
  ])("%j is refused", (options, message) => expect(computeOf(cloud, options)).rejects.toThrow(message));
});

test("the user's own firewall or groups are left to decide, but an instance without any gets a closed one", async () => {
  const off = { balancer: true, firewall: false };
  expect(await admitted(droplets, off, { ssh })).toBeNull();
  expect(await admitted(instances, { balancer: true, securityGroupIds: ["sg-1"] }, { ssh })).toBeNull();
  expect(await admitted(instances, off, { ssh })).toEqual({ 80: [`sg of ${ALB}`], 22: ANYONE });
  (await computeOf(instances, { balancer: { listenerArn: LISTENER }, securityGroupIds: ["sg-1"] })).assertCheckable();
});

test.each([
  [{}, 1, true],
  [{ instanceProfile: "shop" }, 2, false],
  [{ instanceProfile: () => "shop" }, 2, false],
  [{ instance: { metadataOptions: { httpPutResponseHopLimit: 3 } } }, 3, false],
  [{ instance: { launchTemplate: { name: "with-a-role" } } }, undefined, false],
])(
  "an instance with %j has a hop limit of %j, and the rule that hides the metadata service: %j",
  async (options, hops, isHidden) => {
    const { metadataOptions } = (await declared(instances, options, { ssh })).Instance;
    expect([metadataOptions.httpPutResponseHopLimit, metadataOptions.httpTokens]).toEqual([hops, "required"]);
    expect((await computeOf(instances, options, { ssh })).doors().includes("metadata")).toBe(isHidden);
  },
);

test("a droplet with neither SSH nor a key refuses passwords, unless its user data is not ours to add to", async () => {
  const sent = async (options) => ((await callOf(droplets, options)).args.inputs as { userData: string }).userData;
  const script = "#!/bin/sh\nserve\n";
  expect(await sent({ userData: script })).toMatch(
    /^Content-Type: multipart.*#!\/bin\/sh\nserve\n.*text\/cloud-config/s,
  );
  expect(await sent({ userData: script, sshKeys: [1] })).toBe(script);
  for (const userData of ['{ "ignition": {} }', "#cloud-config\nssh_pwauth: true", script + "#".repeat(65_000)])
    expect(await sent({ userData })).toBe(userData);
});

test("a machine that was built with no door closed is planned with the user data that it has", () => {
  const key = { publicKey: "ssh-ed25519 AAAA", privateKey: "private" };
  const digest = createHash("sha256")
    .update(userDataFor({ ...ssh, closed: [] }, key, key, "#!/bin/sh\n"))
    .digest("hex");
  expect(digest).toBe("db93da75d26290740b48b0727576b3333d9ae66281cf022bb3c64088bae2ed3d");
});
