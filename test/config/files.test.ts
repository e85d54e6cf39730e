// Through the built CLI, because Jest has a module loader of its own. `status` starts no engine.
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { ABOUT_ENV_FILES } from "../../src/system/unset-secrets.js";
import { code, createProject } from "../support/project.js";

const BODY = `{
  app,
  environments: { dev: { platform: local({ port: 1, command: ["x"] }), checks: [{ version: "body" }] } },
}`;
const esm = (preamble = 'const app = "found";') =>
  `import { defineConfig, local } from "cutover";\n${preamble}\nexport default defineConfig(${BODY});\n`;
const TYPED = esm('import type { Config } from "cutover";\nconst app: Config["app"] = "found";');
const COMMON_JS = `const { local } = require("cutover");\nconst app = "found";\nmodule.exports = ${BODY};`;

async function appOf(files, args = [], options = {}) {
  const project = await createProject({ config: null, files });
  return (await project.expectOutcome("ok", ["status", ...args], options)).app;
}

test.each([
  ["ts", "commonjs", TYPED],
  ["ts", "module", TYPED],
  ["mts", "commonjs", TYPED],
  ["mjs", "commonjs", esm()],
  ["js", "module", esm()],
  ["js", "commonjs", esm()],
  ["js", undefined, COMMON_JS],
])("a .%s config loads in a project of type %s", async (extension, type, text) => {
  expect(await appOf({ "package.json": JSON.stringify({ type }), [`orchestrator.config.${extension}`]: text })).toBe(
    "found",
  );
});

test.each([
  ["a BOM and CRLF line ends", `\uFEFF${TYPED.replaceAll("\n", "\r\n")}`],
  ["UTF-16", Buffer.from(`\uFEFF${TYPED}`, "utf16le")],
])("a config with %s loads", async (_title, content) => {
  expect(await appOf({ "orchestrator.config.ts": content })).toBe("found");
});

test.each(["commonjs", "module"])("a config in a %s project can await, and import its own files", async (type) => {
  const files = {
    "package.json": JSON.stringify({ type }),
    "parts/a.ts": '\uFEFFimport { secret } from "cutover";\r\nexport const a: string = typeof secret;',
    "parts/b.mjs": 'import { local } from "cutover";\nexport const b = local({}).kind;',
    "parts/c.cjs": 'exports.c = "c";',
    "parts/d.json": '{ "d": "d" }',
    "orchestrator.config.ts": esm(`import { basename } from "node:path";
      import { a } from "./parts/a.js";
      import { b } from "./parts/b.mjs";
      import { c } from "./parts/c.cjs";
      import data from "./parts/d.json";
      const app = await Promise.resolve([a, b, c, data.d, basename(import.meta.dirname)].join("-"));`),
  };
  expect(await appOf(files)).toBe("function-local-c-d-project");
});

test.each(["commonjs", "module"])("a config in a %s project imports through a tsconfig's paths", async (type) => {
  const files = {
    "package.json": JSON.stringify({ type }),
    "base.json": '{ "compilerOptions": { "paths": { "@/*": ["./src/*"] } } }',
    "tsconfig.json": '\uFEFF{\r\n  // Shared.\r\n  "extends": "./base.json",\r\n}',
    "src/name.ts": 'export { app } from "@/deeper/name";',
    "src/deeper/name.ts": 'export const app: string = "aliased";',
    "deploy/orchestrator.config.ts": esm('import { app } from "@/name";'),
  };
  expect(await appOf(files, ["--config", "deploy/orchestrator.config.ts"])).toBe("aliased");
});

test.each([
  ["extends a package that is not installed", '{ "extends": "@acme/tsconfig/base.json" }'],
  ["is empty", ""],
  ["is cut off", '{ "compilerOptions": {'],
])("a tsconfig that %s stops no config that has no use for it", async (_title, text) => {
  expect(await appOf({ "tsconfig.json": text, "orchestrator.config.ts": TYPED })).toBe("found");
});

