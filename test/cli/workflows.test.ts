import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse as parseYaml } from "yaml";
import { init } from "../../src/cli/init/init.js";
import { workflows } from "../../src/cli/init/workflows.js";
import { parse } from "../../src/cli/command-line.js";
import { describeWith, toolPath } from "../support/tools.js";
import { useFolders } from "./harness.js";

const folder = useFolders();
const all = Object.values(workflows({ platform: "ec2", environment: "production", directory: "", file: null })).map(
  (text) => parseYaml(text),
);
const steps = all.flatMap(({ jobs }) => Object.values(jobs).flatMap((job) => job.steps));

/** Runs a step as the runner does, and returns what the stand-in for cutover was last asked. */
function runStep(name, env = {}) {
  const cwd = folder();
  const recorder = `#!/bin/sh\nprintf '%s\\0' "$$" "$@" > call\nprintf '%s' "$STATUS"\nexit "\${EXIT:-0}"\n`;
  writeFileSync(join(cwd, "cutover"), recorder, { mode: 0o755 });
  const { run } = steps.find((step) => step.name === name);
  const shell = spawnSync("bash", ["--noprofile", "--norc", "-eo", "pipefail", "-c", `${run}\ntrue`], {
    cwd,
    env: { PATH: `${cwd}:${process.env.PATH}`, ...env },
  });
  if (!existsSync(join(cwd, "call"))) return { status: shell.status };
  const [pid, ...argv] = readFileSync(join(cwd, "call"), "utf8").split("\0").slice(0, -1);
  expect(readdirSync(cwd).sort()).toEqual(["call", "cutover"]);
  return { ...parse(argv), status: shell.status, getsSignals: Number(pid) === shell.pid };
}

const AWKWARD = ["--replace", "-e other", "$(touch oops) `touch oops`; touch oops", "a\"b'c *\nd", "--"];

test("no input is spliced into a script, and nothing queues behind a release", () => {
  for (const step of steps) expect(step.run ?? "").not.toContain("${{");
  expect(JSON.stringify(all)).not.toContain("concurrency");
});

test.each(AWKWARD)("the input %j stays one value", (text) => {
  const exactly = (command, args, flags) => ({ command, args, flags, status: 0, getsSignals: true });
  expect(runStep("Deploy", { VERSION: text, STAGE: "false" })).toEqual(exactly("deploy", [text], { lockWait: "30m" }));
  expect(runStep("Operate", { OPERATION: "rollback", VERSION: text })).toEqual(exactly("rollback", [text], {}));
  expect(runStep("Operate", { OPERATION: "lock acquire", REASON: text })).toEqual(
    exactly("lock", ["acquire"], { message: text }),
  );
  expect(runStep("Operate", { OPERATION: text })).toEqual({ status: 2 });
});

test("every operation on offer runs its command, and passes on the exit code", () => {
  const { options } = all[1].on.workflow_dispatch.inputs.operation;
  expect(options).toEqual(expect.arrayContaining(["promote", "rollback", "abort", "prune", "adopt", "lock release"]));
  for (const operation of options) {
    const [command, ...args] = operation.split(" ");
    const ran = runStep("Operate", { OPERATION: operation, VERSION: "", REASON: "Sale", EXIT: "5" });
    expect(ran).toEqual({ command, args, flags: expect.anything(), status: 5, getsSignals: true });
  }
});

test("a release can be staged, and the canary runs", () => {
  expect(runStep("Deploy", { VERSION: "v1", STAGE: "true" }).flags.promote).toBe(false);
  expect(runStep("Check production")).toMatchObject({ command: "canary", getsSignals: true });
});

test.each([
  ["its own interrupted run", "abort", { interrupted: { by: { job: "https://ci.test/o/r/actions/runs/12" } } }],
  ["its own killed run", "abort", { running: { by: { job: "https://ci.test/o/r/actions/runs/12/attempts/2" } } }],
  ["another job's run", "status", { running: { by: { job: "https://ci.test/o/r/actions/runs/123" } } }],
  ["only an earlier staged release", "status", { interrupted: null, running: null, staged: {} }],
])("a cancelled release that finds %s ends with %s", (_, command, status) => {
  expect(runStep("Abort", { THIS_RUN: "/actions/runs/12", STATUS: JSON.stringify(status) })).toMatchObject({
    command,
    status: 0,
  });
});

describeWith("actionlint", "actionlint", () => {
  const lint = (cwd, paths) => spawnSync(toolPath("actionlint", "actionlint"), paths, { cwd, encoding: "utf8" });

  test.each(["local", "digitalocean", "ec2"])("it passes the workflows for %s", async (platform) => {
    const cwd = folder();
    const { files } = await init({ platform, ci: "github" }, cwd);
    const paths = files.map(({ path }) => path).filter((path) => path.endsWith(".yml"));
    expect(paths).toHaveLength(3);
    expect(lint(cwd, paths)).toMatchObject({ status: 0, stdout: "" });
  });
});
