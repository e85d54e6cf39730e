import { readdirSync, realpathSync } from "node:fs";
import { configText } from "../support/config-text.js";
import { get } from "../support/load.js";
import { code, createProject } from "../support/project.js";

test("a config with a BOM and CRLF deploys from a subfolder, in a folder with spaces, accents and signs", async () => {
  const local = { env: code("({ version, release }) => ({ GREETING: `${version} 'é' $HOME ${release}` })") };
  const project = await createProject({
    folder: "Mon café #1 (100%) 日本",
    config: ({ port }) => `\uFEFF${configText(port, { local }).replaceAll("\n", "\r\n")}`,
    files: { "package.json": '{ "type": "commonjs" }', "src/déjà vu/keep": "" },
  });
  const version = "team/shop:1.4.2+build@7";
  const { live } = await project.expectOutcome("deployed", ["deploy", version], { cwd: "src/déjà vu" });

  const { cwd, env } = JSON.parse((await get(`${project.url}/env`)).body);
  expect(realpathSync(cwd)).toBe(realpathSync(project.directory));
  expect(env).toMatchObject({ CUTOVER_VERSION: version, GREETING: `${version} 'é' $HOME ${live.id}` });
  expect(Object.keys(env).filter((name) => /^(PULUMI_|NODE_CHANNEL|CUTOVER_ENGINE)/.test(name))).toEqual([]);
  expect(env.PATH).toContain(project.env.PATH);
  expect(env.PATH).not.toContain(project.env.TMPDIR);
  expect(readdirSync(project.path("src/déjà vu"))).toEqual(["keep"]);
  expect(project.stacks()).toEqual(expect.arrayContaining(live.stacks));
  expect((await project.expectOutcome("ok", ["status"])).live.version).toBe(version);
});

test("a wrong key, type and duration exit 2 with their paths and suggestions, before anything is touched", async () => {
  const project = await createProject({ environment: { keepblue: "1h", passes: "3", drain: 30 } });
  const before = readdirSync(project.directory);
  const { code, stderr } = await project.run(["deploy", "v1"], { json: false });

  expect(code).toBe(2);
  expect(stderr).toContain('environments.test.keepblue is not a known key. Did you mean "keepBlue"?');
  expect(stderr).toContain("environments.test.passes must be a number, not a string. Write it without quotes.");
  expect(stderr).toContain('environments.test.drain needs a unit. Did you mean "30s"?');
  expect([readdirSync(project.directory), readdirSync(project.localDirectory)]).toEqual([before, []]);
  expect(project.processes()).toEqual([]);
});

test("an input function that returns the wrong type exits 2 with its path, and nothing is created", async () => {
  const project = await createProject({ local: { command: code("({ version }) => `serve ${version}`") } });
  const { error } = await project.expectOutcome("invalid", ["deploy", "v1"]);

  expect(error.message).toContain("environments.test.platform.command must be a list");
  expect([project.stacks(), project.machines(), project.forwarder()]).toEqual([[], [], null]);
});
