// A stand-in for GitHub's runner. It runs a job's shell steps for real, and of the actions only the cache.
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const EXPRESSION = /\$\{\{((?:'[^']*'|[^'])*?)\}\}/g;

/** The operators that the workflows use mean the same in JavaScript. */
function evaluate(expression: string, contexts) {
  const code = expression.replace(/'[^']*'|\b[a-z]+(?:\.[\w-]+)+/g, (word) =>
    word.startsWith("'") ? word : JSON.stringify(word.split(".").reduce((value, key) => value?.[key], contexts) ?? ""),
  );
  const functions = {
    ...{ fromJSON: JSON.parse, contains: (list, item) => list.includes(item) },
    ...{ always: () => true, cancelled: () => contexts.job.status === "cancelled" },
  };
  return new Function(...Object.keys(functions), `return ${code}`)(...Object.values(functions));
}

export const expand = (text: string, contexts = {}): string =>
  text.replace(EXPRESSION, (_, expression) => String(evaluate(expression, contexts)));

const pairsIn = (path: string) =>
  Object.fromEntries(Array.from(readFileSync(path, "utf8").matchAll(/^([^=\n]+)=(.*)/gm), (match) => match.slice(1)));

/** `cache` maps keys to folders, and outlasts a job. With `fault`, a restore brings its files and then fails. */
function useCache(action: string, inputs, { home, cache, fault, folder }) {
  const paths = inputs.path.trim().replaceAll("~/", "").split("\n");
  const copy = (from, to) => {
    for (const path of paths.filter((path) => existsSync(join(from, path))))
      cpSync(join(from, path), join(to, path), { recursive: true, verbatimSymlinks: true });
    return to;
  };
  if (action.includes("/save@")) {
    if (!fault && !cache.has(inputs.key)) cache.set(inputs.key, copy(home, folder()));
    return { status: fault ? 1 : 0, outputs: {} };
  }
  const key = cache.has(inputs.key)
    ? inputs.key
    : [...cache.keys()].findLast((key) => inputs["restore-keys"] && key.startsWith(inputs["restore-keys"]));
  if (key) copy(cache.get(key), home);
  const outputs = key && !fault ? { "cache-hit": String(key === inputs.key), "cache-matched-key": key } : {};
  return { status: fault ? 1 : 0, outputs };
}

/** After a failure or a cancellation, only a step whose condition asks about the job's status may run. */
function isDue({ if: condition = "true" }, contexts): boolean {
  if (contexts.job.status !== "success" && !/\b(always|cancelled)\(\)/.test(condition)) return false;
  return evaluate(condition.replace(EXPRESSION, "$1"), contexts);
}

/**
 * Runs a parsed workflow's job in `workspace`, with a fresh home folder. `only` names the one step to run, and
 * `cancelAfter` a step after which the job is cancelled.
 */
export function runJob(workflow, options) {
  const { workspace, folder, env, only, cancelAfter, cache = new Map(), fault = false, ...given } = options;
  const [job] = Object.values(workflow.jobs);
  const declared = Object.entries(workflow.on.workflow_dispatch?.inputs ?? {});
  const defaults = declared.map(([name, input]) => [name, input.default ?? (input.type === "boolean" ? false : "")]);
  const contexts = {
    ...given,
    github: { sha: "c0ffee1", run_id: 21_000_000_012, actor: "ada", token: "job-token", ...given.github },
    inputs: { ...Object.fromEntries(defaults), ...given.inputs },
    matrix: { environment: job.strategy?.matrix.environment[0] },
    runner: { os: "Linux", arch: "X64" },
    job: { status: "success" },
    steps: {},
  };
  const expandAll = (values = {}) =>
    Object.fromEntries(Object.entries(values).map(([name, text]) => [name, expand(String(text), contexts)]));
  const home = folder();
  const files = Object.fromEntries(["OUTPUT", "ENV", "PATH"].map((name) => [`GITHUB_${name}`, join(home, name)]));
  for (const path of Object.values(files)) writeFileSync(path, "");
  const RUNNER_TEMP = join(home, "temp");
  mkdirSync(RUNNER_TEMP);
  const cwd = join(workspace, expand(job.defaults.run["working-directory"]));
  mkdirSync(cwd, { recursive: true });

  function runShell(step) {
    writeFileSync(files.GITHUB_OUTPUT, "");
    const added = readFileSync(files.GITHUB_PATH, "utf8").split("\n").filter(Boolean).reverse();
    const shell = spawnSync("bash", ["--noprofile", "--norc", "-eo", "pipefail", "-c", `${step.run}\ntrue`], {
      cwd,
      encoding: "utf8",
      stdio: ["ignore", "pipe", "pipe"],
      env: {
        ...{ ...env, ...files, HOME: home, RUNNER_TEMP, PATH: [...added, env.PATH].join(":") },
        ...{ ...expandAll(job.env), ...pairsIn(files.GITHUB_ENV), ...expandAll(step.env) },
      },
    });
    return { ...shell, outputs: pairsIn(files.GITHUB_OUTPUT) };
  }

  const result = { status: 0, log: "", pid: 0, home, environment: expand(job.environment.name, contexts), ran: [] };
  for (const step of job.steps) {
    if (only ? step.name !== only : !isDue(step, contexts)) continue;
    if (step.uses && !step.uses.startsWith("actions/cache/")) continue;
    const done = step.run ? runShell(step) : useCache(step.uses, expandAll(step.with), { home, cache, fault, folder });
    contexts.steps[step.id] = { outputs: done.outputs, outcome: done.status === 0 ? "success" : "failure" };
    result.ran.push(step.name);
    result.log += `${done.stdout ?? ""}${done.stderr ?? ""}`;
    result.pid = done.pid;
    if (done.status !== 0 && !step["continue-on-error"]) {
      result.status ||= done.status ?? 1;
      contexts.job.status = "failure";
    }
    if (cancelAfter && step.name === cancelAfter) contexts.job.status = "cancelled";
  }
  return result;
}
