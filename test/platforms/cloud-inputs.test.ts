// What `firewall`, `ssh` and `service` add to the machine inputs, and what is refused or doubted in them.
import { Keys } from "../../src/remote/keys.js";
import { userDataFor } from "../../src/remote/user-data.js";
import { ENVIRONMENT_ID, machineContext, openOn } from "../support/clouds/each-cloud.js";

const droplets = { kind: "digitalocean", options: { region: "nyc3", size: "s-1vcpu-1gb", image: "debian" } } as const;
const instances = { kind: "ec2", options: { region: "eu-west-1", instanceType: "t3.micro", ami: "ami-0a1b" } } as const;

const ssh = { user: "cutover", from: [] as string[] };
const service = { domains: [] };
const https = { protocol: "https", port: 443 };
const invalid = (message: RegExp) => ({ outcome: "invalid", message: expect.stringMatching(message) });

async function inputsOf(cloud, options = {}, context = {}) {
  return (await openOn(cloud, options, context)).machineInputs(machineContext());
}

async function openingsOf(cloud, options = {}, context = {}) {
  const { openPorts, sshFrom } = await inputsOf(cloud, options, context);
  return [openPorts, sshFrom];
}

async function doubtsOf(cloud, options = {}) {
  return (await openOn(cloud, options)).doubts(await inputsOf(cloud, options));
}

describe.each([
  ["DigitalOcean", droplets, 64],
  ["EC2", instances, 16],
])("on %s", (_, cloud, kibibytes) => {
  test("a firewall opens the endpoint's ports, those that it allows, and SSH only where that is on", async () => {
    expect(await openingsOf(cloud, { firewall: true })).toEqual([[80], undefined]);
    expect(await openingsOf(cloud, { firewall: { allow: [9100, 80, 443, 9100] } })).toEqual([
      [80, 443, 9100],
      undefined,
    ]);
    expect(await openingsOf(cloud, { firewall: true }, { ssh })).toEqual([[80, 22], undefined]);
  });

  test("a service has a firewall, which opens port 80 beside HTTPS only for a domain", async () => {
    const context = { ssh, endpoint: { ...https, direct: https } };
    expect(await openingsOf(cloud, {}, { ...context, service })).toEqual([[443, 22], undefined]);
    const withDomain = { ...context, service: { domains: ["shop.example.com"] } };
    expect(await openingsOf(cloud, {}, withDomain)).toEqual([[443, 22, 80], undefined]);
  });

  test("SSH is open only to its networks, in whatever order they are given, unless port 22 is allowed", async () => {
    const context = { service, ssh: { ...ssh, from: ["203.0.113.0/24", "198.51.100.7/32", "203.0.113.0/24"] } };
    expect(await openingsOf(cloud, {}, context)).toEqual([[80], ["198.51.100.7/32", "203.0.113.0/24"]]);
    expect(await openingsOf(cloud, { firewall: { allow: [22] } }, context)).toEqual([[80, 22], undefined]);
  });

  test.each([
    ["a script", "#!/bin/sh\n# é"],
    ["MIME", "Content-Type: text/x-shellscript\n\n"],
  ])("with ssh, %s is accepted only if it fits the cloud's limit once cutover's keys are added", async (_, start) => {
    const signal = new AbortController().signal;
    const keys = new Keys({ archive: { read: async () => null }, keyring: {} } as never, true);
    await keys.prepare(signal);
    const [client, host] = [await keys.client(signal), await keys.firstContact("r1-aaaaaa", signal)];
    const most = { user: "u".repeat(32), from: Array.from({ length: 50 }, (_, at) => `203.100.${100 + at}.100/32`) };
    const ofSize = (bytes: number) => start + "x".repeat(bytes - Buffer.byteLength(start));

    for (const access of [ssh, most]) {
      const ask = (bytes: number) => inputsOf(cloud, { userData: ofSize(bytes) }, { ssh: access });
      const refusal = await ask(kibibytes * 1024).catch((error) => error);
      expect(refusal).toMatchObject(invalid(new RegExp(`userData has ${kibibytes * 1024} bytes.* ${kibibytes} KiB`)));
      const room = Number(/at most (\d+)/.exec(refusal.message)![1]);

      await expect(ask(room + 1)).rejects.toMatchObject({ outcome: "invalid" });
      const sent = userDataFor(
        { ...access, closed: ["password", "metadata"] },
        client!,
        host!,
        (await ask(room)).userData as string,
      );
      const spare = kibibytes * 1024 - Buffer.byteLength(sent);
      expect(spare).toBeGreaterThanOrEqual(0);
      expect(spare).toBeLessThan(1536);
    }
  });

  test.each(["\n#!/bin/sh\n", "  #!/bin/sh\n", "\uFEFF#!/bin/sh\n"])(
    "user data that starts as %j is refused, pointing to the sh tag",
    async (userData) => {
      const refusal = invalid(/userData .* cloud-init would never run it.*`sh` tag/);
      await expect(openOn(cloud, { userData })).rejects.toMatchObject(refusal);
      await expect(inputsOf(cloud, { userData: () => userData })).rejects.toMatchObject(refusal);
    },
  );

  test("a value that came out as undefined is doubted by its name, and no other value is shown", async () => {
    const key = cloud === droplets ? { sshKeys: [1] } : {};
    const userData = "#!/bin/sh\nA=hunter2 TOKEN=undefined run --url='undefined'\nTOKEN=undefined";
    const doubts = await doubtsOf(cloud, { ...key, userData });
    expect(doubts).toEqual([expect.stringContaining("has TOKEN=undefined, --url=undefined, so")]);
    expect(doubts[0]).not.toContain("hunter2");
    expect(await doubtsOf(cloud, { ...key, userData: "#!/bin/sh\nMODE=undefined_ok # undefined" })).toEqual([]);
  });
});

