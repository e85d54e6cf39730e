// The hold, over real TCP, with the address moved by routing.
import { once } from "node:events";
import { get } from "node:https";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import { finished } from "node:stream/promises";
import { CHECKS, code } from "../support/project.js";
import { until } from "../support/until.js";
import { SLOW_CROWD, startVisitors } from "../support/visitors.js";
import type { Guest } from "./bed/guest.js";
import { useBed } from "./bed/use-bed.js";
import { buildAt, IMAGE, openSecureShop, openShop, OWN_SERVER } from "./shop.js";

const UNTROUBLED = { warnings: expect.not.arrayContaining([expect.stringMatching(/hold|held/i)]) };

/** The seconds for which the machine's kernel will go on holding each port. */
async function holdsOn(guest: Guest): Promise<number[]> {
  const { stdout } = await guest.attempt("nft -j list set inet cutover_hold ports");
  return [...stdout.matchAll(/"expires": (\d+)/g)].map(([, seconds]) => Number(seconds));
}

// On DigitalOcean, apps.real.ts has a deploy and a rollback under load over HTTPS.
describe("on ec2", () => {
  const bed = useBed("ec2");

  test("a deploy and a rollback lose no request, and a WebSocket and a download are ended and counted", async () => {
    // The machine's answers about its clock have this secret in them.
    const env = code('() => ({ REDIS_URL: secret(process.env.REDIS_URL), DATABASE: secret("0") })');
    const shop = await openSecureShop(bed, { keepBlue: "1h" }, { env });
    const [url, ca] = [`https://${bed.domain}`, bed.pebble.root];
    await shop.deploy("v1");
    bed.cloud.delay("move", 1000);
    // An instance that loses its Elastic IP has no address for a while, so its hold cannot be lifted, and has to run out.
    Object.assign(bed.cloud.settings, { grantsPublicIps: false });
    // A client that sends just as its idle connection closes would fail, so these send again only at the end.
    const stop = await startVisitors({ url, ca, idleMs: 3_600_000 });
    const headers = { connection: "Upgrade", upgrade: "websocket" };
    const [, socket] = await once(get(`${url}/socket`, { ca, headers, agent: false }), "upgrade");
    const [download] = await once(
      get(`${url}/download`, { ca, agent: false }).on("error", () => undefined),
      "response",
    );
    const ends = Promise.all([buffer(socket), finished(download.resume()).catch(({ code }) => code)]);

    const deployed = await shop.deploy("v2");
    const restored = await shop.project.expectOutcome("restored", ["rollback"]);
    const { failures, orders } = await stop();

    const [frame, downloadEnd] = await ends;
    expect([frame[0], frame.readUInt16BE(2), downloadEnd]).toEqual([0x88, 1001, "ECONNRESET"]);
    expect(deployed).toMatchObject({ ...UNTROUBLED, closedConnections: 2 });
    expect(restored).toMatchObject({ ...UNTROUBLED, closedConnections: 0 });
    expect(Math.min(deployed.heldMs, restored.heldMs)).toBeGreaterThan(1000);
    expect([failures, orders.length > 0, await bed.database.miscounted(orders)]).toEqual([[], true, []]);
    expect((await bed.request(url)).status).toBe(200);
    expect(await bed.live().exec("ss -Hlun 'sport = :443'")).toBe("");
  });
});

