// One environment with every recipe, released by the GitLab pipeline's own script lines.
import { rmSync } from "node:fs";
import { parse } from "yaml";
import { putOnPath } from "../support/plugins/shim.js";
import { code, createProject } from "../support/project.js";
import { blocksOf, shellIn } from "./blocks.js";

/** Records the release and the command. Its first connection is refused, as by a machine that is still booting. */
const SSH = `
test -e booted || { touch booted; exit 255; }
for word; do case $word in HostKeyAlias=*) release=\${word#*=};; esac; done
echo "\${release%-*}: $word" >> ssh.log
cat >> ssh.input`;

test("the recipes and the GitLab pipeline run as they are written", async () => {
  const files = blocksOf("docs/recipes.md", "sh|ts").map((text) => [/^(?:#|\/\/) (\S+)\n/.exec(text)[1], text]);
  const pipeline = parse(blocksOf("docs/pipelines.md", "yaml").find((text) => text.includes("CI_COMMIT_SHA")));
  const project = await createProject({
    name: pipeline.variables.CUTOVER_ENV,
    files: Object.fromEntries(files),
    preamble: 'import { hooks } from "./hooks.js";\nimport { env } from "./inputs.js";',
    local: { env: code("env") },
    environment: { hooks: code("hooks"), keepBlue: "1h" },
    env: { ...pipeline.variables, API_KEY: "the first key", IDLE_SECONDS: "0", CI: "true" },
  });
  putOnPath(project, "ssh", SSH);
  const shell = shellIn(project);
  /** What the job asked of ssh. */
  const job = async (name, commit = "") => {
    project.write("ssh.log", "");
    await shell(pipeline[name].script, { CI_COMMIT_SHA: commit });
    return project.read("ssh.log").split("\n").filter(Boolean);
  };

  expect(await job("stage", "aaa111")).toEqual([
    "r1: true",
    "r1: umask 077 && cat > /etc/shop.env",
    "r1: install-shop aaa111",
    "r1: flock /run/shop-migrate.lock shop migrate",
  ]);
  expect(project.read("ssh.input")).toBe("API_KEY=the first key\n");
  expect(await job("promote", "aaa111")).toEqual([
    "r1: rm -f /run/shop-closing",
    "r1: systemctl enable --now shop-jobs.target",
  ]);

  await job("stage", "bbb222");
  expect(await job("promote", "bbb222")).toEqual([
    "r2: rm -f /run/shop-closing",
    "r1: touch /run/shop-closing",
    "r1: systemctl disable --now shop-jobs.target",
    "r2: systemctl enable --now shop-jobs.target",
  ]);
  expect(await job("rollback")).toEqual([
    "r1: rm -f /run/shop-closing",
    "r2: systemctl disable --now shop-jobs.target",
    "r1: systemctl enable --now shop-jobs.target",
  ]);
  expect([await job("canary"), await job("abort"), await project.serving()]).toEqual([[], [], "aaa111"]);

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
