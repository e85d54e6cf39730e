import { AlbCounts } from "../../src/platforms/ec2/alb-counts.js";
import {
  describeDigitalOcean,
  describeEc2,
  ENVIRONMENT_ID,
  openParts,
  useCloud,
} from "../support/clouds/each-cloud.js";
import { THEIR_HOST, theirAlb, theirBalancer } from "../support/clouds/their-balancers.js";
import { startDigitalOcean } from "../support/digitalocean/start.js";
import { valuesOf } from "../support/ec2/client.js";
import { startEc2 } from "../support/ec2/start.js";
import { get } from "../support/load.js";
import { until } from "../support/until.js";
import { balancerContract, driving } from "./balancer-contract.js";

const signal = new AbortController().signal;

async function rigOn(cloud, address, options: object, endpoint = {}) {
  const direct = { protocol: "http", port: cloud.port };
  const { router } = await openParts(cloud, options, { endpoint: { ...direct, direct, ...endpoint } });
  const rig = {
    ...{ router, address, direct, environmentId: ENVIRONMENT_ID, url: `http://${address.host}:${cloud.port}` },
    build: async (version: string) => ({ id: await cloud.byHand.build(version), host: null }),
    sicken: (_: string, id: string) => void (cloud.machine(id).behaviour = "sick"),
  };
  return { ...rig, ...driving(rig) };
}

describeEc2("an ALB", () => {
  const cloud = useCloud(startEc2);
  const deregistrationDelay = "2s";

  async function open(key: "listenerArn" | "ruleArn" = "listenerArn", endpoint = {}) {
    const theirs = await theirAlb(cloud);
    const balancer = { [key]: theirs[key], deregistrationDelay };
    return { theirs, ...(await rigOn(cloud, { host: theirs.host, id: theirs[key] }, { balancer }, endpoint)) };
  }

  balancerContract(open, "percent");

  test("a rule is all that changes on a balancer that is shared", async () => {
    const { theirs, attached, route, detach, url } = await open("ruleArn");
    const ours = () => get(url, { headers: { host: THEIR_HOST } });
    const pool = await attached("v1");

    await route([pool, 100]);
    expect([(await ours()).version, (await get(url)).version]).toEqual(["v1", "theirs"]);
    await detach(pool, true);

    expect([(await ours()).status, (await get(url)).version]).toEqual([503, "theirs"]);
    expect(await cloud.otherResources()).toEqual([theirs.balancerArn, theirs.groupArn]);
    expect(cloud.calls().map(({ name }) => name)).not.toContain("ModifyListener");
  });

  test("a group that is not ours loses its share, and is neither drained nor deleted", async () => {
    const { theirs, attached, route, detach, shares, versionAt } = await open();
    const adopted = { release: "r0-adopted", name: "their-group", machines: [{ id: "their-group", host: null }] };
    const pool = await attached("v1");
    expect(await shares(adopted, pool)).toEqual([100, 0]);
    await route([pool, 100]);

    expect(await detach(adopted, true)).toBeNull();

    expect(valuesOf(await cloud.alb("DescribeTargetHealth", { TargetGroupArn: theirs.groupArn }), "State")).toEqual([
      "healthy",
    ]);
    expect([await route([adopted, 100]), await versionAt()]).toEqual([{ outcome: "done" }, "theirs"]);
  });

  test("a group of theirs that has been emptied gets no traffic back, and two that share it are refused", async () => {
    const { theirs, attached, route, versionAt, router } = await open();
    const adopted = { release: "r0-adopted", name: "their-group", machines: [{ id: "their-group", host: null }] };
    const pool = await attached("v1");
    await route([adopted, 95], [pool, 5]);
    await expect(router.preflight(null, signal)).rejects.toThrow("several target groups");
    await route([pool, 100]);
    await cloud.alb("DeregisterTargets", { TargetGroupArn: theirs.groupArn, Targets: [{ Id: theirs.server }] });

    expect(await route([adopted, 100])).toMatchObject({
      outcome: "refused",
      reason: expect.stringContaining("no machines left"),
    });
    expect(await versionAt()).toBe("v1");
  });

  test("a move is one write, which is never repeated, and one that was not sent is refused", async () => {
    const { attached, route } = await open();
    const pool = await attached("v1");
    cloud.resetFaults();

    cloud.inject("move", "lost-reply");
    expect([(await route([pool, 100])).outcome, cloud.calls("move").length]).toEqual(["unknown", 1]);
    cloud.inject("move", "throttled");
    expect(await route([pool, 100])).toMatchObject({ outcome: "refused", retryAfterMs: 1000 });
    cloud.inject("move", { status: 200, body: "<html>Sign in</html>" });
    expect((await route([pool, 100])).outcome).toBe("unknown");
    cloud.inject("holder", "forbidden");
    expect(await route([pool, 100])).toMatchObject({
      outcome: "refused",
      reason: expect.stringContaining("elasticloadbalancing:DescribeListeners"),
    });
  });

  test("an attach that was cut off after making the group is finished by the next", async () => {
    const { poolOf, attach } = await open();
    const pool = await poolOf("v1");
    cloud.inject("move", "server-error");

    await expect(attach(pool)).rejects.toMatchObject({ transient: true });
    await until("it is healthy", async () => (await attach(pool)) === null);

    expect(cloud.calls().filter(({ name }) => name === "CreateTargetGroup")).toHaveLength(1);
  });

  test("a listener that the checks would miss, and stickiness, are refused in preflight", async () => {
    const { router, theirs } = await open("listenerArn", { protocol: "https", port: 443 });
    await expect(router.preflight(null, signal)).rejects.toMatchObject({
      outcome: "invalid",
      hint: expect.stringContaining(`port to ${cloud.port}`),
    });

    const ForwardConfig = {
      TargetGroups: [{ TargetGroupArn: theirs.groupArn, Weight: 1 }],
      TargetGroupStickinessConfig: { Enabled: true, DurationSeconds: 60 },
    };
    await cloud.alb("ModifyListener", {
      ListenerArn: theirs.listenerArn,
      DefaultActions: [{ Type: "forward", ForwardConfig }],
    });
    await expect(router.preflight(null, signal)).rejects.toThrow("stickiness");
  });

  test("a group is charged with its 5xx and its unanswered requests, over the whole minutes that have settled", async () => {
    const prefix = "arn:aws:elasticloadbalancing:us-east-1:123456789012";
    const [balancer, green, blue] = ["loadbalancer/app/a/1", "targetgroup/green/2", "targetgroup/blue/3"].map(
      (end) => `${prefix}:${end}`,
    );
    const at = (time: string) => new Date(`2030-01-01T10:${time}Z`);
    const record = (group: string, time: string, ...statuses) =>
      statuses.forEach((status) => cloud.metrics.count(balancer, group, status, at(time)));
    record(green, "00:40", 500, 500);
    record(green, "01:10", 200, 404, 500, null, null);
    // The balancer's own errors are no more than green's, so blue's WebSocket is not taken for one in the next minute.
    record(blue, "01:20", 200, 302);
    record(blue, "02:20", 200, 101);
    record(green, "03:10", 500);
    const counts = new AlbCounts(cloud.options);
    const read = (group: string, time: string, cursor?: string) =>
      counts.requests(balancer, group, { lastMs: +at(time) - +at("00:30"), cursor }, at(time), signal);

    const early = await read(green, "03:59");
    const settled = await read(green, "05:01", early.cursor);

    expect([early.slices, (await read(green, "05:59", settled.cursor)).slices]).toEqual([[], []]);
    expect(settled.slices).toMatchObject([{ requests: 5, errors: 3, clientErrors: 1 }]);
    expect(cloud.calls()).toHaveLength(1);
    expect((await read(blue, "05:01")).slices).toMatchObject(Array(2).fill({ requests: 2, errors: 0 }));
  });
});

