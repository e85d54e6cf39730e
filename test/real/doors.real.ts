// The doors that are closed by default, on guests behind firewalls that filter.
import { get } from "../support/load.js";
import { code } from "../support/project.js";
import { until } from "../support/until.js";
import { startVisitors } from "../support/visitors.js";
import { useBed } from "./bed/use-bed.js";
import { expectNoPasswords, hidesMetadata, isOpen, LAX_IMAGE, loginsOffered } from "./doors.js";
import { IN_STEPS, openShop, SMALL_CROWD } from "./shop.js";

const CHECKS = [
  { path: "/healthz" },
  code("async ({ url }) => (await fetch(`${url}/healthz`)).ok"),
  { command: ["node", "-e", "fetch(process.env.CUTOVER_URL + '/healthz').then(({ ok }) => process.exit(ok ? 0 : 1))"] },
];

describe("on ec2", () => {
  const bed = useBed("ec2");

  test("a stranger and a password are refused, while the balancer, the checks, a rollout in steps and the way back lose no request", async () => {
    // An ALB's traffic follows its API late.
    Object.assign(bed.cloud.settings, { lagMs: 1000 });
    bed.nextDisk.files = LAX_IMAGE;
    const { project, deploy } = await openShop(
      bed,
      { migrate: undefined, workers: undefined },
      {
        options: { balancer: { deregistrationDelay: "2s" } },
        environment: { ...IN_STEPS, ssh: { user: "root" }, checks: CHECKS, keepBlue: "1h" },
      },
    );
    const first = deploy("v1");
    const offered = until("sshd answers", () => bed.guests()[0] && loginsOffered(bed.guests()[0].hosts.public), 60_000);
    const [{ url }, atFirstBoot] = await Promise.all([first, offered]);
    const blue = bed.guest("r1");

    expect(atFirstBoot).toBe("publickey");
    await expectNoPasswords(blue);
    expect([await hidesMetadata(blue), blue.created["MetadataOptions.HttpPutResponseHopLimit"]]).toEqual([true, "1"]);
    const ways = [
      isOpen(blue.hosts.public, 80, bed.stranger),
      isOpen(blue.hosts.public, 80),
      isOpen(blue.hosts.private, 80),
    ];
    expect([await Promise.all(ways), (await get(url)).status]).toEqual([[false, false, false], 200]);

    const stop = await startVisitors({ url, crowd: SMALL_CROWD });
    const { analysis } = await deploy("v2");
    expect(analysis).toMatchObject([{ weight: 50, verdict: "pass", green: { errors: 0 }, blue: { errors: 0 } }]);
    expect((await project.run(["status"])).stderr).not.toContain("door");

    // It still takes connections, and never answers them.
    await blue.exec("kill -STOP $(systemctl show -P MainPID ssh)");
    const { live, leftovers } = await project.expectOutcome("restored", ["rollback"]);
    expect([live.machines[0].id, (await get(url)).status]).toEqual([blue.id, 200]);
    const { failures, orders } = await stop();
    expect([failures, orders.length > 0, await bed.database.miscounted(orders)]).toEqual([[], true, []]);
    expect([bed.guests().length, leftovers]).toEqual([1, []]);
  });
});
