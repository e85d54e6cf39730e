// `cutover restart`: the live release's own image on a fresh machine, with today's config and no migration.
import { service } from "../simulation/world/remote.js";
import { hooks, Simulation } from "../simulation/world/simulation.js";

function running(versions = ["v1"], config = {}) {
  return new Simulation({ config: { ...service(), ...config } }).deployed(...versions);
}

const edit = (sim: Simulation, spec: object) => void (sim.config = { ...sim.config, ...service(spec) });
const imageOf = (sim: Simulation, { live }) => sim.services.digests.get(live.id).split(" ")[0];
const moves = ({ log }: Simulation) => log.filter((line) => line.startsWith("move"));

test("it runs the live digest with today's settings and no migration, although the tag has moved", async () => {
  const sim = await running(["v1"], { hooks: hooks("migrate", "afterCreate") });
  sim.services.tags.set("shop:v1", "sha256:pushed-since");
  sim.inputs = { ...sim.inputs, size: "large" };

  const result = await sim.run("restart");

  expect(result).toMatchObject({ outcome: "deployed", live: { version: "v1" }, leftovers: [] });
  expect([imageOf(sim, result), sim.machine("v1").inputs.size]).toEqual(["sha256:shop:v1", "large"]);
  expect(sim.log.filter((line) => /migrat|afterCreate/.test(line))).toEqual(["afterCreate v1"]);
  expect([sim.versions(), sim.services.working()]).toEqual([["v1"], ["v1"]]);
  expect((await sim.run("history")).runs[0]).toMatchObject({ command: "restart", outcome: "deployed" });
});

test("it keeps the image when the config names another, and when it is run twice", async () => {
  const sim = await running();
  edit(sim, { image: "shop:edge" });

  await sim.run("restart");

  expect(imageOf(sim, await sim.run("restart"))).toBe("sha256:shop:v1");
});

test("it replaces a live machine that is gone", async () => {
  const sim = await running();
  sim.cloud.delete(sim.cloud.holder);

  expect(await sim.run("restart")).toMatchObject({ outcome: "deployed", leftovers: [] });
  expect([sim.cloud.serving(), sim.services.working()]).toEqual(["v1", ["v1"]]);
});

test("it needs no service", async () => {
  const migrate = { ...hooks("migrate").migrate, when: "before-create" };
  const sim = await new Simulation({ config: { hooks: { migrate } } }).deployed("v1");

  expect(await sim.run("restart")).toMatchObject({ outcome: "deployed" });
  expect(sim.log).toEqual(["create v1", "move v1", "destroy v1"]);
});

test("a restart that fails leaves the live release serving, and a rollback after it goes no further", async () => {
  const sim = await running(["v1", "v2"]);
  const { live } = await sim.run("status");
  sim.failing.add("deleted sha256:shop:v2");

  expect(await sim.run("restart")).toMatchObject({ error: { code: "image-not-found" }, live: { id: live.id } });
  expect(await sim.run("rollback")).toMatchObject({ outcome: "unchanged", live: { id: live.id } });
});

test("a rollback undoes the changed variable, and --from leaves the version", async () => {
  const sim = await running(["v1", "v2"]);
  edit(sim, { env: { MODE: "new" } });
  await sim.run("restart");

  expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", live: { version: "v2" } });
  expect(await sim.run("rollback", undefined, { from: "v2" })).toMatchObject({ live: { version: "v1" } });
});

test("it does not open the way back past an irreversible release", async () => {
  const sim = await running();
  await sim.run("deploy", "v2", { irreversible: true });
  await sim.run("restart");

  expect(await sim.run("rollback")).toMatchObject({ error: { code: "irreversible" }, live: { version: "v2" } });
});

test("a staged release stays, and can be promoted", async () => {
  const sim = await running();
  const { staged } = await sim.run("deploy", "v2", { promote: false });

  expect(await sim.run("restart")).toMatchObject({ live: { version: "v1" }, staged: { id: staged.id } });
  expect(await sim.run("promote")).toMatchObject({ outcome: "deployed", live: { id: staged.id } });
});

