// Stock Django under gunicorn, with no key set for judging it.
import { startClients } from "../../scripts/load.js";
import { until } from "../support/until.js";
import { BREAK_DJANGO, DJANGO_PORT, djangoImage } from "./bed/stock.js";
import { useBed } from "./bed/use-bed.js";
import { buildAt, IMAGE, openShop } from "./shop.js";

describe("on digitalocean", () => {
  const bed = useBed("digitalocean");

  test("a release that passes /healthz and fails 30% of real requests is taken back, and a canary reports failures that start later", async () => {
    const service = { port: DJANGO_PORT, env: undefined, migrate: undefined, workers: undefined };
    const { project, change } = await openShop(bed, service, { environment: { checks: [{ path: "/healthz" }] } });
    await bed.registry.pushImage(`${IMAGE}:v1`, djangoImage({ build: "v1" }));
    await bed.registry.pushImage(`${IMAGE}:v2`, djangoImage({ build: "v2", isBroken: true }));
    const { url } = await project.expectOutcome("deployed", ["deploy", "v1"]);
    // The default, which the tests' own config shortens.
    change({}, { watch: "1m" });
    const { report, stop } = startClients(url, ["/", "/cart"], { limitMs: 600_000 });

    try {
      const { analysis, error } = await project.expectOutcome("rolled-back", ["deploy", "v2"]);

      expect([error.code, await buildAt(bed), bed.guests().length]).toEqual(["analysis-failed", "v1", 1]);
      expect(analysis).toMatchObject([{ weight: 100, verdict: "fail", blue: { errors: 0 } }]);
      expect(analysis[0].blue.requests).toBeGreaterThan(20);
      expect((await project.expectOutcome("healthy", ["canary"])).warnings).toEqual([]);

      const failed = report.failures.length;
      await bed.guests()[0].exec(BREAK_DJANGO);
      await until("visitors have failed", () => report.failures.length > failed + 30);

      expect((await project.expectOutcome("attention", ["canary"])).error.code).toBe("requests-failing");
    } finally {
      await stop();
    }
  });
});