test("nor does the tsconfig of a folder that the config imports from", async () => {
  const files = {
    "shared/tsconfig.json": '{ "extends": "@acme/tsconfig/base.json" }',
    "shared/name.ts": 'export const app: string = "shared";',
    "orchestrator.config.ts": esm('import { app } from "./shared/name.js";'),
  };
  expect(await appOf(files)).toBe("shared");
});

test("an alias that is lost with its tsconfig is named with that cause", async () => {
  const tsconfig = '{ "extends": "@acme/tsconfig/base.json", "compilerOptions": { "paths": { "@/*": ["./*"] } } }';
  const files = { "tsconfig.json": tsconfig, "name.ts": 'export const app = "aliased";' };
  const project = await createProject({ config: esm('import { app } from "@/name";'), files });
  const { error } = await project.expectOutcome("invalid", ["status"]);
  expect(error.hint).toMatch(/tsconfig.*@acme\/tsconfig\/base\.json/);
});

test("the line that loads .env stops no command on a runner, which has no such file", async () => {
  const project = await createProject({ preamble: /`(.*)`/.exec(ABOUT_ENV_FILES)[1] });
  await project.expectOutcome("ok", ["status"]);
});

test("a variable that is only in .env is named by its key, with a line that loads the file", async () => {
  const environment = { checks: [{ version: "body", headers: { key: code("secret(process.env.CHECK_KEY)") } }] };
  const project = await createProject({ environment, files: { ".env": "CHECK_KEY=planted-91c2\n" } });

  const { error } = await project.expectOutcome("invalid", ["deploy", "v1"]);
  expect(error.message).toContain("environments.test.checks[0].headers.key");

  project.configure({ preamble: /`(.*)`/.exec(error.hint)[1] });
  expect((await project.expectOutcome("ok", ["status"])).warnings).toEqual([]);
});

test("the nearest config upward is used, unless --config names one", async () => {
  const files = {
    "orchestrator.config.ts": esm('const app = "outer";'),
    "web/orchestrator.config.mjs": esm('const app = "inner";'),
    "web/src/deep/other.ts": esm('const app = "named";'),
  };
  expect(await appOf(files, [], { cwd: "web/src/deep" })).toBe("inner");
  expect(await appOf(files, ["--config", "deep/other.ts"], { cwd: "web/src" })).toBe("named");
});

test("an edit takes effect at the next command, and a secret written out in the config stays in no cache", async () => {
  const project = await createProject({ app: "before" });
  await project.expectOutcome("ok", ["status"]);
  project.write(
    "keys.ts",
    'import { secret } from "cutover";\nexport const uncalled = () => secret("planted-5be1-b");',
  );
  project.configure({ app: "imports", preamble: 'import "./keys.js";' });
  await project.expectOutcome("ok", ["status"]);
  project.configure({ app: "after", preamble: 'secret("planted-5be1-a");' });

  expect((await project.expectOutcome("ok", ["status"])).app).toBe("after");
  const search = spawnSync("grep", ["-rl", "planted-5be1", project.env.HOME, project.env.TMPDIR], { encoding: "utf8" });
  expect([search.status, search.stdout]).toEqual([1, ""]);
});

test.each([
  ["is missing", null, /no orchestrator\.config\.ts in .* or above it/],
  ["is empty", "", /does not export a config/],
  ["has a syntax error", "\n\nexport default {{", /orchestrator\.config\.ts:3/],
  ["throws", '\nthrow new Error("no token");', /orchestrator\.config\.ts:2 could not be loaded: no token/],
  ["imports what is not there", esm('import "./absent.js";'), /Cannot find module '\.\/absent\.js'$/],
  ["has an empty secret", esm('import { secret } from "cutover";\nsecret(process.env.UNSET);'), /ts:3 .*empty value/],
])("a config that %s exits 2 with the cause", async (_title, config, message) => {
  const project = await createProject({ config });
  const before = readdirSync(project.directory);
  const { code, result } = await project.run(["deploy", "v1"]);

  expect([code, result.outcome]).toEqual([2, "invalid"]);
  expect(result.error.message).toMatch(message);
  expect(readdirSync(project.directory)).toEqual(before);
});
