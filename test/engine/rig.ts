// The real engine on a directory store, with users' programs that make things (test/support/plugins/things.js).
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { delimiter, join } from "node:path";
import { runInThisContext } from "node:vm";
import { loadConfig } from "../../src/config/load.js";
import type { Engine, UpOptions } from "../../src/contracts/engine.js";
import { createEngine } from "../../src/engine/engine.js";
import type { EngineSettings } from "../../src/engine/workspace.js";
import { openStore } from "../../src/state/stores/open.js";
import { pluginScript, putOnPath } from "../support/plugins/shim.js";
import { code, createProject } from "../support/project.js";

export const limits = { timeoutMs: 120_000, signal: new AbortController().signal };

const PREAMBLE = `
import * as pulumi from "@pulumi/pulumi";
class Thing extends pulumi.CustomResource {
  constructor(name, value = "plain", opts = {}, key = name) { super("things:index:Thing", name, { key, value }, opts); }
}
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
`;

const original = { ...process.env };
const REAL_CLI = original.PATH.split(delimiter)
  .map((folder) => join(folder, "pulumi"))
  .find(existsSync);

/** Jest gives a test its own copy of `process.env`, but `os.tmpdir` and `os.homedir` read the real one. */
function useVariables(variables: NodeJS.ProcessEnv) {
  for (const name of Object.keys(process.env)) delete process.env[name];
  for (const [name, value] of Object.entries(variables)) if (value !== undefined) process.env[name] = value;
  const real = runInThisContext("process.env");
  for (const name of ["HOME", "TMPDIR"]) {
    if (variables[name] === undefined) delete real[name];
    else real[name] = variables[name];
  }
}

export function filesUnder(folder: string): string[] {
  if (!existsSync(folder)) return [];
  const paths = readdirSync(folder, { recursive: true }).map((name) => join(folder, String(name)));
  return paths.filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile());
}

export function call(program: string) {
  const context = { app: "shop", environment: "test", version: program, release: "r1", outputs: {} };
  return { program: "user", args: { name: "any", context } };
}

/** `programs` is source text by name. `pulumi` is shell text that runs before each call of the CLI. */
export async function createRig(programs: Record<string, string>, { pulumi = "", top = {}, environment = {} } = {}) {
  const table = Object.entries(programs).map(([name, text]) => `${name}: ${text}`);
  const project = await createProject({
    folder: "mon café 100%",
    top,
    preamble: `${PREAMBLE}\nconst programs = { ${table.join(",\n")} };`,
    environment: {
      ...environment,
      stacks: [{ name: "any", scope: "shared", program: code("(c) => programs[c.version](c)") }],
    },
  });
  const log = join(project.root, "calls");
  putOnPath(project, "pulumi", `echo "$*" >> "${log}"\n${pulumi}\nexec "${REAL_CLI}" "$@"`);
  useVariables(project.env);
  const engines: Engine[] = [];
  const cleanUp = project.cleanUp.bind(project);
  project.cleanUp = async () => {
    await Promise.all(engines.map((engine) => engine.close()));
    useVariables(original);
    await cleanUp();
  };

  const configFile = project.path("orchestrator.config.ts");
  const { store, backend } = await openStore(await loadConfig({ config: configFile }));
  const printed: string[] = [];
  const open = (changes: Partial<EngineSettings> = {}) => {
    const engine = createEngine({
      ...{ app: "shop", environment: "test", configFile, scope: store.location, backend },
      keyring: { passphrase: async () => "the right passphrase", digest: async () => "" },
      plugins: { things: pluginScript("things") },
      onOutput: (line) => printed.push(line),
      ...changes,
    });
    engines.push(engine);
    const up = (stack: string, program: string, options: Partial<UpOptions> = {}) =>
      engine.up(stack, call(program), { ...limits, ...options });
    return { engine, up };
  };
  let seenCalls = 0;

  return {
    ...open(),
    project,
    printed,
    scope: store.location,
    /** Another engine on the same store, as a later command would have. */
    open,
    /** A path in Pulumi's state folder, relative to the project. */
    state: (path: string) => `.cutover/shop/test/pulumi/.pulumi/${path}`,
    things: () => (existsSync(project.path("things")) ? readdirSync(project.path("things")).sort() : []),
    /** The command lines of the CLI so far. */
    commandLines: () => readFileSync(log, "utf8").trim().split("\n"),
    /** The CLI's commands since this was last asked, without their options. */
    newCalls() {
      const all = this.commandLines().map((line) => line.replace(/ --.*/, ""));
      return all.slice(seenCalls, (seenCalls = all.length));
    },
  };
}
