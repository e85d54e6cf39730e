// One environment with every recipe, released by the GitLab pipeline's own script lines.
import { rmSync } from "node:fs";
import { parse } from "yaml";
import { code, createProject } from "../support/project.js";
import { blocksOf, shellIn } from "./blocks.js";

test("the recipes and the GitLab pipeline run as they are written", async () => {
  // A recipe is a block whose first line is a comment with the name of its file.
  const files = ["docs/keep-secrets.md", "docs/clean-up.md"]
    .flatMap((page) => blocksOf(page, "sh|ts"))
    .map((text) => [/^(?:#|\/\/) (\S+)\n/.exec(text)?.[1], text])
    .filter(([name]) => name !== undefined);
  const pipeline = parse(blocksOf("docs/deploy-from-ci.md", "yaml").find((text) => text.includes("CI_COMMIT_SHA")));
  const project = await createProject({
    name: pipeline.variables.CUTOVER_ENV,
    files: Object.fromEntries(files),
    preamble: 'import { env } from "./inputs.js";',
    local: { env: code("env") },
    environment: { keepBlue: "1h" },
    env: { ...pipeline.variables, API_KEY: "the first key", CI: "true" },
  });
  const shell = shellIn(project);
  /** Runs a job of the pipeline with that number, and returns the version that serves afterwards. */
  const job = async (name: string, number: number, commit: string) => {
    await shell(pipeline[name].script, { CI_PIPELINE_IID: String(number), CI_COMMIT_SHA: commit });
    return project.serving().catch(() => null);
  };

  await job("stage", 1, "aaa111");
  expect(await job("promote", 1, "aaa111")).toBe("aaa111");
  expect(await job("stage", 2, "bbb222")).toBe("aaa111");
  expect(await job("promote", 2, "bbb222")).toBe("bbb222");
  expect(await job("rollback", 2, "bbb222")).toBe("aaa111");
  expect(await job("abort", 2, "bbb222")).toBe("aaa111");
  expect(await job("canary", 3, "bbb222")).toBe("aaa111");
  expect(await job("prune", 3, "bbb222")).toBe("aaa111");
  const [before] = project.machines();
  expect(await job("restart", 2, "bbb222")).toBe("aaa111");
  expect(project.machines().filter(({ id }) => id !== before.id)).toHaveLength(1);
  // The local platform has no spare. The deploy neither waits for that job, nor fails with it.
  await expect(job("prepare", 4, "ccc333")).rejects.toThrow(/exited 2:.*spare/s);
  expect([pipeline.prepare.allow_failure, pipeline.stage.needs]).toEqual([true, ["build"]]);

  project.configure({ environment: { keepBlue: "1ms" } });
  expect(await shell("sh rotate.sh", { API_KEY: "the second key" })).not.toContain("the second key");
  const { env } = await (await fetch(`${project.url}/env`)).json();
  expect(env).toMatchObject({ API_KEY: "the second key", CUTOVER_VERSION: "aaa111" });

  await shell("sh leave.sh");
  await project.expectOutcome("locked", ["destroy", "--yes"]);
  rmSync(project.path(".cutover"), { recursive: true });
  expect(project.machines()).toHaveLength(1);
  expect(project.read("machine.json")).toContain(project.machines()[0].id);
  expect(project.read("address.json")).toContain(String(project.port));
  expect(await project.serving()).toBe("aaa111");
});
