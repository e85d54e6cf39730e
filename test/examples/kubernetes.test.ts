import { createCustomProject, examplePlatform } from "../support/kubernetes/project.js";
import { get } from "../support/load.js";
import { matrixTest } from "../support/matrix.js";

test("the Kubernetes example keeps its release through a stalled rollout, and then replaces it", async () => {
  const { project, cluster } = await createCustomProject();
  const { url } = await project.expectOutcome("deployed", ["deploy", "v1"]);
  const load = project.load({}, url);

  cluster.isFull = true;
  const stalled = await project.run(["deploy", "v2"]);
  expect(stalled.code).not.toBe(0);
  expect(stalled.result.error.message).toContain("timed out waiting to be Ready");
  expect(cluster.versions()).toEqual(["v1"]);
  cluster.isFull = false;

  project.configure({ environment: { switchDeadline: "60s" } });
  await project.expectOutcome("deployed", ["deploy", "v2"]);
  expect((await get(url)).version).toBe("v2");
  expect(cluster.versions()).toEqual(["v2"]);
  await project.expectOutcome("unchanged", ["deploy", "v2"]);
  expect((await load.stop()).failures).toEqual([]);

  await project.expectOutcome("destroyed", ["destroy", "--yes"]);
  expect([cluster.list(), project.stacks()]).toEqual([[], []]);
});

matrixTest(
  "the Kubernetes example keeps its release through a missing image and a stuck proxy, and then replaces it",
  async () => {
    const { project, cluster } = await createCustomProject();
    const { url } = await project.expectOutcome("deployed", ["deploy", "v1"]);
    const load = project.load({}, url);

    const missing = await project.run(["deploy", "v2-missing"]);
    expect(missing.code).not.toBe(0);
    expect(missing.result).toMatchObject({ live: { version: "v1" }, leftovers: [] });
    expect(missing.result.error.message).toContain("manifest for the tag v2-missing not found");
    expect(cluster.versions()).toEqual(["v1"]);

    cluster.isProxyStuck = true;
    project.configure({ environment: { switchDeadline: "15s" } });
    const stuck = await project.expectOutcome("rolled-back", ["deploy", "v2"]);
    expect(stuck.live.version).toBe("v1");
    expect(cluster.versions()).toEqual(["v1"]);
    cluster.isProxyStuck = false;

    project.configure({ environment: { switchDeadline: "60s" } });
    await project.expectOutcome("deployed", ["deploy", "v2"]);
    expect([(await get(url)).version, cluster.versions(), (await load.stop()).failures]).toEqual(["v2", ["v2"], []]);
  },
);

test("with only its two programs, a custom platform deploys, and goes back from a switch that failed half-way", async () => {
  const lookups = ["holder", "locate", "logs", "findMachines", "removeMachine"];
  const platform = examplePlatform(lookups.map((name) => `${name}: undefined`).join(", "));
  const { project, cluster } = await createCustomProject({ platform });
  const { url } = await project.expectOutcome("deployed", ["deploy", "v1"]);

  cluster.intercept = async (method, parameters) => {
    if (method !== "apply" || parameters.object.spec.type !== "LoadBalancer") return;
    cluster.intercept = undefined;
    await cluster.apply(parameters);
    throw new Error("the connection was reset");
  };
  const { code, result } = await project.run(["deploy", "v2"]);
  expect(code).not.toBe(0);
  expect(result.error.message).toContain("the connection was reset");
  expect((await get(url)).version).toBe("v1");
  expect(cluster.versions()).toEqual(["v1"]);
});
