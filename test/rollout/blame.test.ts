// A release is rejected only for a fault of its own.
import { service, SSH } from "../simulation/world/remote.js";
import { Simulation } from "../simulation/world/simulation.js";

async function withLive(config: object = service()) {
  return new Simulation({ config }).deployed("v1");
}

test.each([
  ["the package manager's lock is never freed", "upgrade", "docker-failed", /holds the package manager's lock/],
  ["the vendor's script never ends", "vendor", "boot-failed", /the cloud's own set-up/],
  ["the disk is full", "disk", "disk-full", /disk is full/],
  ["Docker stops", "docker", "docker-failed", /Docker has stopped/],
  ["sudo refuses", "sudo", "machine-refused", /failed on its machine/],
])("if %s, the deploy is an error, and the same command works later", async (_, fault, code, cause) => {
  const sim = await withLive();
  sim.failing.add(`${fault} v2`);

  const { outcome, error, live, leftovers } = await sim.run("deploy", "v2");

  expect([outcome, error.code, live.version, leftovers]).toEqual(["error", code, "v1", []]);
  expect(error.message).toMatch(/^v2 .* met a fault that is not its own: /);
  expect(error.message).toMatch(cause);
  sim.failing.clear();
  expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
});

test.each(["slow upgrade", "slow vendor"])("a %s that outlasts healthyDeadline is waited for", async (fault) => {
  const sim = await withLive();
  sim.failing.add(`${fault} v2`);
  const startedAt = sim.scheduler.now;

  expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
  expect(sim.scheduler.now - startedAt).toBeGreaterThan(2 * sim.config.healthyDeadlineMs);
});

test("the checks of a boot script get their whole time once the vendor's script has ended", async () => {
  const sim = await withLive(SSH);
  sim.failing.add("slow vendor sick").add("vendor sick-2");
  const startedAt = sim.scheduler.now;

  expect((await sim.run("deploy", "sick")).error.code).toBe("checks-failed");
  expect(sim.scheduler.now - startedAt).toBeGreaterThan(2.5 * sim.config.healthyDeadlineMs);
  expect(await sim.run("deploy", "sick-2")).toMatchObject({ outcome: "error", error: { code: "boot-failed" } });
});

test.each([
  ["a cloud's machine that stops is the cloud's fault", { outlivesApp: true }, "error"],
  ["a machine that is only its app's process is the release's", {}, "rejected"],
])("%s", async (_, platform, outcome) => {
  const sim = Object.assign(await withLive({}), { platform });

  expect(await sim.run("deploy", "dead")).toMatchObject({ outcome, error: { code: "machine-died" } });
});

test("a machine that the cloud never starts is the cloud's fault", async () => {
  const sim = await withLive({});
  const locate = async (id: string) => (id === "m1" ? { state: "running", host: id } : { state: "starting" });
  sim.platform = { outlivesApp: true, locate };

  expect(await sim.run("deploy", "v2")).toMatchObject({ outcome: "error", error: { code: "machine-timeout" } });
});

test("a machine that the cloud reports as stopped only after its app has exited is the cloud's fault", async () => {
  const sim = Object.assign(await withLive(), { platform: { outlivesApp: true } });
  sim.failing.add("shutdown sick");

  expect(await sim.run("deploy", "sick")).toMatchObject({ outcome: "error", error: { code: "machine-died" } });
});

test.each([
  ["passes its own checks is not to blame", undefined, "error", "not-healthy"],
  ["has lost its machine is not to blame", "dead", "error", "machine-died"],
  ["now fails its own checks is rejected", "sick", "rejected", "checks-failed"],
] as const)("a release that the balancer finds unhealthy, and that %s", async (_, ailment, outcome, code) => {
  const sim = await new Simulation({ balancer: "percent" }).deployed("v1");
  sim.platform = { outlivesApp: true };
  sim.failing.add("attach");
  const deploying = sim.start("deploy", "v2");
  await sim.until(() => sim.cloud.balancer.pools.size === 2);
  sim.machine("v2").ailment = ailment ?? sim.machine("v2").ailment;

  expect(await sim.finish(deploying)).toMatchObject({ outcome, error: { code }, live: { version: "v1" } });
});

test("a machine that goes silent during its checks is not the release's fault", async () => {
  const sim = await withLive();
  const deploying = sim.start("deploy", "v2");
  await sim.until(() => sim.machine("v2")?.inside.isServing);
  sim.machine("v2").isPortClosed = true;
  await sim.pass(20);
  sim.failing.add("ssh v2");

  await sim.finish(deploying);

  expect(deploying.result).toMatchObject({ outcome: "error", error: { code: "ssh-unreachable" } });
});

test("another open port fails nothing, until the time for the checks is up", async () => {
  const sim = await withLive();
  sim.failing.add("port v2").add("port sick");

  expect((await sim.run("deploy", "v2")).outcome).toBe("deployed");
  expect(await sim.run("deploy", "sick")).toMatchObject({ outcome: "rejected", error: { code: "wrong-port" } });
});

test("a kill for memory is named when the checks fail in the watch, and by the canary", async () => {
  const sim = await withLive();
  sim.failing.add("memory fragile").add("memory v1");

  const watched = await sim.run("deploy", "fragile");
  const recovered = await sim.run("canary");
  sim.cloud.sicken(sim.machine("v1"));
  const failing = await sim.run("canary");

  const named = expect.stringContaining("the app ran out of memory");
  expect(watched).toMatchObject({ outcome: "rolled-back", error: { message: named, hint: "Give it more." } });
  expect(recovered).toMatchObject({ outcome: "healthy", warnings: [named] });
  expect(failing).toMatchObject({ outcome: "attention", error: { code: "checks-failed", message: named } });
});

test("a canary that goes back says what it saw on the machine, and does not take its removal for a death", async () => {
  const [starved, plain] = await Promise.all(
    [1, 2].map(() => new Simulation({ config: { ...service(), keepBlueMs: 3_600_000 } }).deployed("v1", "v2")),
  );
  starved.failing.add("memory v2");
  const said = [];

  for (const sim of [starved, plain]) {
    sim.cloud.sicken(sim.machine("v2"));
    const { live, error, warnings } = await sim.run("canary", undefined, { rollback: true });
    said.push([live.version, error?.message, ...warnings].join(" "));
  }

  expect(said[0]).toMatch(/^v1 .*the app ran out of memory/);
  expect(said[1]).not.toMatch(/^v2|not its own/);
});
