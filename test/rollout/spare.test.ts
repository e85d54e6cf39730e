// The spare: a machine that is made before its version is known. It can cost a run time, but never its result.
import { LATEST_EFFECT_MS } from "../simulation/world/platform.js";
import { service } from "../simulation/world/remote.js";
import { CUSTOM, hooks, Simulation, stack } from "../simulation/world/simulation.js";
import { DISK, Places } from "../state/move/places.js";

const HOUR = 3_600_000;
const KEPT = { spare: { isKept: true, maxAgeMs: 24 * HOUR } };

function running(config = {}, versions = ["v1"]) {
  return new Simulation({ config: { ...service(), ...config } }).deployed(...versions);
}

async function prepared(config = {}, versions = ["v1"]) {
  const sim = await running(config, versions);
  expect(await sim.run("prepare")).toMatchObject({ outcome: "ok", spare: { ready: true } });
  sim.log.length = 0;
  return sim;
}

/** What was created, taken and destroyed. */
const machinesLog = ({ log }: Simulation) => log.filter((line) => /^(create|take|destroy) /.test(line));
const resize = (sim: Simulation) => void (sim.inputs = { ...sim.inputs, size: "large" });
const expire = (sim: Simulation) => sim.pass(25 * HOUR);
const saying = (pattern: RegExp) => expect.stringMatching(pattern);

/** Starts a `prepare`, and returns once it has asked the cloud for the machine. */
async function whileCreating(sim: Simulation, launch = {}) {
  const preparing = sim.start("prepare", undefined, launch);
  await sim.until(() => sim.log.includes("create spare"));
  return preparing;
}

describe("prepare", () => {
  test("reports the spare that it has made, even if the store fails just afterwards", async () => {
    const sim = await running();
    const outage = { services: ["store"], manner: "fails", at: /^after record noted/ };

    expect(await sim.run("prepare", undefined, { outage })).toMatchObject({ outcome: "ok", spare: { ready: true } });
  });

  test("makes one spare, which has the proxy's image and the live one's, and nothing else", async () => {
    const sim = await prepared({ hooks: hooks("afterCreate", "migrate", "beforeDestroy") });

    expect(await sim.run("prepare")).toMatchObject({ outcome: "unchanged", live: { version: "v1" } });
    expect([sim.versions(), sim.log, sim.hookCalls]).toEqual([["v1", "spare"], [], []]);
    expect(sim.machine("spare").inside).toMatchObject({
      changes: ["stock"],
      stock: { proxyImage: "caddy:2", images: [{ image: "shop:v1", digest: "sha256:shop:v1" }] },
    });
    expect((await sim.run("history")).runs[0]).toMatchObject({ command: "prepare", outcome: "ok" });
  });

  test("also pulls the image that a rollback would run", async () => {
    const sim = await running({}, ["v1", "v2", "v3"]);
    await sim.run("prepare");

    expect(sim.machine("spare").inside.stock.images.map(({ image }) => image)).toEqual(["shop:v3", "shop:v2"]);
  });

  test.each([
    ["one machine", undefined, 1],
    ["a fleet", "percent", 3],
  ] as const)("can come before the first deploy of %s", async (_, balancer, count) => {
    const sim = Object.assign(new Simulation({ config: service(), balancer }), { count });

    await sim.run("prepare");

    expect(await sim.run("deploy", "v1")).toMatchObject({ outcome: "deployed", spare: null });
    expect([machinesLog(sim), sim.versions()]).toEqual([["create spare", "take v1"], Array(count).fill("v1")]);
  });

  test.each([
    ["has other settings", resize],
    ["has died", (sim) => sim.spares.strike("dies")],
    ["does not answer", (sim) => sim.spares.strike("falls silent")],
    ["is about to expire", (sim) => sim.pass(23 * HOUR)],
  ])("replaces a spare that %s", async (_, spoil) => {
    const sim = await prepared();
    await spoil(sim);

    expect(await sim.run("prepare")).toMatchObject({ outcome: "ok", leftovers: [] });
    expect(machinesLog(sim)).toEqual(["create spare", "destroy spare"]);
  });

  test("only warns of a registry that is down", async () => {
    const sim = await running();
    sim.failing.add("registry");

    expect(await sim.run("prepare")).toMatchObject({ outcome: "ok", warnings: [saying(/more to pull/)] });
  });

  test.each(["boot", "disk", "ssh"])("removes a machine whose %s fails, and blames no release", async (part) => {
    const sim = await running();
    sim.failing.add(`${part} spare`);

    expect(await sim.run("prepare")).toMatchObject({ outcome: "error", spare: null, leftovers: [] });
    expect(sim.versions()).toEqual(["v1"]);
  });

  test("stops making machines while it cannot remove those that failed", async () => {
    const sim = await running();
    sim.failing.add("disk spare").add("destroy release");

    for (let tries = 0; tries < 5; tries++) await sim.run("prepare");

    expect(await sim.run("prepare")).toMatchObject({ outcome: "error", error: { hint: saying(/cutover prune/) } });
    expect(sim.versions()).toEqual(["v1", "spare", "spare"]);
  });

  test("removes a second machine that the cloud made by mistake", async () => {
    const sim = await running();
    sim.noise = { createMakesTwo: 1 };

    await sim.run("prepare");

    expect(sim.versions()).toEqual(["v1", "spare"]);
  });

  test("leaves a paused rollout as it is", async () => {
    const config = { ...service(), steps: [{ weight: 10, forMs: null }] };
    const sim = await new Simulation({ config, balancer: "percent" }).deployed("v1");
    const { traffic } = await sim.run("deploy", "v2");

    expect(traffic).toHaveLength(2);
    expect(await sim.run("prepare")).toMatchObject({ outcome: "ok", traffic });
    expect(await sim.run("promote", "v2", { full: true })).toMatchObject({ outcome: "deployed" });
    expect(sim.versions()).toEqual(["v2", "spare"]);
  });

  test("refuses while a destroy is unfinished", async () => {
    const sim = await running();
    await sim.kill(/^after record started/, "destroy", undefined, { yes: true });

    expect(await sim.run("prepare")).toMatchObject({ error: { code: "run-interrupted" }, spare: null });
  });
});

