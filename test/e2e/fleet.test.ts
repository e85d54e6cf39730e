// Fleets on the local platform, behind real HAProxy.
import { matrixTest } from "../support/matrix.js";
import { createProject } from "../support/project.js";
import { describeWithHaproxy } from "../support/tools.js";
import { until } from "../support/until.js";

const LOAD = { clients: 8, slowClients: 2, slowMs: 200, keepAlive: true, pauseMs: 5 };

describeWithHaproxy("a fleet", () => {
  test("is replaced in steps with no failed request, and a release whose checks pass is caught by real ones", async () => {
    const steps = [
      { weight: 20, for: "2s" },
      { weight: 50, pause: true },
    ];
    const project = await createProject({
      local: { count: 2, balancer: true },
      environment: { steps, minRequests: 10 },
    });
    const run = project.expectOutcome.bind(project);
    await run("deployed", ["deploy", "v1"]);
    const load = project.load(LOAD);

    const paused = await run("staged", ["deploy", "v2"]);
    expect(paused.traffic.map(({ percent }) => percent)).toEqual([50, 50]);
    expect(paused.analysis).toMatchObject([{ weight: 20, verdict: "pass", green: { errors: 0 }, blue: { errors: 0 } }]);
    expect((await project.run(["status"], { json: false })).stdout).toMatch(/Serving +50% v\d \(.*\), 50% v\d/);
    const { live, leftovers } = await run("deployed", ["promote"]);
    expect([(await load.stop()).failures, leftovers]).toEqual([[], []]);
    expect(project.machines().map(({ release }) => release)).toEqual([live.id, live.id]);

    project.configure({ environment: { steps: [{ weight: 20, for: "1m" }] } });
    project.load(LOAD);
    const { code, stdout, stderr } = await project.run(["deploy", "v3-flaky"], { json: false });
    expect([code, await project.serving(), project.machines().length]).toEqual([4, "v2", 2]);
    expect(stdout + stderr).toMatch(/20% +fail: new release failed [1-9]\d* of \d+ requests, old release failed 0 of/);
  });

  matrixTest(
    "with no visitors it is inconclusive, whatever cutover's own probes saw, until somebody decides",
    async () => {
      const environment = { steps: [{ weight: 50, for: "2s" }], minRequests: 5 };
      const project = await createProject({ local: { balancer: true }, environment });
      await project.expectOutcome("deployed", ["deploy", "v1"]);

      const { code, result } = await project.run(["deploy", "v2"]);
      expect([code, result.analysis]).toMatchObject([7, [{ verdict: "inconclusive", green: { requests: 0 } }]]);
      await project.expectOutcome("healthy", ["canary"]);
      await project.expectOutcome("aborted", ["abort"]);
      expect([await project.serving(), project.machines().length]).toEqual(["v1", 1]);

      project.configure({ local: { count: 3 } });
      expect((await project.expectOutcome("deployed", ["deploy", "v1", "--full"])).live.machines).toHaveLength(3);
      await project.expectOutcome("destroyed", ["destroy", "--yes"]);
      expect(project.processes()).toEqual([]);
    },
  );

  matrixTest("a runner that has lost its store adopts the fleet, and deploys past it", async () => {
    const local = { count: 2, balancer: true };
    const first = await createProject({ local });
    await first.expectOutcome("deployed", ["deploy", "v1"]);
    const second = await createProject({ local, sameHostAs: first });
    const load = first.load(LOAD);

    await second.expectOutcome("attention", ["deploy", "v2"]);
    expect((await second.expectOutcome("ok", ["adopt"])).live).toMatchObject({ version: "v1", adopted: true });
    await second.expectOutcome("deployed", ["deploy", "v2"]);
    expect(await second.serving()).toBe("v2");
    await second.expectOutcome("restored", ["rollback"]);

    expect([await second.serving(), (await load.stop()).failures]).toEqual(["v1", []]);
  });

  matrixTest("a floating address cannot become a balancer in place, and goes on serving", async () => {
    const project = await createProject();
    await project.expectOutcome("deployed", ["deploy", "v1"]);
    project.configure({ local: { balancer: true } });

    const { error } = await project.expectOutcome("invalid", ["deploy", "v2"]);

    expect([error.code, error.hint, await project.serving()]).toEqual([
      "settings-changed",
      expect.stringContaining("point DNS"),
      "v1",
    ]);
  });
});

test("with no key set, a release that fails real requests is taken back, and a canary reports failures that start later", async () => {
  const project = await createProject({ environment: { keepBlue: "1h" } });
  await project.expectOutcome("deployed", ["deploy", "v1"]);
  const { report } = project.load({ clients: 4, pauseMs: 5 });
  await project.expectOutcome("deployed", ["deploy", "v2"]);
  project.configure({ environment: { keepBlue: "1h", watch: "1m" } });

  const { analysis } = await project.expectOutcome("rolled-back", ["deploy", "v3-flaky"]);

  expect([analysis, await project.serving()]).toMatchObject([[{ verdict: "fail", blue: { errors: 0 } }], "v2"]);
  await project.expectOutcome("healthy", ["canary"]);
  const failed = report.failures.length;
  project.setFault("v2", "flaky");
  await until("visitors have failed", () => report.failures.length > failed + 30);
  const { error } = await project.expectOutcome("rolled-back", ["canary", "--rollback"]);
  expect([error.code, await project.serving()]).toEqual(["requests-failing", "v1"]);
});

matrixTest("maxErrorRate takes a single machine's address back when it drops real requests", async () => {
  const project = await createProject({ environment: { maxErrorRate: "2%", watch: "1s", minRequests: 10 } });
  await project.expectOutcome("deployed", ["deploy", "v1"]);
  project.configure({ environment: { watch: "1m" } });
  project.load({ clients: 4, pauseMs: 5 });

  const { error } = await project.expectOutcome("rolled-back", ["deploy", "v2-dropping"]);

  expect([error.message, await project.serving()]).toEqual([expect.stringContaining("maxErrorRate is 2%"), "v1"]);
});
