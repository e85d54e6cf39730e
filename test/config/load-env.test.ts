import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { parseEnvFile } from "../../src/config/env-syntax.js";
import { packageRoot } from "../../src/system/paths.js";
import { createProject, type Project } from "../support/project.js";

const valuesOf = (text: string) => {
  const { variables, faults } = parseEnvFile(text);
  return { values: Object.fromEntries([...variables].map(([name, { value }]) => [name, value])), faults };
};

const KEY = "-----BEGIN KEY-----\nTUlJRXZR+/\nSUJBRA==\n-----END KEY-----";
const BASE64 = "Zm9vYmFy".repeat(8);

test.each([
  ["X=plain text ", "plain text"],
  ["  export\tX = a=b # why", "a=b"],
  ["X=", ""],
  ["X= ", ""],
  ["X= # to do", ""],
  ["X='k7w#q2' # it's \"fine\"", "k7w#q2"],
  ['X={"a":1}', '{"a":1}'],
  [String.raw`X='{"a":"b\nc\"d"}'`, String.raw`{"a":"b\nc\"d"}`],
  ['X=`it\'s "both"`', 'it\'s "both"'],
  ['X="  spaces  "', "  spaces  "],
  [String.raw`X="a\nb\r\nc"`, "a\nb\r\nc"],
  ["X=C:\\new\\", "C:\\new\\"],
  ["X=$2b$10$${HOME}$(id)", "$2b$10$${HOME}$(id)"],
  ['X="pa$$word $B"', "pa$$word $B"],
  ["X=Zoë’s 店", "Zoë’s 店"],
  [`X="${KEY}"`, KEY],
  ["X='a\n# b\n\nC=d'", "a\n# b\n\nC=d"],
  [`X=${BASE64}`, BASE64],
  ["X=\nX=late\nX=late", "late"],
  ["# caf\uFFFD\n\uFEFFX=1 # \uFFFD", "1"],
])("%j arrives whole, with any line ends", (text, X) => {
  for (const end of ["\n", "\r\n", "\r"])
    expect(valuesOf(`A=1\n \n${text}\nB=2`.replaceAll("\n", end))).toEqual({
      values: { A: "1", X, B: "2" },
      faults: [],
    });
});

test.each([
  ["X=k7w#q2", 2, /"#"/],
  ["X=#q2", 2, /"#"/],
  [String.raw`X="{\"a\":1}"`, 2, /backslash/],
  [String.raw`X="a\\b"`, 2, /backslash/],
  [String.raw`X="C:\new"`, 2, /backslash/],
  ['X="{"a":1}"', 2, /after its closing quote/],
  ["X='it's'", 2, /after its closing quote/],
  ['X="a"#b', 2, /after its closing quote/],
  ['X="open', 2, /not closed/],
  ['X="open\nY="2"', 2, /not closed/],
  ["X=“smart”", 2, /typographic/],
  ["X", 2, /NAME=value/],
  ["X: 1", 2, /NAME=value/],
  ["set X=1", 2, /NAME=value/],
  ["=1", 2, /NAME=value/],
  ["X=1\nX=2", 3, /variable of line 2/],
  ["X=1\nX=", 3, /variable of line 2/],
  [`X=${KEY}`, 2, /next line/],
  ['X={\n"a": 1\n}', 2, /next line/],
  [`X=${BASE64}\nZm9vYg==`, 2, /next line/],
  ["X=caf\uFFFD", 2, /UTF-8/],
  ["X\0=\0a\0", 2, /UTF-8/],
  ["X=a\0b", 2, /UTF-8/],
])("%j is refused at line %i, and costs no other variable", (text, line, problem) => {
  const { values, faults } = valuesOf(`A=1\n${text}\nB=2\n`);

  expect(faults[0]).toMatchObject({ line, problem: expect.stringMatching(problem) });
  expect([values.A, values.X, values.B]).toEqual(["1", undefined, "2"]);
});

