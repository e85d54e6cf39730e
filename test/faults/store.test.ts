import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { describeDigitalOcean } from "../support/clouds/each-cloud.js";
import { startFaultProxy, type FaultProxy } from "../support/fault-proxy.js";
import { useMinio } from "../support/minio.js";
import { PAGES } from "../support/pages.js";
import { describeWith } from "../support/tools.js";
import { expectExit, useSite } from "./site.js";

const SLOW_DOWN = { status: 503, body: "<Error><Code>SlowDown</Code><Message>Slow down.</Message></Error>" };

describeDigitalOcean("going back", () =>
  describeWith("minio", "while the store fails", () => {
    const minio = useMinio();
    let store: FaultProxy;
    beforeAll(async () => void (store = await startFaultProxy(minio.endpoint)));
    afterEach(() => store.heal());
    afterAll(() => store.stop());
    const test = useSite(() => ({
      config: {
        top: { state: { url: `s3://${minio.bucket}/${randomUUID()}`, endpoint: store.url } },
        environment: { lease: "60s", switchDeadline: "60s" },
      },
      env: { PULUMI_CONFIG_PASSPHRASE: "the passphrase of the store" },
    }));

    for (const [declare, what, answer, leastMs] of [
      [test, "503", SLOW_DOWN, 12_000],
      [test.matrix, "a proxy's 403 page", PAGES.forbidden, 3000],
    ] as const) {
      declare(
        `with ${what} for every call, the address goes back at once, and the run ends when the store returns`,
        async (site) => {
          const { blue, green, run, backInTime } = await site.failInWatch(() => store.inject(/./, answer));

          await Promise.all([backInTime(), sleep(leastMs)]);

          await site.expectServing(blue);
          // Destroying green must be journalled first.
          expect(site.ids()).toEqual([blue.id, green.id]);
          store.heal();
          await expectExit(run, 4);
          await site.expectSettledOn(blue);
          expect(site.ids()).toEqual([blue.id]);
        },
      );
    }
  }),
);
