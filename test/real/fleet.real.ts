// A `service` on several guests behind a balancer, and the proxy's counts. doors.real.ts has a rollout behind an ALB.
import { startVisitors } from "../support/visitors.js";
import { useBed } from "./bed/use-bed.js";
import { isOpen } from "./doors.js";
import { IN_STEPS, openShop, SMALL_CROWD, workersAreOn } from "./shop.js";

describe("on digitalocean", () => {
  const bed = useBed("digitalocean");

  test("a fleet migrates once, is judged by its proxies' counts, and has its workers on the release that serves", async () => {
    const { deploy } = await openShop(bed, {}, { options: { count: 2, balancer: true }, environment: IN_STEPS });
    const first = await deploy("v1");
    const stop = await startVisitors({ url: first.url, crowd: SMALL_CROWD });

    const second = await deploy("v2");
    const { failures, orders } = await stop();

    expect([failures, orders.length > 0, await bed.database.miscounted(orders)]).toEqual([[], true, []]);
    expect([bed.guests().length, second.leftovers]).toEqual([2, []]);
    expect(await isOpen(bed.guests()[0].hosts.public, 80, bed.stranger)).toBe(false);
    expect(second.analysis).toMatchObject([{ weight: 50, verdict: "pass", green: { errors: 0 }, blue: { errors: 0 } }]);
    expect(await bed.database.runs("migration")).toHaveLength(2);
    await workersAreOn(bed, second.live, second.live);
  });
});
