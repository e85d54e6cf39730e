import { describeDigitalOcean } from "../support/clouds/each-cloud.js";
import { PAGES } from "../support/pages.js";
import { until } from "../support/until.js";
import { expectExit, useSite } from "./site.js";

/** Releases of two droplets. The holder lookup adds an empty query, by which a fault tells it from the provider's calls. */
const preamble = `
const login = "Bearer " + secret(process.env.LOOKUP_TOKEN);
async function ask(path, signal) {
  const headers = { authorization: "Bearer " + process.env.DIGITALOCEAN_TOKEN, "x-login": login };
  const reply = await fetch(process.env.DIGITALOCEAN_API_URL + path, { headers, signal });
  if (!reply.ok && reply.status !== 404) throw new Error("status " + reply.status);
  return reply.json();
}
const pair = custom({
  readLag: "0s",
  lateMove: "1s",
  async release({ release, version }) {
    const { Droplet } = await import("@pulumi/digitalocean/droplet.js");
    const order = { region: "nyc3", size: "s-1vcpu-1gb", image: "ubuntu-24-04-x64", userData: "VERSION=" + version };
    const droplets = ["a", "b"].map((name) => new Droplet(name, { ...order, name: release + "-" + name }));
    return droplets.map(({ id, ipv4Address }) => ({ id, host: ipv4Address }));
  },
  async address({ target }) {
    const { ReservedIp } = await import("@pulumi/digitalocean/reservedIp.js");
    return { host: new ReservedIp("address", { region: "nyc3", dropletId: target ? Number(target.id) : undefined }).ipAddress };
  },
  async holder({ address, signal }) {
    const { droplet } = (await ask("/v2/reserved_ips/" + address.host + "?&", signal)).reserved_ip;
    return droplet ? String(droplet.id) : null;
  },
  async locate({ id, signal }) {
    const { droplet } = await ask("/v2/droplets/" + id, signal);
    if (!droplet) return { state: "gone" };
    if (droplet.status !== "active") return { state: "stopped", reason: "is off" };
    return { state: "running", host: droplet.networks.v4.find(({ type }) => type === "private").ip_address };
  },
});`;

describeDigitalOcean("going back on a custom platform", () => {
  const test = useSite(() => ({ config: { preamble, platform: "pair" }, env: { LOOKUP_TOKEN: "the-lookups-token" } }));

  test("a holder lookup that throws after the move, and again as green fails, does not leave green serving", async (site) => {
    const before = site.ids();
    const faults = [];
    // Enough for two lookups, with their retries.
    const breakLookups = () => void faults.push(site.api.inject(/\?&$/, PAGES.unavailable, 6));
    const move = site.cloud.inject("move", "held-reply");
    const moved = until("the move has landed", () => move.hits)
      .then(breakLookups)
      .then(() => move.release());
    const [{ blue, run }] = await Promise.all([site.failInWatch(breakLookups), moved]);

    await expectExit(run, 4);

    site.api.heal();
    await site.expectSettledOn(blue);
    expect([faults[0].hits > 0, site.ids()]).toEqual([true, before]);
  });

  test.matrix("a rebuild calls no lookup that may have kept an unset secret, and still goes back", async (site) => {
    const { version } = site.holder();
    await site.deploy();
    const lookups = site.api.inject(/\?&$/, PAGES.unavailable, Infinity);

    await site.project.expectOutcome("restored", ["rollback"], { env: { LOOKUP_TOKEN: undefined } });

    expect([site.holder().version, lookups.hits]).toEqual([version, 0]);
    site.api.heal();
    await site.project.expectOutcome("ok", ["prune"]);
    await site.expectSettledOn(site.holder());
  });

  test.matrix("blue is gone back to although its machine without the address has died", async (site) => {
    const [blue, before] = [site.holder(), site.ids()];
    const spare = site.cloud.machines().find((machine) => machine !== blue);
    const { run } = await site.failInWatch(() => (spare.state = "stopped"));

    await expectExit(run, 4);

    await site.expectServing(blue);
    expect(site.ids()).toEqual(before);
    spare.state = "running";
    await site.expectSettledOn(blue);
  });
});