describe("on DigitalOcean", () => {
  test("there is no firewall unless it or a service is asked for, and the program's arguments name none", async () => {
    const plain = { size: "s-1vcpu-1gb", image: "debian" };
    expect(await inputsOf(droplets, {}, { ssh })).toEqual(plain);
    expect(await inputsOf(droplets, { firewall: false }, { ssh, service })).toEqual(plain);
    // As in a rollback to inputs from before the firewall.
    const request = { environmentId: ENVIRONMENT_ID, context: machineContext(), inputs: plain };
    const { args } = (await openOn(droplets, { firewall: true })).releaseProgram(request);
    expect(Object.keys(args)).toEqual(["region", "probe", "name", "tags", "inputs"]);
  });

  test("a droplet is doubted if SSH may accept its mailed password, or if it has a volume", async () => {
    const userData = '{ "ignition": {} }';
    for (const sshKeys of [undefined, () => []]) {
      expect(await doubtsOf(droplets, { sshKeys })).toEqual([]);
      expect(await doubtsOf(droplets, { sshKeys, userData })).toEqual([
        expect.stringContaining("mails a root password"),
      ]);
    }
    expect(await doubtsOf(droplets, { sshKeys: [1], droplet: { volumeIds: ["a"] } })).toEqual([
      expect.stringMatching(/one droplet at a time.*volumeIds/),
    ]);
  });
});

describe("on EC2", () => {
  const own = { securityGroupIds: ["sg-1"] };

  test("the default group opens SSH too, and stays when the firewall is turned off", async () => {
    expect(await openingsOf(instances, {}, { ssh })).toEqual([[80, 22], undefined]);
    expect(await openingsOf(instances, { firewall: false }, { ssh, service })).toEqual([[80, 22], undefined]);
  });

  test("beside the user's groups, the release has its own only with a firewall", async () => {
    expect(await openingsOf(instances, own, { ssh })).toEqual([null, undefined]);
    expect(await openingsOf(instances, { ...own, firewall: false }, { ssh, service })).toEqual([null, undefined]);
    expect(await openingsOf(instances, own, { ssh, service })).toEqual([[80, 22], undefined]);
    expect(await openingsOf(instances, { ...own, firewall: true })).toEqual([[80], undefined]);
  });

  test("a firewall is refused where the instance's interface brings its own groups", async () => {
    const instance = { primaryNetworkInterface: { networkInterfaceId: "eni-1" } };
    const refusal = invalid(/instance\.primaryNetworkInterface brings its own security groups/);
    await expect(inputsOf(instances, { instance }, { ssh, service })).rejects.toMatchObject(refusal);
    expect(await openingsOf(instances, { instance, firewall: false }, { ssh, service })).toEqual([null, undefined]);
  });

  test("user data in base64 is refused only with ssh", async () => {
    const options = { instance: { userDataBase64: "IyE=" } };
    await expect(inputsOf(instances, options, { ssh })).rejects.toMatchObject(invalid(/userDataBase64 cannot be used/));
    expect(await inputsOf(instances, options)).toMatchObject(options);
  });

  test.each([
    [{ userData: "#!/bin/sh\naws ec2 attach-volume --volume-id vol-1" }, /one instance at a time/],
    [{ instance: { privateIp: "10.0.0.5" } }, /instance\.privateIp/],
    [{ instance: { associatePublicIpAddress: false } }, /no public IP/],
  ])("%j is doubted", async (options, doubt) => {
    expect(await doubtsOf(instances, options)).toEqual([expect.stringMatching(doubt)]);
  });

  test("an instance with no public IP is not doubted where checks use the private one", async () => {
    expect(await doubtsOf(instances, { probe: "private", instance: { associatePublicIpAddress: false } })).toEqual([]);
  });
});