describe("on digitalocean", () => {
  const bed = useBed("digitalocean");

  test("a long request, an upload and a slow login cost no request, and a scanner costs no time", async () => {
    const environment = { keepBlue: "1h", drain: "30s" };
    const shop = await openShop(bed, { migrate: undefined, workers: undefined }, { environment });
    const { project } = shop;
    await shop.deploy("v1");
    await shop.deploy("v2", "staged", {}, "--no-promote");
    const [host, blue] = [bed.address(), bed.live()];
    const url = `http://${host}`;

    // One connection never finishes its handshake, and another never sends a request.
    await blue.exec(`nft 'table inet scanner { chain c {
      type filter hook input priority 0; tcp sport 20001 tcp flags != syn drop; }; }'`);
    const scanners = [20001, 20002].map((localPort) => connect({ host, port: 80, localPort }).on("error", () => {}));
    await until("one is half open", () => blue.exec("ss -Htn state syn-recv"));
    const long = bed.request("/?ms=6000").then(({ status }) => status, String);
    const promoted = await project.expectOutcome("deployed", ["promote"]);
    for (const scanner of scanners) scanner.destroy();
    expect([await long, promoted.closedConnections]).toEqual([200, 0]);
    expect(promoted.heldMs).toBeLessThan(2000);

    // These two clients leave no quiet moment, so the hold has to wait for them.
    await bed.live().exec("echo 'sleep 2.2' >/etc/ssh/sshrc");
    bed.cloud.delay("move", 500);
    shop.change({}, { drain: "0s" });
    const crowd = { "keep-alive": 6, "new-connection": 6, ...SLOW_CROWD };
    const stop = await startVisitors({ url, crowd, limitMs: 30_000 });
    const restored = await project.expectOutcome("restored", ["rollback"]);
    expect((await stop()).failures).toEqual([]);
    expect(restored).toMatchObject({ ...UNTROUBLED, closedConnections: 0 });
    const { headers: afterwards } = await bed.request("/", { headers: { connection: "keep-alive" } });
    expect(afterwards).not.toHaveProperty("connection");
  });

  test("the address answers again with no command run: after a kill, a move that hangs, and one that is refused", async () => {
    const shop = await openShop(
      bed,
      { migrate: undefined, workers: undefined },
      { environment: { maxHold: "4s", switchDeadline: "2s" } },
    );
    const { project } = shop;
    await shop.deploy("v1");
    await shop.deploy("v2", "staged", {}, "--no-promote");
    const isClosing = async () =>
      (await bed.request("/", { headers: { connection: "keep-alive" } })).headers.connection === "close";
    const isHeld = async () => (await holdsOn(bed.live())).length > 0;

    // While clients are sent away, and then while a request that began meanwhile is waited for.
    for (const isHolding of [false, true]) {
      await bed.live().exec("rm -rf /var/lib/cutover/closing");
      const stop = await startVisitors({ url: `http://${bed.address()}`, crowd: { idle: 1 }, idleMs: 3_600_000 });
      const promoting = project.start(["promote"]);
      await until("keep-alive is off", isClosing);
      if (isHolding) {
        void bed.request("/?ms=9000").catch(() => undefined);
        await stop();
        await until("the hold is on", isHeld);
      }
      promoting.kill();
      await promoting.finished;
      expect(Math.max(...(await holdsOn(bed.live())))).toBeLessThan(4);
      expect(await buildAt(bed)).toBe("v1");
      if (!isHolding) expect((await stop()).failures).toEqual([]);
    }
    await until("keep-alive is on again", async () => !(await isClosing()), 60_000);

    // During a move that outlasts the hold, first with the command alive and then killed.
    for (const isKilled of [false, true]) {
      bed.cloud.resetFaults();
      if (isKilled) {
        // The slow move before this one would not fit in a hold. A quick one brings the hold back.
        const { heldMs, warnings } = await shop.deploy("v3");
        expect([heldMs ?? 0, warnings]).toEqual([0, expect.arrayContaining([expect.stringMatching(/maxHold/)])]);
        await shop.deploy("v4", "staged", {}, "--no-promote");
      }
      const blue = await buildAt(bed);
      const move = bed.cloud.inject("move", "hang");
      const promoting = project.start(["promote"]);
      await until("the move is sent", () => move.hits > 0);
      if (isKilled) promoting.kill();
      if (isKilled)
        expect([await isHeld(), (await project.expectOutcome("healthy", ["canary"])).outcome]).toEqual([
          true,
          "healthy",
        ]);
      expect(await buildAt(bed)).toBe(blue);
      if (!isKilled) await move.release();
      await promoting.finished;
    }

    // The request would give up long before this hold ran out.
    bed.cloud.resetFaults();
    shop.change({}, { maxHold: "1m" });
    await project.run(["abort"]);
    bed.cloud.inject("move", "forbidden");
    const { heldMs } = await shop.deploy("v5", "error");
    expect([heldMs > 0, await isHeld(), await buildAt(bed)]).toEqual([true, false, "v3"]);
  });

  test("a server of the user's own, on a port that Docker publishes, loses no request that has a connection to itself", async () => {
    const environment = { checks: CHECKS, ssh: true, maxHold: "10s" };
    const project = await bed.project({ options: { userData: OWN_SERVER }, environment });
    project.env.REDIS_URL = bed.database.url;
    for (const version of ["v1", "v2"]) await bed.registry.push(`${IMAGE}:${version}`);
    await project.expectOutcome("deployed", ["deploy", "v1"]);
    const blue = bed.live();
    const stop = await startVisitors({
      url: `http://${bed.address()}`,
      crowd: { "new-connection": 10, idle: 3 },
      idleMs: 3_600_000,
    });
    const move = bed.cloud.inject("move", "hang");

    const deploying = project.expectOutcome("deployed", ["deploy", "v2"]);
    await until("the move is sent", () => move.hits > 0, 120_000);
    // What its containers ask of other hosts, on the same port, is not held.
    const outward = await blue.attempt(
      `docker exec $(docker ps -q) python3 -IS -c "import socket; socket.create_connection((b'${bed.guest("r2").hosts.private}', 80), 2); print('ok')"`,
    );
    const held = await holdsOn(blue);
    await move.release();

    expect([held.length, outward.stdout + outward.stderr]).toEqual([1, "ok\n"]);
    expect(await deploying).toMatchObject({ ...UNTROUBLED, closedConnections: 3 });
    expect((await stop()).failures).toEqual([]);
  });
});