describeDigitalOcean("a load balancer", () => {
  const cloud = useCloud(startDigitalOcean);

  async function open(members: object = { tag: "web" }, options = {}) {
    const address = await theirBalancer(cloud, members);
    return rigOn(cloud, address, { balancer: { id: address.id }, ...options });
  }

  balancerContract(open, "machines");

  test("droplets that are listed by id are replaced without one that was deleted, and no setting is written", async () => {
    const old = await cloud.byHand.build("theirs");
    const { poolOf, route, versionAt, router, address } = await open({ droplet_ids: [Number(old)] });
    const pool = await poolOf("v1", 2);
    await cloud.byHand.delete(pool.machines[1].id);

    expect([await route([pool, 100]), await versionAt()]).toEqual([{ outcome: "done" }, "v1"]);

    expect(await router.read(address, signal)).toEqual({ [pool.machines[0].id]: 100 });
    expect(
      cloud
        .calls()
        .filter(({ name }) => !name.startsWith("GET"))
        .map(({ name }) => name),
    ).toEqual(["POST", "DELETE"].map((method) => `${method} /v2/load_balancers/${address.id}/droplets`));
  });

  test("going back takes nothing out until the droplets that return have had time to join", async () => {
    const { poolOf, route, answersOf, url } = await open();
    const [blue, green] = [await poolOf("v1", 2), await poolOf("v2")];
    await route([green, 50], [{ ...blue, machines: blue.machines.slice(0, 1) }, 50]);

    await route([blue, 100]);

    const machines = new Set();
    for (let count = 0; count < 40; count++) machines.add(JSON.parse((await get(url)).body).machine);
    expect([machines.size, await answersOf("v1", 5)]).toEqual([2, 5]);
  });

  test("a move that has added droplets and could not remove the others is not called refused", async () => {
    const old = await cloud.byHand.build("theirs", { tags: ["web"] });
    const { poolOf, router, address, environmentId } = await open();
    const pool = await poolOf("v1");
    cloud.settings.missingScopes = ["tag:delete"];
    const handover = { isWayBack: true, isAnswering: async () => true };

    const answer = await router.route(
      { environmentId, address, targets: [{ ...pool, percent: 100 }], handover },
      signal,
    );

    expect(answer).toMatchObject({ outcome: "unknown", reason: expect.stringContaining("tag:delete") });
    expect(await router.read(address, signal)).toEqual({ [old]: 50, [pool.machines[0].id]: 50 });
  });

  test("preflight warns that a program of the user's must leave the balancer's tag to cutover", async () => {
    const { router, address } = await open({ tag: "web" }, { program: { dir: "infra" } });
    expect(await router.preflight(address, signal)).toEqual([expect.stringMatching(/"web".*before its checks/)]);
  });

  test.each([
    ["more droplets than a list of ids takes", { droplet_ids: [] }, { count: 6 }, "a replacement needs 12"],
    ["its own tag among the droplets'", { tag: "web" }, { tags: ["Web"] }, "would have traffic before its checks"],
    ["another region", { tag: "web" }, { region: "ams3" }, "not a regional balancer in ams3"],
    ["droplets of somebody else", { tag: "theirs" }, {}, 'by removing their tag "theirs"'],
  ])("preflight refuses %s", async (_, members, options, message) => {
    await cloud.byHand.build("theirs", { tags: ["theirs"] });
    const { router } = await open(members, options);

    await expect(router.preflight(null, signal)).rejects.toThrow(message);
  });
});
