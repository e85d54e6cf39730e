import { createServer } from "node:http";
import {
  buildTagged,
  describeDigitalOcean,
  ENVIRONMENT_ID,
  machineContext,
  openOn,
  useCloud,
} from "../support/clouds/each-cloud.js";
import { listen } from "../support/clouds/sockets.js";
import { hasSpec, specBreaches } from "../support/digitalocean/spec.js";
import { startDigitalOcean } from "../support/digitalocean/start.js";
import { PAGES } from "../support/pages.js";
import { until } from "../support/until.js";

const signal = new AbortController().signal;

describeDigitalOcean("the client", () => {
  const cloud = useCloud(startDigitalOcean);

  async function prepareMove() {
    const [address, id] = [{ host: await cloud.byHand.allocate() }, await cloud.byHand.build("v1")];
    const platform = await openOn(cloud);
    const request = { environmentId: ENVIRONMENT_ID, address, addressStack: "address", to: { id, host: null } };
    return { platform, address, id, move: () => platform.move(request, signal) };
  }

  test("a move is done only once its action has completed", async () => {
    const { move } = await prepareMove();
    const slow = cloud.inject("move", "in-progress");
    const moving = move();
    await until("the action was polled twice", () => cloud.calls("action").length >= 2);
    await slow.release();
    expect(await moving).toEqual({ outcome: "done" });
  });

  test("an action that does not finish leaves the outcome unknown", async () => {
    const { move } = await prepareMove();
    cloud.inject("move", "in-progress");
    expect(await move()).toMatchObject({ outcome: "unknown" });
    expect(cloud.calls("move")).toHaveLength(1);
  });

  test("an action that ends in an error is a refusal that is worth another try", async () => {
    const { move } = await prepareMove();
    cloud.inject("move", "errored");
    expect(await move()).toMatchObject({ outcome: "refused", retryAfterMs: 1000 });
  });

  test("where the action is never found, the holder shows that the move is done", async () => {
    const { move } = await prepareMove();
    cloud.inject("action", "not-found", Infinity);
    expect(await move()).toEqual({ outcome: "done" });
  });

  test.each(["hang", "server-error", "forbidden", PAGES.forbidden] as const)(
    "where only the polling of the action fails, the holder shows that the move is done (%#)",
    async (fault) => {
      const { move } = await prepareMove();
      const slow = cloud.inject("move", "in-progress");
      cloud.inject("action", fault, Infinity);
      const moving = move();
      await until("the holder was read", () => cloud.calls("holder").length > 0, 12_000);
      await slow.release();
      expect(await moving).toEqual({ outcome: "done" });
    },
  );

  test("denied looks at the action and the holder do not turn an accepted move into a refused one", async () => {
    const { move } = await prepareMove();
    cloud.inject("action", "forbidden", Infinity);
    cloud.inject("holder", "forbidden", Infinity);
    expect(await move()).toMatchObject({ outcome: "unknown" });
  });

  test("a rate limit's end is read from retry-after, or from ratelimit-reset on the server's own clock", async () => {
    const { move } = await prepareMove();
    cloud.inject("move", "throttled", 2);
    cloud.settings.rateLimit = { "retry-after": "7", "ratelimit-reset": "1" };
    expect(await move()).toMatchObject({ retryAfterMs: 7000 });
    cloud.settings.rateLimit = { date: new Date(1_000_000_000_000).toUTCString(), "ratelimit-reset": "1000000042" };
    expect(await move()).toMatchObject({ retryAfterMs: 42_000 });
  });

  test("a read does not wait out an hourly rate limit, and says when to come back", async () => {
    const { platform, address } = await prepareMove();
    cloud.inject("holder", "throttled");
    cloud.settings.rateLimit = { "retry-after": "1800" };
    await expect(platform.holder(address, signal)).rejects.toMatchObject({ hint: expect.stringContaining("30m") });
  });

  test("a token that may not see droplets does not make the address look unassigned", async () => {
    const { platform, address, id } = await prepareMove();
    await cloud.byHand.move(address.host, id);
    cloud.settings.missingScopes = ["droplet:read"];
    await expect(platform.holder(address, signal)).rejects.toThrow("droplet:read");
  });

  test("droplets are found on every page, and in the separate list of GPU droplets", async () => {
    const platform = await openOn(cloud);
    const { tags } = cloud.machine((await buildTagged(cloud, platform)).id).created;
    for (let count = 0; count < 200; count++) await cloud.byHand.build("v1", { tags });
    await cloud.api("POST", "/v2/droplets", { ...cloud.options, name: "gpu", size: "gpu-h100x1-80gb", tags });
    await cloud.api("POST", "/v2/droplets", { ...cloud.options, name: "theirs", size: "gpu-h100x1-80gb" });
    expect(await platform.findMachines(signal)).toHaveLength(202);
  });

  test("a droplet that a listing lacks is asked for by its id, and is gone only if that says so", async () => {
    const platform = await openOn(cloud);
    const [one, two] = [await buildTagged(cloud, platform), await buildTagged(cloud, platform)];
    const ids = [one.id, two.id, await cloud.byHand.build("not ours"), "999999999"];
    const states = async () =>
      (await Promise.all(platform.compute.locate(ids, null, signal))).map(({ state }) => state);
    const requests = () => [cloud.calls("list").length, cloud.calls("locate").length];

    expect(await states()).toEqual(["running", "running", "running", "gone"]);
    expect(requests()).toEqual([1, 2]);
    cloud.inject("list", "stale", Infinity);
    expect(await states()).toEqual(["running", "running", "running", "gone"]);
  });

  test("tags are read without regard to case, and a droplet that names two releases is nobody's", async () => {
    const platform = await openOn(cloud);
    const first = await buildTagged(cloud, platform);
    const tags = cloud.machine(first.id).created.tags as string[];
    const shouted = await cloud.byHand.build("v1", { tags: tags.map((tag) => tag.toUpperCase()) });
    await cloud.byHand.build("v1", { tags: [...tags, "cutover-release:r2-bbbbbb"] });
    expect(await platform.findMachines(signal)).toEqual([first, { ...first, id: shouted }]);
  });

  test("a removal is over only when the droplet is seen to be gone", async () => {
    const platform = await openOn(cloud);
    const machine = await buildTagged(cloud, platform);
    cloud.inject("delete", "ignored");
    const removal = platform.removeMachine(machine, signal).then(() => cloud.machines());
    await until("the droplet was looked for again", () => cloud.calls("locate").length >= 3);
    await cloud.byHand.delete(machine.id);
    expect(await removal).toEqual([]);
  });

  describe("a release's firewall", () => {
    const release = { environmentId: ENVIRONMENT_ID, release: "r1-a" };

    async function createFirewall(id: string, environmentId = ENVIRONMENT_ID, names = {}) {
      const request = { environmentId, context: machineContext(id), inputs: { openPorts: [80] } };
      const { name } = (await openOn(cloud, {}, names)).releaseProgram(request).args.firewall as { name: string };
      await cloud.api("POST", "/v2/firewalls", { name, inbound_rules: [] });
      return name;
    }

    test.each([true, undefined])(
      "is removed from any page, and no other is, with `firewall` now %s",
      async (firewall) => {
        const others = [
          await createFirewall("r1-a", "ffffffff"),
          await createFirewall("r1-a", ENVIRONMENT_ID, { app: "_b" }),
        ];
        for (let count = 2; count < 202; count++) others.push(await createFirewall(`r${count}-a`));
        for (let count = 0; count < 2; count++) await createFirewall("r1-a");

        await (await openOn(cloud, { firewall })).removeRemains(release, signal);

        expect(await cloud.otherResources()).toEqual(others);
      },
    );

    test("needs its scope, from the preflight on, only where the config has one", async () => {
      cloud.settings.missingScopes = ["firewall:read"];
      const [plain, walled] = [await openOn(cloud), await openOn(cloud, { firewall: true })];
      await plain.compute.preflight(signal);
      await plain.removeRemains(release, signal);
      await expect(walled.compute.preflight(signal)).rejects.toThrow("firewall:read");
      await expect(walled.removeRemains(release, signal)).rejects.toThrow("firewall:read");
    });
  });

  test("only a 422 from the delete of the IP counts as its being busy", async () => {
    const { wasBusy } = await openOn(cloud);
    const failure = "Error deleting reserved IP: DELETE https://api.digitalocean.com/v2/reserved_ips/203.0.113.7:";
    expect(wasBusy(`${failure} 422 (request "a1") The floating IP already has a pending event.`)).toBe(true);
    expect(wasBusy(`${failure} 403 (request "422") You are not authorized.`)).toBe(false);
  });

  test("preflight refuses a reserved IP in another datacenter", async () => {
    const platform = await openOn(cloud, { region: "ams3", address: await cloud.byHand.allocate() });
    await expect(platform.preflight(null, signal)).rejects.toMatchObject({
      code: "address-region",
      outcome: "invalid",
    });
  });

  test("an unassigned reserved IP in the region is reported, but never called ours", async () => {
    const { platform, address } = await prepareMove();
    await cloud.api("POST", "/v2/reserved_ips", { region: "ams3" });
    await cloud.byHand.move(await cloud.byHand.allocate(), await cloud.byHand.build("v1"));
    expect(await platform.idleAddresses(ENVIRONMENT_ID, signal)).toEqual([{ ...address, ours: false }]);
  });

  test("DIGITALOCEAN_TOKEN comes before DIGITALOCEAN_ACCESS_TOKEN, as it does for the provider", async () => {
    const preflight = async () => (await openOn(cloud)).preflight(null, signal);
    process.env.DIGITALOCEAN_ACCESS_TOKEN = process.env.DIGITALOCEAN_TOKEN;
    process.env.DIGITALOCEAN_TOKEN = "dop_v1_revoked";
    await expect(preflight()).rejects.toMatchObject({ code: "cloud-denied" });
    process.env.DIGITALOCEAN_TOKEN = "";
    await expect(preflight()).resolves.toEqual([]);
  });

  test("a 404 from something other than the API does not mean that a droplet is gone", async () => {
    const server = await listen(
      createServer((_, reply) => reply.writeHead(404).end("<h1>Not Found</h1>")),
      "127.0.0.1",
    );
    process.env.DIGITALOCEAN_API_URL = `http://127.0.0.1:${server.port}`;
    const located = (await openOn(cloud)).locate("1", null, signal).finally(server.close);
    await expect(located).rejects.toMatchObject({ code: "cloud-error" });
  });
});

(hasSpec ? test : test.skip)("the API's description (DIGITALOCEAN_SPEC) catches what departs from it", () => {
  const exchange = { method: "GET", url: new URL("http://api/v2/droplets/1"), body: undefined, status: 200 };
  expect(specBreaches({ ...exchange, reply: { droplet: { id: "1" } } })).toHaveLength(1);
  const tooMany = new URL("http://api/v2/droplets?per_page=500&colour=blue");
  expect(specBreaches({ ...exchange, url: tooMany, reply: { droplets: [], meta: { total: 0 } } })).toHaveLength(2);
});