describe("a config that can have no spare", () => {
  const migrateFirst = { migrate: { ...hooks("migrate").migrate, when: "before-create" } };

  test.each([
    [/Without `service`/, { service: undefined, ssh: undefined }, {}],
    [/"queue" is made for each version/, { stacks: [stack("queue", "release")] }, {}],
    [/`beforeCreate`/, { hooks: hooks("beforeCreate") }, {}],
    [/`migrate`.*after-create/, { hooks: migrateFirst }, {}],
    [/`platform.program`/, {}, CUSTOM],
    [/reads the version/, {}, { machineInputs: async ({ version }) => ({ size: version }) }],
    [/"db" comes before the machine/, { stacks: [stack("db", "shared")] }, {}],
  ])("is told why: %s", async (reason, config, platform) => {
    const sim = Object.assign(new Simulation({ config: { ...service(), ...config } }), { platform });

    const result = await sim.run("prepare");

    expect(result).toMatchObject({ outcome: "invalid", error: { code: "no-spare", message: saying(reason) } });
    expect([result.leftovers, sim.log]).toEqual([[], []]);
  });

  test("still deploys with `spare: true`, and warns", async () => {
    const sim = await running({ ...KEPT, hooks: hooks("beforeCreate") }, []);

    const result = await sim.run("deploy", "v1");

    expect(result).toMatchObject({ outcome: "deployed", spare: null, warnings: [saying(/No spare.*`beforeCreate`/)] });
  });
});

