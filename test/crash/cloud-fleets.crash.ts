// Fleets behind each cloud's balancer, through the built CLI. They wait as the real ones make cutover wait.
import { projectOn } from "../support/clouds/cloud-project.js";
import { describeDigitalOcean, describeEc2, useCloud } from "../support/clouds/each-cloud.js";
import { theirAlb, theirBalancer } from "../support/clouds/their-balancers.js";
import { startDigitalOcean } from "../support/digitalocean/start.js";
import { startEc2 } from "../support/ec2/start.js";
import { get } from "../support/load.js";
import { runAndKill, when } from "./kill.js";

const LOAD = { clients: 4, slowClients: 2, slowMs: 300, keepAlive: true, limitMs: 900_000 };
const firewall = { checksFrom: ["127.0.0.0/8"] };
const steps = [{ weight: 25, pause: true }];
const sharesIn = ({ traffic }) => traffic.map(({ version, percent }) => `${version} ${percent}`);

/** A first deploy that is killed while the balancer is made, a replacement, an abort, a rollback, and the end. */
async function lifeCycle(cloud, balancer: unknown, share: number, environment = {}) {
  const { project, deploy, versions } = await projectOn(cloud, {
    options: { count: 2, balancer },
    environment: { steps, keepBlue: "1h", ...environment },
  });
  const creating = cloud.inject("allocate", "held-reply");
  await runAndKill(
    project,
    ["deploy", "v1"],
    when(() => creating.hits > 0),
    "runner",
  );
  await creating.release();
  const { url, leftovers } = await deploy("v1");
  const load = project.load(LOAD, url);

  expect(sharesIn(await deploy("v2", "staged"))).toEqual([`v1 ${Number((100 - share).toFixed(2))}`, `v2 ${share}`]);
  await load.sees("v2");
  await project.expectOutcome("healthy", ["canary"]);
  await project.expectOutcome("deployed", ["promote"]);
  await deploy("v3", "staged");
  expect(sharesIn(await project.expectOutcome("aborted", ["abort"]))).toEqual(["v2 100"]);
  await project.expectOutcome("restored", ["rollback", "v1"]);

  expect([(await get(url)).version, versions(), leftovers, (await load.stop()).failures]).toEqual([
    "v1",
    ["v1", "v1"],
    [],
    [],
  ]);
  await project.expectOutcome("destroyed", ["destroy", "--yes"]);
  expect([await cloud.inventory(), project.stacks()]).toEqual([[], []]);
}

describeEc2("behind an ALB", () => {
  const cloud = useCloud(startEc2);
  const deregistrationDelay = "1s";

  test("a fleet lives its whole life with no failed request, though the traffic lags the API", async () => {
    cloud.settings.lagMs = 2000;
    await lifeCycle(cloud, { deregistrationDelay }, 25, { drain: "1s" });
  });

  test("a listener that exists is taken over in steps, in its own zones, and can be given back", async () => {
    const { listenerArn, host, server } = await theirAlb(cloud);
    const { project, deploy } = await projectOn(cloud, {
      options: { count: 2, balancer: { listenerArn, deregistrationDelay }, firewall },
      environment: { steps },
    });
    const load = project.load(LOAD, `http://${host}:${cloud.port}`);

    expect(sharesIn(await deploy("v1", "staged"))).toEqual(["theirs 75", "v1 25"]);
    const { live } = await project.expectOutcome("deployed", ["promote"]);
    expect(new Set(live.machines.map(({ id }) => cloud.machine(id).created.SubnetId)).size).toBe(2);
    const { url } = await project.expectOutcome("restored", ["rollback"]);
    await project.expectOutcome("destroyed", ["destroy", "--yes"]);

    expect([(await get(url)).version, (await load.stop()).failures]).toEqual(["theirs", []]);
    expect(cloud.machines().map(({ id }) => id)).toEqual([server]);
  });

  test("CloudWatch's counts roll back a release whose checks pass", async () => {
    const environment = { steps: [{ weight: 50, for: "10m" }], maxErrorRate: "2%", watch: "0s", interval: "1s" };
    const { project, deploy } = await projectOn(cloud, { options: { balancer: { deregistrationDelay } }, environment });
    const { url } = await deploy("v1");
    project.load(LOAD, url);

    const running = project.start(["deploy", "v2"]);
    const stop = when(() => cloud.machines().length > 1)(
      () => (cloud.machines().at(-1).failsOn = (request) => request.url.includes("ms=")),
    );
    const { result } = await running.finished.finally(stop);

    expect(result).toMatchObject({ outcome: "rolled-back", analysis: [{ verdict: "fail", blue: { errors: 0 } }] });
  });
});

describeDigitalOcean("behind a load balancer", () => {
  const cloud = useCloud(startDigitalOcean);

  test("a fleet lives its whole life with no failed request, at the nearest share", () =>
    lifeCycle(cloud, true, 33.33, { drain: "1s" }));

  test("one that has somebody else's droplets is used only after `adopt`, and they are never destroyed", async () => {
    const theirs = [
      await cloud.byHand.build("theirs", { tags: ["web"] }),
      await cloud.byHand.build("theirs", { tags: ["web"] }),
    ];
    const { id, host } = await theirBalancer(cloud, { tag: "web" });
    const { project, deploy } = await projectOn(cloud, {
      options: { balancer: { id }, firewall },
      environment: { steps },
    });
    const load = project.load(LOAD, `http://${host}:${cloud.port}`);

    await deploy("v1", "attention");
    await project.expectOutcome("ok", ["adopt"]);
    expect((await project.expectOutcome("ok", ["plan", "v1"])).plan.steps.join("\n")).toContain("33.33%");
    const { url } = await project.expectOutcome("deployed", ["deploy", "v1", "--full"]);
    expect([(await get(url)).version, (await load.stop()).failures]).toEqual(["v1", []]);
    await project.expectOutcome("destroyed", ["destroy", "--yes"]);

    expect(await cloud.inventory()).toEqual([...theirs, "theirs"]);
  });
});