test("a restart that is to be staged does not take the place of another version that is", async () => {
  const sim = await running();
  const { staged } = await sim.run("deploy", "v2", { promote: false });

  const result = await sim.run("restart", undefined, { promote: false });

  expect(result).toMatchObject({ outcome: "invalid", staged: { id: staged.id } });
  expect(result.error.hint).toMatch(/cutover promote.*cutover abort/);
});

test("it can be staged and promoted, also when the config names another image", async () => {
  const sim = await running();
  edit(sim, { image: "shop:edge" });

  expect(await sim.run("restart", undefined, { promote: false })).toMatchObject({ outcome: "staged" });
  const { staged } = await sim.run("restart", undefined, { promote: false });
  const result = await sim.run("promote");

  expect([result.live.id, imageOf(sim, result)]).toEqual([staged.id, "sha256:shop:v1"]);
  expect(sim.log.filter((line) => line.startsWith("migration"))).toEqual([]);
});

test("a deploy of the same version does not pass off a staged restart as its own", async () => {
  const sim = await running();
  sim.services.tags.set("shop:v1", "sha256:pushed-since");
  await sim.run("restart", undefined, { promote: false });

  expect(imageOf(sim, await sim.run("deploy", "v1"))).toBe("sha256:pushed-since");
});

describe("once it has been killed", () => {
  test.each(["restart", "resume"])("%s finishes it, on the same machine", async (command) => {
    const sim = await running();
    await sim.kill(/^after ssh install/, "restart");

    expect(JSON.stringify(await sim.run("status"))).toMatch(/"command":"restart"/);
    expect(await sim.run(command, undefined, { host: 1 })).toMatchObject({ outcome: "deployed" });
    expect(sim.log.filter((line) => /^(create|migration)/.test(line))).toEqual(["create v1"]);
  });

  test("a restart with other variables does not go back to the oldest on its way", async () => {
    const sim = await running();
    const blue = sim.cloud.holder;
    await sim.kill(/^after record moved/, "restart");
    edit(sim, { env: { MODE: "new" } });

    expect(await sim.run("restart")).toMatchObject({ outcome: "deployed", leftovers: [] });
    expect([moves(sim), sim.cloud.machines.has(blue)]).toEqual([["move v1", "move v1"], false]);
  });

  test("the repeat builds another machine if the new one has died since it was proven", async () => {
    const sim = await running(["v1"], service({ workers: {} }));
    await sim.kill(/^after record proven/, "restart");
    sim.cloud.delete(sim.cloud.holder);

    expect([(await sim.run("restart")).outcome, sim.cloud.serving()]).toEqual(["deployed", "v1"]);
  });

  test("a deploy of the same version still migrates", async () => {
    const sim = await running();
    await sim.kill(/^after ssh install/, "restart");

    await sim.run("deploy", "v1", { replace: true });

    expect(sim.log).toContain("migration v1");
  });
});

describe("it refuses, and changes nothing", () => {
  test.each([
    ["with nothing live", "nothing-live", (sim) => sim.run("destroy", undefined, { yes: true })],
    ["for an adopted server", "nothing-live", (sim) => (sim.cloud.moveByHand(), sim.run("adopt"))],
    ["in a frozen environment", "frozen", (sim) => sim.run("lock", "acquire", { message: "quiet hours" })],
    ["beside an interrupted deploy", "run-interrupted", (sim) => sim.kill(/^after move/, "deploy", "v3")],
    ["beside an interrupted rollback", "run-interrupted", (sim) => sim.kill(/^after ssh install/, "rollback")],
    ["if data would be lost", "data-on-machine", (sim) => (sim.machine("v2").inside.databases = ["/app/shop.db"])],
  ])("%s", async (_, code, before) => {
    const sim = await running(["v1", "v2"]);
    await before(sim);
    sim.log.length = 0;

    expect([(await sim.run("restart")).error?.code, sim.log]).toEqual([code, []]);
  });

  test("beside a paused rollout", async () => {
    const config = { ...service(), steps: [{ weight: 10, forMs: null }] };
    const sim = await new Simulation({ config, balancer: "percent" }).deployed("v1");
    const { traffic } = await sim.run("deploy", "v2");

    const error = { code: "run-interrupted", message: expect.stringMatching(/`deploy v2` is paused/) };
    expect(await sim.run("restart")).toMatchObject({ error, traffic });
  });
});
