import { connect } from "node:net";
import { join } from "node:path";
import { get } from "../support/load.js";
import { createHost, environmentId, openSite, signal } from "../support/local-host.js";
import { describeWithHaproxy } from "../support/tools.js";
import { until } from "../support/until.js";
import { balancerContract, driving } from "./balancer-contract.js";
import { expectEveryKindOfEnding } from "./counting-contract.js";

async function open(options: object = { balancer: true }) {
  const project = await createHost();
  const site = await openSite(project, options);
  await site.createAddress();
  const { router, address, boot: build } = site;
  const sicken = (version: string) => project.setFault(version, "unhealthy");
  const rig = {
    router,
    address,
    build,
    sicken,
    environmentId,
    url: project.url,
    direct: { protocol: "http", port: 80 },
  };
  const read = (pool, query = { lastMs: 600_000 }) => router.count({ address, pool, ...query }, signal);
  return { ...rig, ...driving(rig), project, read };
}

function countsEveryKindOfEnding(options: object): void {
  test("it tells how each request ended, and which still wait, for each release apart", async () => {
    const { attached, route, read, url } = await open(options);
    const [other, pool] = [await attached("v1"), await attached("v2")];
    await route([other, 100]);
    await get(url);
    await route([pool, 100]);

    await expectEveryKindOfEnding({ url, read: (query) => read(pool, query) });

    expect((await read(other)).slices).toMatchObject([{ requests: 1, errors: 0 }]);
  });
}

describeWithHaproxy("HAProxy", () => {
  balancerContract(open, "percent");
  countsEveryKindOfEnding({ balancer: true });

  test("it comes back with its machines and shares, whether it dies, or its keeper, or both", async () => {
    const { attached, route, shares, answersOf, project } = await open();
    const [blue, green] = [await attached("v1", 2), await attached("v2")];
    await route([blue, 50], [green, 50]);
    const kill = async (pidOf: () => number | null) => {
      const pid = pidOf();
      process.kill(pid, "SIGKILL");
      await until("it has ended", () => pidOf() !== pid);
    };

    await kill(() => project.haproxy());
    expect(await shares(blue, green)).toEqual([50, 50]);
    expect(Math.abs((await answersOf("v2", 100)) - 50)).toBeLessThan(35);

    const haproxy = project.haproxy();
    await kill(() => project.forwarder());
    expect(await shares(blue, green)).toEqual([50, 50]);
    expect([await route([green, 100]), await answersOf("v2", 20), project.haproxy()]).toEqual([
      { outcome: "done" },
      20,
      haproxy,
    ]);

    await kill(() => project.forwarder());
    await kill(() => project.haproxy());
    expect(await shares(blue, green)).toEqual([0, 0]);
    expect([await route([blue, 100]), await answersOf("v1", 20)]).toEqual([{ outcome: "done" }, 20]);
  });

  test("a release whose machines have all died gives its share to the other", async () => {
    const { attached, route, answersOf, project } = await open();
    const [blue, green] = [await attached("v1"), await attached("v2")];
    await route([blue, 50], [green, 50]);

    process.kill(project.machines().find(({ release }) => release === "r-v2").pid, "SIGKILL");

    await until("blue answers every request", async () => (await answersOf("v1", 30)) === 30);
  });

  test("a backend that is used again has only the new release's machines", async () => {
    const { attached, route, detach, answersOf } = await open();
    let live = await attached("v1");
    await route([live, 100]);
    for (const version of ["v2", "v3"]) {
      const next = await attached(version);
      await route([next, 100]);
      await until("it has drained", async () => (await detach(live)) === null);
      live = next;
    }
    expect(await answersOf("v3", 20)).toBe(20);
  });
});

test("a folder whose path leaves no room for HAProxy's socket is refused in preflight", async () => {
  const project = await createHost();
  process.env.CUTOVER_LOCAL_DIR = join(project.root, "x".repeat(80));
  const { router } = await openSite(project, { balancer: true });

  await expect(router.preflight(null, signal)).rejects.toMatchObject({ hint: expect.stringContaining("shorter path") });
});

describe("the forwarder", () => {
  countsEveryKindOfEnding({});

  test.each([
    ["TLS", "\x16\x03\x01\x00\r\n\r\n"],
    ["a negative length", "POST / HTTP/1.1\r\nContent-Length: -40\r\n\r\nx"],
    ["a negative chunk", "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n-6\r\nx"],
  ])("what is not HTTP is passed on, and not counted: %s", async (_, text) => {
    const { attached, route, read, project } = await open({});
    const pool = await attached("v1");
    await route([pool, 100]);

    const socket = connect(project.port, "127.0.0.1").end(text);

    expect(String(Buffer.concat(await socket.toArray()))).toContain("400 Bad Request");
    expect((await read(pool)).slices).toEqual([]);
  });
});
