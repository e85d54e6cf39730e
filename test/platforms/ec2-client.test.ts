import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import {
  buildTagged,
  describeEc2,
  ENVIRONMENT_ID,
  machineContext,
  openOn,
  useCloud,
} from "../support/clouds/each-cloud.js";
import { tagSpecification, valueOf } from "../support/ec2/client.js";
import { startEc2 } from "../support/ec2/start.js";
import { get } from "../support/load.js";
import { freePort } from "../support/loopback.js";
import { PAGES } from "../support/pages.js";

const signal = new AbortController().signal;

describeEc2("the client", () => {
  const cloud = useCloud(startEc2);

  async function withAddress() {
    const platform = await openOn(cloud, { address: await cloud.byHand.allocate() });
    const address = (await platform.findAddress(signal))!;
    const request = { environmentId: ENVIRONMENT_ID, address, addressStack: "address" };
    return { platform, address, move: (id: string) => platform.move({ ...request, to: { id, host: null } }, signal) };
  }

  async function newInterface() {
    const SubnetId = valueOf(await cloud.api("DescribeSubnets"), "subnetId");
    return valueOf(await cloud.api("CreateNetworkInterface", { SubnetId }), "networkInterfaceId");
  }

  test("an instance that loses the Elastic IP has no address for a while, and then a different one", async () => {
    const { platform, address, move } = await withAddress();
    const [blue, green] = [await cloud.byHand.build("blue"), await cloud.byHand.build("green")];
    const hostOfBlue = async () => ((await platform.locate(blue, address, signal)) as { host: string | null }).host;
    const first = await hostOfBlue();
    cloud.settings.grantsPublicIps = false;
    await move(blue);
    await move(green);
    expect(await platform.locate(blue, address, signal)).toEqual({ state: "running", host: null });

    await cloud.grantPublicIps();

    expect(await hostOfBlue()).not.toBe(first);
    expect((await get(`http://${await hostOfBlue()}:${cloud.port}/`)).version).toBe("blue");
  });

  test("an instance with several interfaces gets the address on its first", async () => {
    const { platform, address, move } = await withAddress();
    const InstanceId = await cloud.byHand.build("v1");
    await cloud.api("AttachNetworkInterface", { InstanceId, NetworkInterfaceId: await newInterface(), DeviceIndex: 1 });
    expect(await move(InstanceId)).toEqual({ outcome: "done" });
    expect(await platform.holder(address, signal)).toBe(InstanceId);
  });

  test.each(["hang", "server-error", "forbidden", PAGES.welcome] as const)(
    "a move is sent although the look at the instance fails (%#)",
    async (fault) => {
      const { platform, address, move } = await withAddress();
      const id = await cloud.byHand.build("v1");
      cloud.inject("locate", fault, Infinity);
      const startedAt = performance.now();
      expect(await move(id)).toEqual({ outcome: "done" });
      // Well short of the time limit of an ordinary call.
      expect(performance.now() - startedAt).toBeLessThan(15_000);
      expect(await platform.holder(address, signal)).toBe(id);
    },
  );

  test("an instance with several interfaces gets the address at the second try, where looks are slow", async () => {
    const { move } = await withAddress();
    const InstanceId = await cloud.byHand.build("v1");
    await cloud.api("AttachNetworkInterface", { InstanceId, NetworkInterfaceId: await newInterface(), DeviceIndex: 1 });
    cloud.delay("locate", 2500);
    expect(await move(InstanceId)).toMatchObject({ outcome: "refused", retryAfterMs: 1000 });
    expect(await move(InstanceId)).toEqual({ outcome: "done" });
  });

  test("an address on a bare network interface is not taken for an unassigned one", async () => {
    const { platform, address } = await withAddress();
    const NetworkInterfaceId = await newInterface();
    await cloud.api("AssociateAddress", { AllocationId: address.id, NetworkInterfaceId });
    expect(await platform.holder(address, signal)).toBe(NetworkInterfaceId);
  });

  test("a new instance that reads do not show yet is waited for, and is worth another move", async () => {
    const { platform, move } = await withAddress();
    const id = await cloud.byHand.build("v1");
    cloud.inject("locate", "not-found", 2);
    expect(await move(id)).toMatchObject({ outcome: "refused", retryAfterMs: 1000 });
    expect(await platform.locate(id, null, signal)).toMatchObject({ state: "running" });
  });

  test("instances are found on every page", async () => {
    const platform = await openOn(cloud);
    const built = [];
    for (const release of ["r1-a", "r2-b", "r3-c"]) built.push(await buildTagged(cloud, platform, release));
    cloud.settings.pageSize = 2;
    expect(await platform.findMachines(signal)).toEqual(built);
    expect(cloud.calls("list")).toHaveLength(2);
    const ids = built.map(({ id }) => id);
    const statuses = await Promise.all(platform.compute.locate(ids, { host: "203.0.113.7" }, signal));
    expect(statuses).toMatchObject(Array(3).fill({ state: "running" }));
    expect(cloud.calls("locate")).toHaveLength(2);
  });

  test("unknown ids, more than one request takes, neither fail nor delay the answer about an instance", async () => {
    const { platform, address } = await withAddress();
    const unknown = Array.from({ length: 200 }, (_, index) => `i-${String(index).padStart(17, "0")}`);
    const stop = new AbortController();
    const statuses = platform.compute.locate([...unknown, await cloud.byHand.build("v1")], address, stop.signal);
    expect(await statuses.at(-1)).toMatchObject({ state: "running" });
    expect(cloud.calls("locate")).toHaveLength(2);
    stop.abort(new Error("stopped"));
    await expect(statuses[0]).rejects.toThrow("stopped");
  });

  test("only an unassigned Elastic IP with this environment's id is ours to release", async () => {
    const platform = await openOn(cloud);
    const allocate = async (environmentId: string) => {
      const { tags } = platform.addressProgram({ environmentId, target: null }).args;
      const TagSpecification = tagSpecification("elastic-ip", tags as object);
      return valueOf(await cloud.api("AllocateAddress", { Domain: "vpc", TagSpecification }), "publicIp");
    };
    const [idle, used] = [await allocate(ENVIRONMENT_ID), await allocate(ENVIRONMENT_ID)];
    const kept = [used, await allocate("ffffffff"), await cloud.byHand.allocate()];
    await cloud.byHand.move(used, await cloud.byHand.build("v1"));
    const release = (host: string) => platform.removeAddress({ host }, ENVIRONMENT_ID, signal);

    expect(await platform.idleAddresses(ENVIRONMENT_ID, signal)).toMatchObject([{ host: idle, ours: true }]);
    for (const host of kept) await expect(release(host)).rejects.toMatchObject({ code: "not-ours" });
    await release(idle);
    await release(idle);
    expect(cloud.addresses().map(({ host }) => host)).toEqual(kept);
  });

  test("a release's security group goes with its last instance, or alone, and no other group does", async () => {
    const platform = await openOn(cloud);
    const createGroup = async (release: string, name?: string) => {
      const request = { environmentId: ENVIRONMENT_ID, context: machineContext(release), inputs: {} };
      const { groupName, tags } = platform.releaseProgram(request).args;
      const TagSpecification = tagSpecification("security-group", tags as object);
      await cloud.api("CreateSecurityGroup", { GroupName: name ?? groupName, GroupDescription: "-", TagSpecification });
    };
    for (const release of ["r1-a", "r2-b"]) await createGroup(release);
    await createGroup("r1-a", "a-copy");
    const twins = [await buildTagged(cloud, platform, "r1-a"), await buildTagged(cloud, platform, "r1-a")];

    await platform.removeMachine(twins[0]!, signal);
    expect(await cloud.otherResources()).toHaveLength(3);
    await platform.removeMachine(twins[1]!, signal);
    expect(await cloud.otherResources()).toEqual(["cutover-shop-production-r2-b", "a-copy"]);
    await platform.removeRemains({ environmentId: ENVIRONMENT_ID, release: "r2-b" }, signal);
    expect(await cloud.otherResources()).toEqual(["a-copy"]);
  });

  describe("credentials", () => {
    const folder = mkdtempSync(join(tmpdir(), "cutover-test-"));
    const profile = (name: string) =>
      `[${name}]\naws_access_key_id=AKIA${name}\naws_secret_access_key=key-of-${name}\n`;
    writeFileSync(join(folder, "credentials"), profile("AMBIENT") + profile("NAMED"));
    afterAll(() => rmSync(folder, { recursive: true }));
    beforeEach(() => {
      Object.assign(process.env, { AWS_SHARED_CREDENTIALS_FILE: join(folder, "credentials"), AWS_PROFILE: "AMBIENT" });
    });

    async function keysUsed(options = {}) {
      cloud.resetFaults();
      await (await openOn(cloud, options)).preflight(null, signal);
      return cloud.calls().map(({ name, credential }) => `${name} ${credential}`);
    }

    test("come in the provider's order: the configured profile, the environment's keys, AWS_PROFILE", async () => {
      expect(await keysUsed({ profile: "NAMED" })).toEqual(["DescribeAddresses AKIANAMED"]);
      expect(await keysUsed()).toEqual(["DescribeAddresses AKIASTANDIN"]);
      delete process.env.AWS_ACCESS_KEY_ID;
      expect(await keysUsed()).toEqual(["DescribeAddresses AKIAAMBIENT"]);
    });

    test("never fall back from a configured profile that is missing", async () => {
      await expect(keysUsed({ profile: "MISSING" })).rejects.toMatchObject({ code: "no-credentials" });
    });

    describe("that could not be fetched", () => {
      async function moveWithRole() {
        const platform = await openOn(cloud, { assumeRole: "arn:aws:iam::123456789012:role/deploy" });
        const request = { environmentId: ENVIRONMENT_ID, address: { host: "", id: "" }, addressStack: "address" };
        return platform.move({ ...request, to: { id: "eni-1", host: null } }, signal);
      }

      test.each(["lost-reply", PAGES.forbidden, PAGES.welcome, PAGES.json] as const)(
        "are worth another try (%#)",
        async (fault) => {
          cloud.inject("other", fault, Infinity);
          expect(await moveWithRole()).toMatchObject({ outcome: "refused", retryAfterMs: 1000 });
        },
      );

      test("from a container's service are worth another try", async () => {
        for (const name of ["AWS_ACCESS_KEY_ID", "AWS_PROFILE"]) delete process.env[name];
        process.env.AWS_CONTAINER_CREDENTIALS_FULL_URI = `http://127.0.0.1:${await freePort()}`;
        expect(await moveWithRole()).toMatchObject({ outcome: "refused", retryAfterMs: 1000 });
      });

      test("are not, where STS itself has refused", async () => {
        const body = "<ErrorResponse><Error><Code>AccessDenied</Code><Message>No.</Message></Error></ErrorResponse>";
        cloud.inject("other", { status: 403, body }, Infinity);
        expect(await moveWithRole()).toMatchObject({ outcome: "refused", retryAfterMs: null });
      });
    });

    test("are exchanged for a role's", async () => {
      const calls = await keysUsed({ assumeRole: "arn:aws:iam::123456789012:role/deploy" });
      expect(calls).toEqual(["AssumeRole AKIASTANDIN", expect.stringMatching(/^DescribeAddresses ASIA/)]);
    });
  });
});
