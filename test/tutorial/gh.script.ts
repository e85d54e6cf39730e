// A stand-in for the tutorial's `gh`. A workflow's job runs at once, on a fresh clone of what was pushed, and with a fresh home.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs, parseEnv } from "node:util";
import { parse } from "yaml";
import { expand, runJob } from "../cli/runner.js";

const github = process.env.STAND_IN_GITHUB;
const settingsFile = join(github, "settings.json");
const settings = JSON.parse(readFileSync(settingsFile, "utf8"));
const text = { type: "string" } as const;
const { values, positionals } = parseArgs({
  options: { method: text, env: text, "env-file": text, field: { ...text, multiple: true } },
  allowPositionals: true,
});
const [command, action, file] = positionals;

/** The tutorial builds no image. This stands for a build that ends while the spare is still being made. */
function addBuild({ steps }): void {
  const index = steps.findIndex(({ id }) => id === "prepare");
  if (index === -1) return;
  steps[index].run = steps[index].run.replace(/sleep \d+/, "");
  const run = `timeout 60 sh -c 'until grep -q "Create the spare" "$RUNNER_TEMP/prepare.log"; do sleep 0.1; done'`;
  steps.splice(index + 1, 0, { name: "Build", run });
}

if (command === "api" && values.method === "PUT") {
  const [, name] = /^repos\/\{owner\}\/\{repo\}\/environments\/(.+)$/.exec(action);
  settings.environments[name] ??= { variable: {}, secret: {} };
} else if (action === "set" && values["env-file"] === "-") {
  Object.assign(settings.environments[values.env][command], parseEnv(readFileSync(0, "utf8")));
} else if (command === "workflow" && action === "run") {
  const folder = () => mkdtempSync(join(github, "runner-"));
  // The same path for every job, as on GitHub.
  const workspace = join(github, "workspace");
  rmSync(workspace, { recursive: true, force: true });
  execFileSync("git", ["clone", "--quiet", join(github, "shop.git"), workspace]);
  const workflow = parse(readFileSync(join(workspace, ".github/workflows", file), "utf8"));
  const inputs = Object.fromEntries(values.field.map((field) => field.split("=")));
  const [job] = Object.values(workflow.jobs);
  addBuild(job);
  const { variable: vars, secret: secrets } = settings.environments[expand(job.environment.name, { inputs })];
  const cache = new Map(Object.entries(settings.cache));
  const given = { workspace, folder, inputs, vars, secrets, cache, github: { run_id: ++settings.runs } };
  const { status, log } = runJob(workflow, { ...given, env: process.env });
  settings.cache = Object.fromEntries(cache);
  console.log(log);
  process.exitCode = status;
} else {
  throw new Error(`The stand-in has no \`gh ${process.argv.slice(2).join(" ")}\`.`);
}
writeFileSync(settingsFile, JSON.stringify(settings));