test("whatever is between a pair of quotes, or stands bare, arrives as it is or is refused", () => {
  const piece = fc.constantFrom(..."ab#'\"`\\$= \t\u2028“{");
  fc.assert(
    fc.property(fc.string({ unit: piece }), fc.constantFrom("", "'", '"', "`"), (inner, quote) => {
      const X = `a${inner}b`;
      fc.pre(!/\s#/.test(X));
      const { values, faults } = valuesOf(`X=${quote}${X}${quote}\nB=2`);
      expect(values).toEqual(faults.length > 0 ? { B: "2" } : { X, B: "2" });
    }),
    { numRuns: 3000, seed: 1 },
  );
});

const IMPORT = 'import { loadEnv } from "cutover";';
const configWith = (start: string) => `${start}
  export default { app: process.env.SHOP_APP ?? "unset", environments: { test: {
    platform: (await import("cutover")).local({ port: 4000, command: ["true"] }), checks: [{ version: "body" }] } } };`;
const CONFIG = configWith(`${IMPORT} loadEnv();`);

/** So that Node finds the package too, and not only the config's loader. */
function install(project: Project): void {
  mkdirSync(project.path("node_modules"));
  symlinkSync(packageRoot(), project.path("node_modules/cutover"));
}

async function appOf(project: Project, config: string, env = {}) {
  return (await project.expectOutcome("ok", ["status", "--config", project.path(config)], { cwd: "away", env })).app;
}

test("it reads the file beside its caller, or else beside the config or its link's target, and never the working folder's", async () => {
  const files = {
    "away/.env": "SHOP_APP=away",
    "a (1)/c.mjs": CONFIG,
    "a (1)/.env": Buffer.from("\uFEFFSHOP_APP=beside\r\n", "utf16le"),
    "none/c.ts": CONFIG,
    "none/.env/pyvenv.cfg": "",
    "outer/c.ts": 'export { default } from "../a (1)/c.mjs";',
    "shared/env.ts": `${IMPORT} export const load = () => loadEnv();`,
    "uses/c.ts": configWith('import { load } from "../shared/env.js"; load();'),
    "uses/.env": "SHOP_APP=config",
    "own-link/.env": "SHOP_APP=link",
    "link/README": "",
  };
  const project = await createProject({ config: null, files });
  install(project);
  for (const link of ["link", "own-link"]) symlinkSync(project.path("a (1)/c.mjs"), project.path(`${link}/c.mjs`));

  const configs = ["a (1)/c.mjs", "none/c.ts", "outer/c.ts", "uses/c.ts", "link/c.mjs", "own-link/c.mjs"];
  const apps = await Promise.all(configs.map((config) => appOf(project, config)));
  expect(apps).toEqual(["beside", "unset", "beside", "config", "beside", "link"]);
  expect(await appOf(project, "a (1)/c.mjs", { SHOP_APP: "real" })).toBe("real");

  const script = 'console.log((await import("../link/c.mjs")).default.app)';
  const plain = project.spawn([process.execPath, "--input-type=module", "--eval", script], { cwd: "away" });
  expect((await plain.finished).stdout).toBe("beside\n");
});

test("a bad line exits 2 with its number and none of its text, unless its variable is set already", async () => {
  const project = await createProject({ config: CONFIG, files: { ".env": "# keys\rSHOP_APP=k7w#q2\r", "away/a": "" } });

  const { code, result, stdout, stderr } = await project.run(["deploy", "v1"]);

  expect([code, result.error.code]).toEqual([2, "invalid-env-file"]);
  expect(result.error.message).toMatch(new RegExp(`^${project.path(".env")}, line 2, `));
  expect(stdout + stderr).not.toMatch(/k7w|q2|SHOP_APP/);
  expect(await appOf(project, "orchestrator.config.ts", { SHOP_APP: "real" })).toBe("real");
});

test("a program sees an edit when it opens a config again, and one app's values never reach another", async () => {
  const program = `import { writeFileSync } from "node:fs"; import { openEnvironment } from "cutover";
    const open = (cwd) => openEnvironment({ cwd }).then(({ app }) => app, ({ message }) => message);
    const first = await open("a");
    writeFileSync("a/.env", "SHOP_APP=edited");
    console.log(JSON.stringify([first, await open("a"), await open("b")]));`;
  const files = { "program.mjs": program, "a/.env": "SHOP_APP=one", "b/.env": "SHOP_APP=two" };
  const project = await createProject({ config: null, files });
  install(project);
  for (const app of ["a", "b"]) project.write(join(app, "orchestrator.config.ts"), CONFIG);

  const { stdout } = await project.spawn([process.execPath, "program.mjs"]).finished;

  expect(JSON.parse(stdout)).toEqual(["one", "edited", expect.stringMatching(/b\/\.env, line 1, .* from .*a\/\.env/)]);
});
