// The life cycle through the built CLI and the real engine, on the local platform.
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:net";
import { get } from "../support/load.js";
import { matrixTest } from "../support/matrix.js";
import { addressPort, code, createProject, type Project } from "../support/project.js";

const releasesOf = (project) => project.machines().map(({ release }) => release);

/** The address stack, the live release's stack and machine, and nothing else. */
function expectOnly(project, live) {
  expect(releasesOf(project)).toEqual([live.id]);
  expect(project.stacks().filter((name) => !name.includes("address"))).toEqual(live.stacks);
  expect(project.stacks()).toHaveLength(2);
}

test("A, B, A, B under load with slow requests in flight fails none, and destroy then leaves nothing", async () => {
  const project = await createProject();
  const releases = [(await project.expectOutcome("deployed", ["deploy", "a"])).live];
  const loads = [project.load({ slowClients: 2 }), project.load({ slowClients: 1, keepAlive: true })];
  for (const version of ["b", "a", "b"]) {
    const { live, leftovers, url } = await project.expectOutcome("deployed", ["deploy", version]);
    expect([live.version, await project.serving(), leftovers, url]).toEqual([version, version, [], project.url]);
    expectOnly(project, live);
    releases.push(live);
  }
  for (const load of loads) {
    await load.sees("b");
    expect(await load.stop()).toMatchObject({ failures: [], versions: ["a", "b"] });
  }
  expect(new Set(releases.map(({ machines }) => machines[0].id)).size).toBe(4);
  expect(new Set(releases.map(({ stacks }) => stacks[0])).size).toBe(4);

  const status = await project.expectOutcome("ok", ["status"]);
  expect(status).toMatchObject({ live: { id: releases[3].id }, lock: null, interrupted: null });
  const { runs } = await project.expectOutcome("ok", ["history"]);
  expect(runs.map(({ version, outcome }) => `${version} ${outcome}`).join()).toBe(
    "b deployed,a deployed,b deployed,a deployed",
  );

  await project.expectOutcome("invalid", ["destroy"]);
  expect(await project.serving()).toBe("b");
  await project.expectOutcome("destroyed", ["destroy", "--yes"]);
  expect([project.stacks(), project.processes(), readdirSync(project.env.TMPDIR)]).toEqual([[], [], []]);
  expect(readdirSync(project.localDirectory, { recursive: true })).toEqual([`cutover-${process.geteuid()}`]);
});

matrixTest("a blue whose destroy hangs or fails is a leftover, which prune or the next deploy removes", async () => {
  const project = await createProject();
  const stubborn = (await project.expectOutcome("deployed", ["deploy", "v1-stubborn"])).live;

  // It ignores SIGTERM for longer than its destroy may take.
  project.configure({ environment: { timeouts: { destroy: "3s" } } });
  const hung = await project.run(["deploy", "v2"]);
  expect(hung).toMatchObject({ code: 0, result: { outcome: "deployed", leftovers: [{ id: stubborn.id }] } });
  expect([await project.serving(), project.machines().length]).toEqual(["v2", 2]);

  project.configure({ environment: { timeouts: undefined } });
  expect(await project.expectOutcome("ok", ["prune"])).toMatchObject({ pruned: [{ id: stubborn.id }], leftovers: [] });
  expectOnly(project, hung.result.live);

  project.configure({ environment: { hooks: { beforeDestroy: code('() => { throw new Error("not yet"); }') } } });
  const { leftovers } = await project.expectOutcome("deployed", ["deploy", "v3"]);
  expect(leftovers).toMatchObject([{ id: hung.result.live.id, reason: expect.stringContaining("not yet") }]);

  project.configure({ environment: { hooks: undefined } });
  const next = await project.expectOutcome("deployed", ["deploy", "v4"]);
  expect(next.leftovers).toEqual([]);
  expectOnly(project, next.live);
});

describe("on one environment", () => {
  let project: Project;
  beforeAll(async () => {
    project = await createProject({ local: { env: { SIZE: "small" } } });
  });

  test("a port that is taken is a clear error before anything is created", async () => {
    const taken = await addressPort();
    project.configure({ local: { port: taken } });
    const squatter = createServer((socket) => socket.destroy()).listen(taken, "127.0.0.1");
    await once(squatter, "listening");
    const { code, result } = await project.run(["deploy", "v1"]).finally(() => squatter.close());

    expect(code).toBe(1);
    expect(result.error.message).toContain(`Port ${taken} on 127.0.0.1 is taken by another program.`);
    expect(result.error.hint).toContain("choose another `port`");
    expect([project.stacks(), project.machines()]).toEqual([[], []]);

    // The failure must not tie the environment to that port.
    project.configure({ local: { port: project.port } });
    await project.expectOutcome("deployed", ["deploy", "v1"]);
  });

  test("a deploy is unchanged only where the version and the inputs match and the address serves them", async () => {
    // It is live already, unless this test runs alone.
    const first = (await project.run(["deploy", "v1"])).result.live;
    expect((await project.expectOutcome("unchanged", ["deploy", "v1"])).live.id).toBe(first.id);

    project.configure({ local: { env: { SIZE: "large" } } });
    const resized = (await project.expectOutcome("deployed", ["deploy", "v1"])).live;
    expect(JSON.parse((await get(`${project.url}/env`)).body).env.SIZE).toBe("large");
    expectOnly(project, resized);

    // What a reboot does.
    for (const pid of project.processes()) process.kill(pid, "SIGKILL");
    const mended = (await project.expectOutcome("deployed", ["deploy", "v1"])).live;
    expect(await project.serving()).toBe("v1");
    expect(new Set([first.id, resized.id, mended.id]).size).toBe(3);
    expectOnly(project, mended);
  });
});
