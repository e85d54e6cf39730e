// Data on a machine stops a deploy, and keeps the machine where going back must not be stopped.
import { service } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";

const STANDBY = { keepBlueMs: 1000 };
const withService = (config = {}, spec = { workers: {} }) =>
  new Simulation({ config: { ...service(spec), ...config } });

function nameScratch(sim: Simulation, ...paths: string[]) {
  sim.config = { ...sim.config, service: { ...sim.config.service, scratch: ["/tmp", ...paths] } };
}

async function withDatabase(...args: Parameters<typeof withService>) {
  const sim = await withService(...args).deployed("v1", "v2");
  sim.machine("v2").inside.databases = ["/tmp/cache.db", "/app/db/shop.sqlite3"];
  return sim;
}

const refusal = (path: string) => ({
  code: "data-on-machine",
  message: expect.stringContaining(` at ${path}. `),
  hint: expect.stringContaining(`\`scratch: ["${path}"]\``),
});

describe("an image that declares a volume", () => {
  test("is refused after its pull, before its migration, until `scratch` covers the volume", async () => {
    const sim = await withService().deployed("v1");
    sim.failing.add("volume v2");

    const refused = await sim.run("deploy", "v2");
    const done = [...sim.log];
    nameScratch(sim, "/dat", "/data/cache");
    const again = await sim.run("deploy", "v2");
    nameScratch(sim, "/data");

    expect([refused, again]).toMatchObject(Array(2).fill({ outcome: "rejected", error: refusal("/data") }));
    expect(done).toEqual(["create v2", "destroy v2"]);
    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", warnings: [], leftovers: [] });
  });

  test("is rebuilt by a rollback all the same", async () => {
    const sim = await withService().deployed("v1", "v2");
    sim.failing.add("volume v1");

    expect(await sim.run("rollback")).toMatchObject({
      outcome: "restored",
      warnings: [expect.stringMatching(/keeps data on its machine, at \/data, so the next deploy will be refused/)],
    });
  });
});

describe("a database that the live app has made", () => {
  test.each([
    ["plan", "v3", {}],
    ["deploy", "v3", {}],
    ["deploy", "v3", { promote: false }],
    ["deploy", "v2", { replace: true }],
  ])("stops `%s %s` with %j before anything is built", async (command, version, options) => {
    const sim = await withDatabase();

    const result = await sim.run(command, version, options);

    expect(result).toMatchObject({ outcome: "invalid", error: refusal("/app/db/shop.sqlite3") });
    expect(sim.log).toEqual([]);
  });

  test("stops a promote, and the release stays staged", async () => {
    const sim = await withService().deployed("v1");
    await sim.run("deploy", "v2", { promote: false });
    sim.machine("v1").inside.databases = ["/shop.db"];

    expect(await sim.run("promote")).toMatchObject({ error: refusal("/shop.db"), staged: { version: "v2" } });
  });

  test("does not stop a deploy that replaces nothing, nor one for which it is scratch", async () => {
    const sim = await withDatabase();

    expect((await sim.run("deploy", "v2")).outcome).toBe("unchanged");
    nameScratch(sim, "/app/db");
    expect((await sim.run("deploy", "v2")).outcome).toBe("unchanged");
    expect(await sim.run("deploy", "v3")).toMatchObject({ outcome: "deployed", leftovers: [] });
  });

  test.each([
    ["rebuilds", {}],
    ["has a standby", STANDBY],
  ])("keeps its machine through a rollback that %s, a prune and later deploys", async (_, config) => {
    const sim = await withDatabase(config, {});
    await sim.run("deploy", "v3");

    const results = [await sim.run("rollback"), await sim.run("prune"), await sim.run("deploy", "v3")];

    const kept = { version: "v2", reason: expect.stringContaining("holds data at /app/db/shop.sqlite3.") };
    expect(results).toMatchObject(["restored", "ok", "deployed"].map((outcome) => ({ outcome, leftovers: [kept] })));
    expect(sim.services.working()).toEqual(["v3"]);
    nameScratch(sim, "/app/db/shop.sqlite3");
    expect(await sim.run("prune")).toMatchObject({ outcome: "ok", leftovers: [] });
  });

  test("keeps its machine once that is off or silent, and the leftover goes when a person deletes it", async () => {
    const sim = await withDatabase();
    await sim.run("rollback");

    sim.failing.add("ssh v2");
    await sim.run("prune");
    sim.machine("v2").ailment = "dead";
    await sim.run("prune");
    expect(sim.versions()).toEqual(["v2", "v1"]);

    sim.cloud.delete(sim.machine("v2").id);
    expect(await sim.run("prune")).toMatchObject({ outcome: "ok", leftovers: [] });
  });

  test.each([
    ["during the deploy that replaces it", "v1", "v2", "deployed"],
    ["before its release is rolled back", "shy", "shy", "rolled-back"],
  ])("keeps its machine where it was made %s", async (_, owner, version, outcome) => {
    const sim = await withService().deployed("v1");
    const deploy = sim.start("deploy", version);
    await sim.until(() => sim.log.includes(`move ${version}`));
    sim.machine(owner).inside.databases = ["/shop.db"];

    expect(await sim.finish(deploy)).toMatchObject({ outcome, leftovers: [{ version: owner }] });
  });

  test("keeps a standby that has expired", async () => {
    const sim = await withService(STANDBY).deployed("v1", "v2");
    sim.machine("v1").inside.databases = ["/shop.db"];
    await sim.pass(2000);

    expect(await sim.run("prune")).toMatchObject({ outcome: "ok", pruned: [], leftovers: [{ version: "v1" }] });
  });
});