describe("a run that needs a machine", () => {
  const RUNS = [
    ["deploy", "v3", "deployed", "v3"],
    ["rollback", undefined, "restored", "v1"],
    ["restart", undefined, "deployed", "v2"],
  ];

  test.each(RUNS)("takes the spare: %s", async (command, argument, outcome, version) => {
    const sim = await prepared({}, ["v1", "v2"]);

    expect(await sim.run(command, argument)).toMatchObject({ outcome, live: { version }, spare: null });
    expect([machinesLog(sim), sim.services.working()]).toEqual([[`take ${version}`, "destroy v2"], [version]]);
  });

  test("builds one if the spare dies too, after a rollback's standby has failed in its switch", async () => {
    const sim = await prepared({ keepBlueMs: HOUR }, ["v1", "v2"]);
    await sim.run("rollback", undefined, { fault: { kind: "kill", at: /^after record switch-begun/ } });
    sim.machine("v1").ailment = "dead";
    const process = sim.start("rollback");
    process.triggers.push({ at: /^after record spare-taken/, fire: () => sim.spares.strike("dies") });

    expect(await sim.finish(process)).toMatchObject({ outcome: "restored", live: { version: "v1" } });
    expect(machinesLog(sim).filter((line) => !line.startsWith("destroy"))).toEqual(["take v1", "create v1"]);
  });

  describe.each(RUNS)("has the same result as without one: %s", (command, argument, outcome, version) => {
    const onceTaken = (manner) => (sim) => sim.until(() => sim.spares.taken).then(() => sim.spares.strike(manner));

    test.each([
      ["it has expired", expire],
      ["it is dead", (sim) => sim.spares.strike("dies")],
      ["it was deleted", (sim) => sim.spares.strike("vanishes")],
      ["it does not answer", (sim) => sim.spares.strike("falls silent")],
      ["it dies as it is taken", undefined, onceTaken("dies")],
      ["it falls silent as it is taken", undefined, onceTaken("falls silent")],
      ["it is dead, and the account has room for no more", (sim) => ((sim.quota = 2), sim.spares.strike("dies"))],
      ["it has other settings, and the account has room for no more", otherSettings],
    ])("if %s", async (_, before, meanwhile = undefined) => {
      const sim = await prepared({}, ["v1", "v2"]);
      await before?.(sim);

      const process = sim.start(command, argument);
      await meanwhile?.(sim);

      expect(await sim.finish(process)).toMatchObject({ outcome, error: null, spare: null, leftovers: [] });
      expect([sim.versions(), sim.services.working()]).toEqual([[version], [version]]);
    });

    async function otherSettings(sim: Simulation) {
      const { inputs } = sim;
      resize(sim);
      await sim.run("prepare");
      Object.assign(sim, { inputs, quota: 2 });
    }
  });

  test("does not wait for a useless spare to be destroyed", async () => {
    const sim = await prepared();
    resize(sim);

    await sim.run("deploy", "v2");

    expect(sim.log.indexOf("move v2")).toBeLessThan(sim.log.indexOf("destroy spare"));
    expect(sim.machine("v2").inputs.size).toBe("large");
  });

  test("tries only once more if the cloud makes no machine at all", async () => {
    const sim = await prepared();
    sim.spares.strike("dies");
    sim.quota = 0;

    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "error", live: { version: "v1" } });
    expect(sim.log.filter((line) => line === "refuse v2")).toHaveLength(2);
  });

  test("leaves it for the next deploy if it goes back to other settings", async () => {
    const sim = await running();
    resize(sim);
    await sim.deployed("v2");
    const { spare } = await sim.run("prepare");

    expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", spare: { id: spare.id } });
    expect(sim.machine("v1").inputs.size).toBe("small");
    expect(await sim.run("deploy", "v3")).toMatchObject({ live: { id: spare.id } });
  });

  test("leaves it alone if it changes nothing, or goes back to a standby", async () => {
    const sim = await prepared({ keepBlueMs: HOUR }, ["v1", "v2"]);

    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "unchanged", spare: { ready: true } });
    expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", spare: { ready: true } });
  });

  test("builds no second machine for a release that is itself at fault", async () => {
    const sim = await prepared();

    expect(await sim.run("deploy", "sick")).toMatchObject({ outcome: "rejected" });
    expect(machinesLog(sim)).toEqual(["take sick", "destroy sick"]);
  });

  test.each([/^after record stack-created/, /^after ssh use key/, /^before ssh stock/, /^after ssh stock/])(
    "finishes one whose making was killed %s",
    async (point) => {
      const sim = await running();
      await sim.kill(point, "prepare");

      expect(await sim.run("status")).toMatchObject({ outcome: "ok", spare: { ready: false } });
      expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed" });
      expect(machinesLog(sim)).toEqual(["create spare", "take v2", "destroy v1"]);
    },
  );

  test("builds anew if the boot of a half-made one never ends", async () => {
    const sim = await running();
    await sim.kill(/^after ssh use key/, "prepare");
    sim.failing.add("boot v2");

    const deploying = sim.start("deploy", "v2");
    await sim.until(() => sim.log.includes("create v2") || deploying.result);
    sim.failing.clear();

    expect(await sim.finish(deploying)).toMatchObject({ outcome: "deployed", warnings: [saying(/spare has failed/)] });
  });

  test("is resumed although it was killed as it took the spare, and the variables have changed since", async () => {
    const sim = await prepared();
    await sim.kill(/^after record spare-taken/, "deploy", "v2");
    sim.config = { ...sim.config, ...service({ env: { MODE: "new" } }) };

    expect(await sim.run("resume")).toMatchObject({ outcome: "deployed", live: { version: "v2" }, leftovers: [] });
  });

  test("does not take a spare that has run a release since the store was backed up", async () => {
    const sim = await prepared();
    const backup = sim.copyStore({ stacks: false });
    await sim.run("deploy", "v2", { promote: false });
    sim.useStore(backup);

    expect(await sim.run("deploy", "v3")).toMatchObject({ outcome: "deployed" });
    expect(sim.log).toEqual(expect.arrayContaining(["create v3", "migration v3"]));
  });

  test("keeps such a spare if that release has made data on it", async () => {
    const sim = await prepared();
    const backup = sim.copyStore({ stacks: false });
    await sim.run("deploy", "v2", { promote: false });
    sim.machine("v2").inside.databases = ["/app/shop.db"];
    sim.useStore(backup);

    const { leftovers } = await sim.run("deploy", "v3");

    expect(leftovers).toMatchObject([{ reason: expect.stringContaining("holds data at /app/shop.db") }]);
    expect(sim.versions()).toEqual(["v2", "v3"]);
  });

  test("brings shared stacks up first, and takes the spare only if their outputs are as they were", async () => {
    const sim = await prepared({ stacks: [stack("db", "shared"), stack("dns", "release", { afterMachine: true })] });
    const built = () => sim.log.splice(0).filter((line) => /^(up|take|create) /.test(line));

    await sim.run("deploy", "v2");
    expect(built()).toEqual(["up db", "take v2", "up dns"]);

    await sim.run("prepare");
    sim.outputsOf = () => ({ host: "a new database" });
    await sim.run("deploy", "v3");
    expect(built()).toEqual(["create spare", "up db", "up db", "create v3", "up dns"]);
  });
});

