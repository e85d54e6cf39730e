// A `service` on several guests behind a balancer, and the proxy's counts.
import { startClients } from "../../scripts/load.js";
import { useBed } from "./bed/use-bed.js";
import { isOpen } from "./doors.js";
import { openShop, workersAreOn } from "./shop.js";

describe("on digitalocean", () => {
  const bed = useBed("digitalocean");

  test("a fleet migrates once, is judged by its proxies' counts, and has its workers on the release that serves", async () => {
    const environment = { steps: [{ weight: 50, for: "4s" }], minRequests: 10, maxErrorRate: "5%", watch: "0s" };
    const { deploy } = await openShop(bed, {}, { options: { count: 2, balancer: true }, environment });
    const first = await deploy("v1");
    const load = startClients(first.url, ["/", "/", "/"], { keepAlive: true, limitMs: 600_000 });

    const second = await deploy("v2").finally(load.stop);

    expect([load.report.failures, bed.guests().length]).toEqual([[], 2]);
    expect(await isOpen(bed.guests()[0].hosts.public, 80, bed.stranger)).toBe(false);
    expect(second.analysis).toMatchObject([{ weight: 50, verdict: "pass", green: { errors: 0 }, blue: { errors: 0 } }]);
    expect(await bed.database.runs("migration")).toHaveLength(2);
    await workersAreOn(bed, second.live, second.live);
  });
});