test("a database on a release that never had a visitor is nobody's data", async () => {
  const sim = await withService().deployed("v1");
  await sim.run("deploy", "v2", { promote: false });
  sim.machine("v2").inside.databases = ["/shop.db"];

  expect(await sim.run("abort")).toMatchObject({ outcome: "aborted", leftovers: [] });
});

describe.each([
  ["is silent", (sim: Simulation) => sim.failing.add("ssh v1")],
  ["is off", (sim: Simulation) => (sim.machine("v1").ailment = "dead")],
])("a machine that %s", (_, befall) => {
  test("is replaced, and outlasts a prune, until it answers", async () => {
    const sim = await withService().deployed("v1");
    befall(sim);

    const results = [await sim.run("deploy", "v2"), await sim.run("prune")];
    sim.failing.clear();
    sim.machine("v1").ailment = null;

    const leftovers = [{ version: "v1", reason: expect.stringContaining("could not be asked") }];
    expect(results).toMatchObject(["deployed", "ok"].map((outcome) => ({ outcome, leftovers })));
    expect(await sim.run("prune")).toMatchObject({ outcome: "ok", leftovers: [] });
  });

  test("and has workers is kept if it has never answered, and holds up the new workers only while it runs", async () => {
    const sim = withService({}, {});
    sim.failing.add("search v1");
    await sim.deployed("v1");
    befall(sim);

    const { outcome } = await sim.run("deploy", "v2");

    expect(sim.versions()).toEqual(["v1", "v2"]);
    expect([outcome, sim.services.working()]).toEqual(
      sim.machine("v1").ailment ? ["deployed", ["v2"]] : ["attention", ["v1"]],
    );
  });
});

test("a fleet's data is not forgotten when the machine that has it is off", async () => {
  const sim = Object.assign(new Simulation({ balancer: "percent", config: service() }), { count: 2 });
  await sim.deployed("v1");
  sim.machine("v1").inside.databases = ["/shop.db"];
  await sim.run("deploy", "v2");
  sim.machine("v1").ailment = "dead";

  expect((await sim.run("deploy", "v2")).error).toMatchObject(refusal("/shop.db"));
});

test("many databases are named by their folder", async () => {
  const sim = await withService().deployed("v1");
  sim.machine("v1").inside.databases = Array.from({ length: 40 }, (_, index) => `/app/tenants/${index}/main.db`);

  expect((await sim.run("deploy", "v2")).error).toMatchObject(refusal("/app/tenants"));
});

test("a database that blue has made since a deploy was killed stops it, and one made later is named", async () => {
  const sim = await withService(STANDBY).deployed("v1");
  const blue = sim.machine("v1").inside;
  await sim.kill(/^after ssh start/, "deploy", "v2");
  blue.databases = ["/shop.db"];
  expect((await sim.run("deploy", "v2")).error).toMatchObject(refusal("/shop.db"));

  blue.databases = [];
  const deploy = sim.start("deploy", "v2");
  await sim.until(() => sim.log.includes("move v2"));
  blue.databases = ["/shop.db"];
  expect((await sim.finish(deploy)).warnings).toContainEqual(
    expect.stringContaining("has made data during the deploy"),
  );
});

test.each([
  ["deploy", "v2"],
  ["rollback", undefined],
])("a command of `exec` keeps its machine through a %s, until it has ended", async (command, version) => {
  const sim = await withService({}, {}).deployed("v0", "v1");
  sim.machine("v1").inside.commandEndsAt = sim.scheduler.now + 60_000;

  const results = [await sim.run(command, version), await sim.run("prune")];
  await sim.pass(60_000);

  const leftovers = [{ version: "v1", reason: expect.stringContaining("`cutover exec` still runs") }];
  expect(results).toMatchObject(Array(2).fill({ error: null, leftovers }));
  expect(await sim.run("prune")).toMatchObject({ leftovers: [], pruned: [{ version: "v1" }] });
});

describe("a variable that the live release has", () => {
  const LIVE = { DATABASE_URL: "postgres://db.example.com/shop", TOKEN: "simulated-secret-token", DEBUG: "1" };

  async function deployWith(env: object, command = "deploy") {
    const sim = await withService({}, { env: LIVE }).deployed("v1");
    sim.config = withService({}, { env }).config;
    return { ...(await sim.run(command, "v2")), log: sim.log };
  }

  test.each([
    ["deploy", "DATABASE_URL", undefined],
    ["deploy", "TOKEN", ""],
    ["plan", "DATABASE_URL", ""],
  ])("stops a %s on a runner where %s is %j", async (command, name, value) => {
    expect(await deployWith({ ...LIVE, [name]: value }, command)).toMatchObject({
      outcome: "invalid",
      error: { code: "variable-unset", message: expect.stringContaining(`a value for ${name},`) },
      log: [],
    });
  });

  test("may be taken out of the config, or be unset if it is a plain setting", async () => {
    expect((await deployWith({ TOKEN: LIVE.TOKEN, DEBUG: undefined })).outcome).toBe("deployed");
  });

  test("stops a deploy whose boot script has `undefined` in its place", async () => {
    const sim = Object.assign(new Simulation(), { platform: { doubts: () => [] } });
    Object.assign(sim.inputs, { userData: "#!/bin/sh\nKEY=k7w2 MODE=undefined run" });
    await sim.deployed("v1", "v2");
    Object.assign(sim.inputs, { userData: "#!/bin/sh\nKEY=undefined MODE=undefined run" });

    expect((await sim.run("deploy", "v3")).error.message).toContain("a value for KEY,");
  });
});
