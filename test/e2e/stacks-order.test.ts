import { rmSync } from "node:fs";
import { matrixTest } from "../support/matrix.js";
import { code } from "../support/project.js";
import { until } from "../support/until.js";
import { projectWithThings, stack, things } from "./stacks-project.js";

test("a stack starts after the one beneath it is ready and goes before it, across kills and a delete that hangs", async () => {
  const ready = code(
    `({ outputs }) => { writeFileSync("asked", ""); return existsSync(outputs.controller.id + ".up"); }`,
  );
  const stacks = [
    stack("controller", "release", `({ version }) => ({ id: new Thing("controller-" + version).id })`, { ready }),
    stack("ingress", "release", `({ version }) => { new Thing("ingress-" + version); }`),
  ];
  const project = await projectWithThings({ environment: { stacks } });
  const startUntil = async (file, args) => {
    const running = project.start(args);
    await until(`${file} is written`, () => {
      if (!running.isRunning()) throw new Error(running.output.stderr);
      try {
        return rmSync(project.path(file)) ?? true;
      } catch {
        return false;
      }
    });
    return running;
  };

  const first = await startUntil("asked", ["deploy", "v1"]);
  first.killGroup();
  await first.finished;
  rmSync(project.path("asked"), { force: true });
  const second = await startUntil("asked", ["deploy", "v1"]);
  expect(things(project)).toEqual(["controller-v1"]);
  project.write("controller-v1.up", "");
  expect((await second.finished).result.outcome).toBe("deployed");
  await project.expectOutcome("unchanged", ["deploy", "v1"]);

  project.write("controller-v2.up", "");
  project.write("delete-ingress-v1.hang", "");
  const third = await startUntil("delete-ingress-v1.pid", ["deploy", "v2"]);
  third.killGroup();
  await third.finished;
  project.configure({ environment: { timeouts: { destroy: "3s" } } });
  const { leftovers } = await project.expectOutcome("deployed", ["deploy", "v2"]);
  expect(leftovers).toMatchObject([
    { version: "v1", stacks: [expect.stringMatching(/controller$/), expect.stringMatching(/ingress$/)] },
  ]);
  expect(leftovers[0].reason).toContain("3s");
  expect(things(project)).toEqual(["controller-v1", "controller-v2", "ingress-v1", "ingress-v2"]);
  expect(await project.serving()).toBe("v2");

  rmSync(project.path("delete-ingress-v1.hang"));
  project.configure({ environment: { stacks: undefined, timeouts: undefined } });
  await project.expectOutcome("destroyed", ["destroy", "--yes"]);
  const [{ steps }] = (await project.expectOutcome("ok", ["history"])).runs;
  expect(steps.map(({ name }) => name).join()).toMatch(/destroy,destroy ingress,destroy controller/);
  expect([things(project), project.stacks(), project.machines()]).toEqual([[], [], []]);
});

matrixTest("a release stack that failed half way is discarded, and the retry builds it under a new name", async () => {
  const program = `({ release }) => { new Thing("queue-" + release).id.apply((id) => new Thing("worker", id)); }`;
  const project = await projectWithThings({ environment: { stacks: [stack("jobs", "release", program)] } });
  project.write("create-worker.fail", "timed out waiting for it to become healthy");

  const failed = await project.run(["deploy", "v1"]);
  expect(failed.result.error.message).toContain("timed out waiting");
  expect([things(project), failed.result.leftovers]).toEqual([[], []]);

  rmSync(project.path("create-worker.fail"));
  const { live } = await project.expectOutcome("deployed", ["deploy", "v1"]);
  expect(live.id).toMatch(/^r2-/);
  expect(things(project)).toEqual([`queue-${live.id}`, "worker"]);
});