describe("beside a running prepare", () => {
  test("a deploy needs no --lock-wait, lets the create end, and takes the machine", async () => {
    const sim = await running();
    sim.failing.add("slow create spare").add("slow vendor spare");
    const preparing = await whileCreating(sim, { host: 1 });

    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed" });
    expect([preparing.result.outcome, machinesLog(sim)]).toEqual(["busy", ["create spare", "take v2", "destroy v1"]]);
    expect(preparing.events.filter(({ ok }) => ok === false)).toEqual([expect.objectContaining({ stopped: true })]);
  });

  test("a deploy does not wait for ever for a create that hangs", async () => {
    const sim = await running();
    sim.failing.add("hang create spare");
    const { startedAt } = await whileCreating(sim);

    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", leftovers: [] });
    expect([sim.versions(), sim.scheduler.now - startedAt < 100_000]).toEqual([["v2"], true]);
  });

  test.each([
    ["a rollback", "rollback", undefined, () => {}],
    ["a canary", "canary", undefined, (sim) => sim.cloud.sicken(sim.machine("v2"))],
    ["a deploy that has a failing release to go back from", "deploy", "v3", leaveFailing],
  ])("%s cuts a hanging create short", async (_, command, argument, before) => {
    const sim = await running({ keepBlueMs: HOUR }, ["v1", "v2"]);
    await before(sim);
    sim.failing.add("hang create spare");
    const preparing = await whileCreating(sim, { host: 1 });
    const { holder } = sim.cloud;

    const going = sim.start(command, argument, { rollback: true });
    await sim.until(() => sim.cloud.holder !== holder || going.result);

    expect(sim.cloud.holder).not.toBe(holder);
    expect(sim.scheduler.now - going.startedAt).toBeLessThan(5000);
    expect([preparing.result.outcome, sim.log.includes("engine stopped")]).toEqual(["busy", true]);
  });

  function leaveFailing(sim: Simulation) {
    return sim.kill(/^after record moved/, "deploy", "shy");
  }

  test("a second prepare waits, and finds the spare made", async () => {
    const sim = await running();
    const first = await whileCreating(sim);

    expect((await sim.run("prepare", undefined, { host: 1 })).outcome).toBe("unchanged");
    expect([first.result.outcome, sim.versions()]).toEqual(["ok", ["v1", "spare"]]);
  });

  test("status and canary see no trouble, and disturb nothing", async () => {
    const sim = await running(KEPT, []);
    sim.failing.add("hang create spare");
    const deploying = sim.start("deploy", "v1");
    await sim.until(() => sim.log.includes("create spare"));

    expect(await sim.run("status")).toMatchObject({ outcome: "ok", warnings: [], spare: { ready: false } });
    expect(await sim.run("canary", undefined, { rollback: true })).toMatchObject({ outcome: "healthy", warnings: [] });
    expect([deploying.hasResult, deploying.state]).toEqual([true, "running"]);
  });

  test("a destroy leaves nothing, also of a machine that lands late", async () => {
    const sim = await running();
    sim.failing.add("slow create spare");
    await whileCreating(sim);

    expect(await sim.run("destroy", undefined, { yes: true })).toMatchObject({ outcome: "destroyed" });
    await sim.pass(LATEST_EFFECT_MS);
    await sim.run("prune");
    expect(sim.versions()).toEqual([]);
  });
});

