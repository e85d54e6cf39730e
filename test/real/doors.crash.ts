// The rarer cases of doors.real.ts: reboots, other images, boot scripts, and machines that an earlier cutover built.
import { theirAlb } from "../support/clouds/their-balancers.js";
import { iamClient, valueOf } from "../support/ec2/client.js";
import type { startEc2 } from "../support/ec2/start.js";
import { get } from "../support/load.js";
import { code } from "../support/project.js";
import { useBed } from "./bed/use-bed.js";
import { expectNoPasswords, hidesMetadata, isOpen, LAX_IMAGE, loginsOffered } from "./doors.js";
import { buildEarlier } from "./earlier.js";
import { IMAGE, openShop } from "./shop.js";

const ONLY_THE_APP = { migrate: undefined, workers: undefined };
const BOOT_SCRIPT = code(
  "({ version }) => `#!/bin/sh\\nchfn -f Root root || exit\\nmkdir /srv/www; echo ${version} >/srv/www/healthz; systemd-run python3 -m http.server -d /srv/www 80\\n`",
);
const READS_VERSION = [{ path: "/healthz", version: "body" }];

describe("on digitalocean", () => {
  const bed = useBed("digitalocean");

  test("a bare image with large user data stays closed through a restart of Docker and a reboot", async () => {
    Object.assign(bed.nextDisk, { root: "bare", files: LAX_IMAGE });
    const userData = `#cloud-config\nssh_pwauth: true\n${"# filler\n".repeat(2000)}`;
    const { deploy } = await openShop(bed, ONLY_THE_APP, { options: { userData } });
    const { warnings } = await deploy("v1");
    const guest = bed.live();

    expect([guest.userData.includes("x-gzip"), warnings.join()]).toEqual([
      true,
      expect.not.stringContaining("password"),
    ]);
    await expectNoPasswords(guest);
    expect(await hidesMetadata(guest)).toBe(true);
    await guest.exec("nft flush ruleset; systemctl restart docker");
    expect(await hidesMetadata(guest)).toBe(true);
    await guest.reboot();
    await expectNoPasswords(guest);
    expect(await hidesMetadata(guest)).toBe(true);
  });

  test("a droplet with neither SSH nor a key keeps its password for the console alone", async () => {
    bed.nextDisk.files = LAX_IMAGE;
    const project = await bed.project({ options: { userData: BOOT_SCRIPT }, environment: { checks: READS_VERSION } });
    await project.expectOutcome("deployed", ["deploy", "v1"]);

    expect(await loginsOffered(bed.live().hosts.public)).toBe("publickey");
    expect(await bed.live().exec("getent shadow root")).toMatch(/^root:\$/);
  });

  test("an upgrade leaves an open fleet as it is, and says so; a rollback closes what it safely can, and a deploy the rest", async () => {
    bed.nextDisk.files = { ...LAX_IMAGE, "/etc/ssh/sshd_config.d/00-image.conf": "PasswordAuthentication yes\n" };
    const userData = code(
      `({ version }) => \`#!/bin/sh\\ndocker run -d -p 80:8080 -e REDIS_URL=${bed.database.url} ${IMAGE}:\${version}\``,
    );
    const environment = { ssh: true, versionProof: false };
    const project = await bed.project({ options: { userData, balancer: true }, environment });
    const earlier = buildEarlier();
    for (const version of ["v1", "v2"]) {
      await bed.registry.push(`${IMAGE}:${version}`);
      const { result } = await project.spawn([process.execPath, earlier, "deploy", version, "--json"]).finished;
      expect(result.outcome).toBe("deployed");
    }
    const open = bed.guest("r2").hosts.public;
    expect([await isOpen(open, 80, bed.stranger), await loginsOffered(open)]).toEqual([
      true,
      expect.stringContaining("password"),
    ]);

    await project.expectOutcome("unchanged", ["deploy", "v2"]);
    expect((await project.expectOutcome("ok", ["status"])).warnings).toEqual([
      expect.stringMatching(/password.*own port.*metadata.*`cutover deploy v2 --replace`/),
    ]);
    const { url } = await project.expectOutcome("restored", ["rollback", "v1"]);

    // The token has never been seen to allow a firewall, so the rollback has not risked one.
    const [rebuilt] = bed.guests();
    await expectNoPasswords(rebuilt);
    expect([await hidesMetadata(rebuilt), (await get(url)).status]).toEqual([true, 200]);
    expect((await project.expectOutcome("ok", ["status"])).warnings).toEqual([
      expect.stringMatching(/a door open: its own port.*`cutover deploy v1 --replace`/),
    ]);

    await project.expectOutcome("deployed", ["deploy", "v1", "--replace"]);
    const [closed] = bed.guests();
    expect([await isOpen(closed.hosts.public, 80, bed.stranger), (await get(url)).status]).toEqual([false, 200]);
    expect((await project.expectOutcome("ok", ["status"])).warnings).toEqual([]);
  });
});

describe("on ec2", () => {
  const bed = useBed("ec2");
  const ec2 = () => bed.cloud as Awaited<ReturnType<typeof startEc2>>;

  test("a listener that exists needs `checksFrom`, which lets the runner in and no stranger", async () => {
    const { ruleArn } = await theirAlb(ec2());
    const parts = (firewall?: object) => ({
      options: { userData: BOOT_SCRIPT, balancer: { ruleArn, deregistrationDelay: "1s" }, firewall },
      environment: { checks: READS_VERSION, endpoint: { host: "shop.example.com" } },
    });
    const project = await bed.project(parts());
    for (const command of ["plan", "deploy"])
      expect((await project.expectOutcome("invalid", [command, "v1"])).error.message).toContain("checksFrom");

    project.configure({ config: bed.config(parts({ checksFrom: [bed.runnerNetwork] })) });
    await project.expectOutcome("deployed", ["deploy", "v1"]);

    const host = bed.guest("r1").hosts.public;
    expect([await isOpen(host, 80), await isOpen(host, 80, bed.stranger)]).toEqual([true, false]);
  });

  test("a service opens no port that the user's own group restricts, and its containers keep their role", async () => {
    const GroupId = valueOf(
      await ec2().api("CreateSecurityGroup", { GroupName: "office", GroupDescription: "-" }),
      "groupId",
    );
    const IpPermissions = [{ IpProtocol: "tcp", FromPort: 80, ToPort: 80, IpRanges: [{ CidrIp: bed.runnerNetwork }] }];
    await ec2().api("AuthorizeSecurityGroupIngress", { GroupId, IpPermissions });
    await iamClient(bed.cloud.env.AWS_ENDPOINT_URL, "hand")("CreateInstanceProfile", { InstanceProfileName: "shop" });
    const { deploy } = await openShop(bed, ONLY_THE_APP, {
      options: { securityGroupIds: [GroupId], instanceProfile: "shop" },
    });

    await deploy("v1");

    expect([(await bed.request("/")).status, await isOpen(bed.address(), 80, bed.stranger)]).toEqual([200, false]);
    expect([await hidesMetadata(bed.live()), bed.live().created["MetadataOptions.HttpPutResponseHopLimit"]]).toEqual([
      false,
      "2",
    ]);
  });
});
