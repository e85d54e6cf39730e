import { buildTagged, describeEachCloud, ENVIRONMENT_ID, openOn, useCloud } from "../support/clouds/each-cloud.js";
import { serve } from "../support/loopback.js";
import { PAGES } from "../support/pages.js";

const signal = new AbortController().signal;
const address = { host: "203.0.113.7", id: "eipalloc-1" };

describeEachCloud("a reply that is not the cloud's own", (start) => {
  const cloud = useCloud(start);

  test("is a passing fault, and never a missing machine, an unassigned address, a denial or a move", async () => {
    const expectations = [];
    // A client keeps the endpoint of its first call, so each starts before the next is opened, and all retry together.
    for (const { status, headers, body } of Object.values(PAGES)) {
      const { url } = await serve((_request, response) => response.writeHead(status, headers).end(body));
      Object.assign(process.env, { AWS_ENDPOINT_URL: url, DIGITALOCEAN_API_URL: url });
      const platform = await openOn(cloud);
      const message = expect.stringContaining(`(status ${status}) did not come from`);
      const request = { environmentId: ENVIRONMENT_ID, address, addressStack: "address", to: { id: "1", host: null } };
      expect(await platform.move(request, signal)).toEqual(
        status >= 300 && status < 500
          ? { outcome: "refused", reason: message, retryAfterMs: 1000 }
          : { outcome: "unknown", reason: message },
      );
      const uses = Promise.allSettled([
        platform.holder(address, signal),
        platform.locate("1", address, signal),
        platform.findMachines(signal),
        platform.removeMachine({ id: "1", environmentId: ENVIRONMENT_ID, release: "r1-aaaaaa" }, signal),
      ]);
      expectations.push({ uses, reason: { code: "cloud-error", transient: true, message } });
    }
    for (const { uses, reason } of expectations) expect(await uses).toMatchObject(Array(4).fill({ reason }));
  });

  test("to a delete is not taken for its acceptance", async () => {
    const platform = await openOn(cloud);
    const machine = await buildTagged(cloud, platform);
    cloud.inject("delete", PAGES.blank);
    await platform.removeMachine(machine, AbortSignal.timeout(30_000));
    expect(cloud.machines()).toEqual([]);
  });
});