describe("with `spare: true`", () => {
  test("each run takes the spare, and makes the next after its switch", async () => {
    const sim = await running(KEPT);

    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", spare: { ready: true } });
    expect(machinesLog(sim)).toEqual(["take v2", "destroy v1", "create spare"]);
    expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", spare: { ready: true } });
    expect(sim.versions()).toEqual(["v1", "spare"]);
  });

  test("a spare that cannot be made, or is interrupted, does not change a deploy's result", async () => {
    const sim = await running(KEPT);
    sim.failing.add("disk spare");
    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed", warnings: [saying(/No spare was/)] });

    const fault = { kind: "signal", at: /^after record spare-intended/ } as const;
    expect(await sim.run("deploy", "v3", { fault })).toMatchObject({ outcome: "deployed", error: null });
  });

  test.each([
    ["has died", (sim) => sim.spares.strike("dies"), /has failed/],
    ["has expired", expire, /is older than/],
    ["was killed on another host as it was made", killMaking, /cut off/],
  ])("a canary warns of a spare that %s, and with --rollback replaces it", async (_, spoil, warning) => {
    const sim = await running(KEPT);
    await spoil(sim);

    const warnings = expect.arrayContaining([saying(warning)]);
    expect(await sim.run("canary")).toMatchObject({ outcome: "healthy", warnings });
    const result = await sim.run("canary", undefined, { rollback: true });
    expect(result).toMatchObject({ outcome: "healthy", spare: { ready: true }, leftovers: [] });
    expect(result.warnings).not.toEqual(warnings);
    expect(sim.versions()).toEqual(["v1", "spare"]);
  });

  async function killMaking(sim: Simulation) {
    sim.spares.strike("vanishes");
    await sim.kill(/^after checkpoint/, "prepare", undefined, { host: 1 });
  }

  test("a frozen environment gets no new spare, and a rollback still takes the one it has", async () => {
    const sim = await running(KEPT, ["v1", "v2"]);
    await sim.run("lock", "acquire", { message: "quiet hours" });

    expect(await sim.run("rollback")).toMatchObject({ outcome: "restored", spare: null, warnings: [] });
    expect(await sim.run("prepare")).toMatchObject({ outcome: "locked", error: { code: "frozen" } });
    expect((await sim.run("status")).warnings).toEqual([]);
    expect(machinesLog(sim)).toEqual(["take v1", "destroy v2"]);
  });
});

