import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { appName, init } from "../../src/cli/init/init.js";
import { loadConfig } from "../../src/config/load.js";
import { until } from "../support/until.js";
import { useFolders } from "./harness.js";

const folder = useFolders();
// Under CI, a cloud config is refused until its state is set.
delete process.env.CI;

function project(name, packageJson?) {
  const directory = join(folder(), name);
  mkdirSync(directory);
  if (packageJson) writeFileSync(join(directory, "package.json"), packageJson);
  return directory;
}

test.each([
  ["shop", '\uFEFF{ "name": "@acme/web_app" }', "web-app"],
  ["_Café «Zoë» 2", undefined, "cafe-zoe-2"],
  ["shop", "{ broken", "shop"],
  ["店", '{ "name": 5 }', "app"],
  [`${"a".repeat(39)} b`, undefined, "a".repeat(39)],
])("in the folder %j with package.json %j, the app is %j", (name, packageJson, expected) => {
  expect(appName(project(name, packageJson))).toBe(expected);
});

test.each(["commonjs", "module"])(
  "in a %s project the local config loads, and its server ends gracefully",
  async (type) => {
    const cwd = project("shop", JSON.stringify({ type }));
    await init({}, cwd);
    const { platform, environment } = await loadConfig({ cwd });
    expect([platform.kind, environment]).toEqual(["local", "dev"]);

    const [program, ...args] = platform.options.command;
    const server = spawn(program, args, { cwd, env: { ...process.env, PORT: "0", CUTOVER_VERSION: "v1" } });
    try {
      const port = Number(/\d+$/.exec(String(await once(server.stdout, "data")).trim())[0]);
      const get = (path) => fetch(`http://127.0.0.1:${port}${path}`);
      const slow = connect(port, "127.0.0.1");
      await new Promise((sent) => slow.write("GET /healthz HTTP/1.1\r\nHost: a\r\n", sent));
      expect(await (await get("/version")).json()).toEqual({ version: "v1" });
      const exited = once(server, "exit");
      server.kill("SIGTERM");
      await until("it stops listening", () =>
        get("/").then(
          () => false,
          () => true,
        ),
      );
      slow.write("\r\n");
      expect(String(await once(slow, "data"))).toMatch(/^HTTP\/1.1 200.*connection: close/s);
      expect(await exited).toEqual([0, null]);
    } finally {
      server.kill("SIGKILL");
    }
  },
);

test("a port that is taken is passed over", async () => {
  const portOfNewConfig = async () => {
    const cwd = folder();
    await init({}, cwd);
    return (await loadConfig({ cwd })).platform.options.port;
  };
  const first = await portOfNewConfig();
  const squatter = createServer();
  // If another program took it meanwhile, it is just as taken.
  await once(squatter.listen(first, "127.0.0.1"), "listening").catch(() => {});
  const second = await portOfNewConfig().finally(() => squatter.close());
  expect(second).not.toBe(first);
});

test.each(["digitalocean", "ec2"])(
  "the %s config loads, and its boot script enables a service for the version",
  async (kind) => {
    const cwd = folder();
    await init({ platform: kind, env: "eu-1" }, cwd);
    const config = await loadConfig({ cwd });
    expect(config).toMatchObject({ environment: "eu-1", platform: { kind } });
    expect(readFileSync(config.file, "utf8")).toContain("state: process.env.DEPLOY_STATE,");

    const script = config.platform.options.userData({ version: "a/b@1.0+x:y" }).replace(/ \/(opt|etc)\//g, " ./$1/");
    mkdirSync(join(cwd, "etc/systemd/system"), { recursive: true });
    mkdirSync(join(cwd, "bin"));
    writeFileSync(join(cwd, "bin/systemctl"), '#!/bin/sh\necho "$@"\n', { mode: 0o755 });
    const env = { PATH: `${cwd}/bin:/bin:/usr/bin` };
    expect(execFileSync("sh", ["-c", script], { cwd, env, encoding: "utf8" })).toContain("enable --now app.service");
    expect(JSON.parse(readFileSync(join(cwd, "opt/app/www/version"), "utf8"))).toEqual({ version: "a/b@1.0+x:y" });
    expect(readFileSync(join(cwd, "etc/systemd/system/app.service"), "utf8")).toContain("WantedBy=multi-user.target");
  },
);

test("running it again changes nothing, and --ci adds only the missing workflows", async () => {
  const cwd = folder();
  const own = "export default { environments: { live: { platform: digitalocean({}) } } }";
  writeFileSync(join(cwd, "orchestrator.config.mjs"), own);
  expect((await init({ platform: "ec2" }, cwd)).warnings).toEqual([expect.stringContaining("was kept")]);
  expect(readdirSync(cwd)).toEqual(["orchestrator.config.mjs"]);

  const workflows = join(cwd, ".github/workflows");
  mkdirSync(workflows, { recursive: true });
  writeFileSync(join(workflows, "cutover-canary.yml"), "mine");
  const { files } = await init({ ci: "github" }, cwd);
  expect(files.map(({ written }) => written)).toEqual([false, true, true, false]);
  expect(readFileSync(join(cwd, "orchestrator.config.mjs"), "utf8")).toBe(own);
  expect(readFileSync(join(workflows, "cutover-canary.yml"), "utf8")).toBe("mine");
  expect(readFileSync(join(workflows, "cutover-release.yml"), "utf8")).toMatch(/'live'.*DIGITALOCEAN_TOKEN: /s);
});

test("in a repository's subfolder, the workflows go to its top and run in the subfolder", async () => {
  const root = folder();
  mkdirSync(join(root, ".git"));
  await init({ ci: "github", platform: "ec2", config: "ops/shop's.ts" }, root);
  const workflow = readFileSync(join(root, ".github/workflows/cutover-canary.yml"), "utf8");
  expect(workflow).toContain('working-directory: "ops"');
  expect(workflow).toContain(`exec cutover --config='shop'\\''s.ts' canary`);
});

test("bad names are refused before anything is written, and a file in a folder's place is a clear error", async () => {
  const cwd = folder();
  await expect(init({ env: "a'b" }, cwd)).rejects.toMatchObject({ outcome: "invalid" });
  await expect(init({ config: "notes.txt" }, cwd)).rejects.toMatchObject({ outcome: "invalid" });
  expect(readdirSync(cwd)).toEqual([]);
  mkdirSync(join(cwd, ".github"));
  writeFileSync(join(cwd, ".github/workflows"), "");
  await expect(init({ ci: "github" }, cwd)).rejects.toMatchObject({ code: "init-unwritable" });
  expect(existsSync(join(cwd, "orchestrator.config.ts"))).toBe(true);
});