describe("the other commands", () => {
  test("status shows the spare, and warns once it has expired", async () => {
    const sim = await prepared();
    const { spare, warnings } = await sim.run("status");

    expect([spare.version, spare.machines[0].id, warnings]).toEqual([null, sim.machine("spare").id, []]);
    expect(Date.parse(spare.expiresAt) - Date.parse(spare.since)).toBe(24 * HOUR);
    await expire(sim);
    expect(await sim.run("status")).toMatchObject({ outcome: "ok", warnings: [saying(/older than.*cutover prune/)] });
  });

  test("logs says how to get a spare if there is none", async () => {
    expect((await (await running()).run("logs", "spare")).error.hint).toContain("cutover prepare");
  });

  test("plan says whether the spare would be taken, and leaves it as it is", async () => {
    const sim = await prepared();
    const plan = async () => (await sim.run("plan", "v2")).plan.steps.join("\n");

    const [fitting, misfit] = [await plan(), (resize(sim), await plan())];

    expect(fitting).toMatch(/Take the spare .* for v2/);
    expect(fitting).not.toMatch(/Create a machine/);
    expect(misfit).toMatch(/Give up the spare .*other machine settings[^]*Create a machine[^]*Destroy the spare/);
    expect(misfit).not.toMatch(/Take the spare/);
    expect([sim.log, (await sim.run("status")).spare.ready]).toEqual([[], true]);
  });

  test("prune keeps the spare until it has expired, and calls no hook for it", async () => {
    const sim = await prepared({ hooks: hooks("beforeDestroy") });
    const { pruned, spare } = await sim.run("prune");
    expect(pruned).toEqual([]);

    await expire(sim);

    expect((await sim.run("prune", undefined, { dryRun: true })).pruned).toMatchObject([{ id: spare.id }]);
    expect(await sim.run("prune")).toMatchObject({ outcome: "ok", pruned: [{ id: spare.id }], spare: null });
    expect(sim.log).toEqual(["destroy spare"]);
  });

  test("a canary that may act removes a spare that has expired, and makes none unasked", async () => {
    const sim = await prepared();
    await expire(sim);

    expect(await sim.run("canary", undefined, { rollback: true })).toMatchObject({ outcome: "healthy", spare: null });
    expect(sim.log).toEqual(["destroy spare"]);
  });

  test.each([[["v1"]], [[]]])("destroy names the spare and removes it, with %j live", async (versions) => {
    const sim = await prepared({}, versions);

    const result = await sim.run("destroy", undefined, { yes: true });

    expect(result).toMatchObject({ outcome: "destroyed", owned: expect.arrayContaining([saying(/^the spare/)]) });
    expect([sim.versions(), sim.cloud.stacks.size]).toEqual([[], 0]);
  });

  test("`state move` carries the spare along, and the next deploy takes it", async () => {
    const sim = await prepared();
    const places = new Places();
    for (const [key, stored] of sim.objects) places.objects(DISK).set(key, stored);

    expect(await places.move(DISK, "/mnt/other")).toMatchObject({ outcome: "ok", spare: { ready: true } });

    sim.objects.clear();
    for (const [key, stored] of places.objects("/mnt/other")) sim.objects.set(key, stored);
    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed" });
    expect(machinesLog(sim)).toEqual(["take v2", "destroy v1"]);
  });

  test.each([undefined, "percent"] as const)(
    "one that went live after a backup can be adopted: %s",
    async (balancer) => {
      const sim = await new Simulation({ config: service(), balancer }).deployed("v1");
      await sim.run("prepare");
      const backup = sim.copyStore({ stacks: false });
      await sim.deployed("v2");
      sim.useStore(backup);
      await sim.pass(LATEST_EFFECT_MS);

      expect(await sim.run("adopt")).toMatchObject({ outcome: "ok", live: { version: "v2" }, spare: null });
      await sim.run("deploy", "v3");
      // This store cannot stop the workers that the other has started, so v3's wait.
      expect([sim.cloud.serving(), sim.services.working()]).toEqual(["v3", ["v2"]]);
    },
  );

  test("a spare that a person gave the address to is neither taken nor destroyed, also once it is adopted", async () => {
    const sim = await prepared();
    const { id } = sim.machine("spare");
    sim.cloud.moveByHand(id);
    await expire(sim);

    for (const [command, argument] of [["deploy", "v2"], ["prepare"], ["prune"]])
      expect(await sim.run(command, argument)).toMatchObject({ outcome: "attention", error: { code: "drift" } });
    expect(await sim.run("adopt")).toMatchObject({ outcome: "ok", spare: null, live: { machines: [{ id }] } });
    expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "deployed" });
    await sim.run("prune");
    expect([sim.cloud.machines.has(id), sim.spares.taken]).toEqual([true, 0]);
  });
});
