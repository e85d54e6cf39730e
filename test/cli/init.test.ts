import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { runInThisContext } from "node:vm";
import { environmentIn, platformIn, secretsIn } from "../../src/cli/init/config-text.js";
import { appName } from "../../src/cli/init/app-name.js";
import { init } from "../../src/cli/init/init.js";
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
    expect(Boolean(config.platform.options.firewall)).toBe(kind === "digitalocean");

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

test.each([
  {},
  { platform: "digitalocean" },
  { platform: "ec2", config: "shop.mjs" },
  { platform: "digitalocean", image: "ghcr.io/acme/shop", domain: ["shop.example.com"], config: "shop.js" },
  { platform: "ec2", image: "123456789012.dkr.ecr.us-east-1.amazonaws.com/shop", config: "shop.mts" },
  { platform: "ec2", image: "shop", domain: ["a.example", "b.example"] },
])("the config for %j loads, and has little more than the README's", async (flags) => {
  const cwd = folder();
  await init(flags, cwd);

  const lines = readFileSync((await loadConfig({ cwd, config: flags.config })).file, "utf8").match(/.+/g);

  expect(lines[lines.findIndex((line) => !line.startsWith("import"))]).toMatch(/^loadEnv\(\);/);
  expect(lines.length).toBeLessThanOrEqual(flags.platform === "ec2" ? 22 : 20);
  expect(lines.filter(({ length }) => length > 120)).toEqual([]);
});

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

test.each([
  ["environments: {\n  // Customers use this one.\n  live: { platform: ec2({}) } }", "live"],
  ["// In production: two machines.\nenvironments: { live: { platform: ec2({}) } }", "live"],
  ['environments: { prod: { platform: ec2({}) }, "pre-production": {} }', "prod"],
  ['environments: { prod: { platform: ec2({ tags: { stage: isLive ? "production" : "test" } }) } }', "prod"],
  ['environments: { test: {}, "production": { platform: ec2({}) } }', "production"],
])("the workflows for %j act on %s", (source, environment) => {
  expect(environmentIn(source)).toBe(environment);
});

test.each([
  "// platform: ec2({}),\nplatform: digitalocean({})",
  "/*\n * platform: ec2({}),\n */\nplatform: digitalocean({})",
  'paths: ["src/*"], platform: digitalocean({}), files: "**/x"',
])("a comment does not choose the workflows' cloud in %j", (source) => {
  expect(platformIn(source)).toBe("digitalocean");
});

test("the workflows get a secret that is read with brackets", () => {
  expect(secretsIn('[secret(process.env.ONE), secret(process.env["TWO"])]')).toEqual(["ONE", "TWO"]);
});

test("in a repository's subfolder, the workflows go to its top and run in the subfolder", async () => {
  const root = folder();
  mkdirSync(join(root, ".git"));
  await init({ ci: "github", platform: "ec2", config: "ops/shop's.ts" }, root);
  const workflow = readFileSync(join(root, ".github/workflows/cutover-ops-canary.yml"), "utf8");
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

describe("the config's variables", () => {
  // A config sees the real environment, and not Jest's copy.
  const { env } = runInThisContext("process");
  const forget = () => {
    for (const name of Object.keys(env)) if (/^(DEPLOY_STATE|REGISTRY_|SHOP_)/.test(name)) delete env[name];
  };
  const copy = process.env;
  const { CI = "" } = env;
  beforeAll(() => void (process.env = Object.assign(env, { CI: "" })));
  beforeEach(forget);
  afterAll(() => {
    forget();
    env.CI = CI;
    process.env = copy;
  });

  /** Loaded from another folder, since .env is the one beside the config. */
  async function loadWith(envFile, flags = { platform: "digitalocean" }) {
    const cwd = folder();
    await init(flags, cwd);
    writeFileSync(join(cwd, ".env"), envFile);
    return loadConfig({ cwd: folder(), config: join(cwd, flags.config ?? "orchestrator.config.ts") });
  }

  const SPACES = [
    "DEPLOY_STATE=s3://shop/live",
    "# Spaces",
    'export DEPLOY_STATE_ENDPOINT="https://spaces.test" # near',
    "",
    "DEPLOY_STATE_REGION = ams3",
  ];

  test.each([
    ["plainly", SPACES.join("\n")],
    ["with indented comments and lines of spaces", SPACES.join("\n  # DEPLOY_STATE=old\n  \n")],
    ["on an old Mac", SPACES.join("\r")],
    ["by PowerShell", Buffer.from(`\uFEFF${SPACES.join("\r\n")}`, "utf16le")],
    ["with a byte order mark and CRLF", `\uFEFF${SPACES.join("\r\n")}\r\n`],
  ])("a .env that was saved %s names a Spaces bucket", async (_, text) => {
    expect((await loadWith(text)).state).toEqual({
      ...{ kind: "s3", bucket: "shop", prefix: "live" },
      ...{ endpoint: "https://spaces.test", region: "ams3" },
    });
  });

  test("real variables win, and the empty ones that a runner sets count as unset", async () => {
    Object.assign(env, { DEPLOY_STATE: "s3://real", DEPLOY_STATE_ENDPOINT: "", DEPLOY_STATE_REGION: "" });
    expect((await loadWith(SPACES.join("\n"))).state).toEqual({ kind: "s3", bucket: "real", prefix: "" });
  });

  test("a local config in an .mjs file loads it too", async () => {
    await loadWith("SHOP_GREETING=Zoë", { config: "shop.mjs" });
    expect(env.SHOP_GREETING).toBe("Zoë");
  });

  test("a .env in Latin-1 is refused, and a Python environment of that name is passed over", async () => {
    await expect(loadWith(Buffer.from("\nSHOP_GREETING=Zoë", "latin1"))).rejects.toThrow(/\.env, line 2, is not UTF-8/);
    const cwd = folder();
    mkdirSync(join(cwd, ".env"));
    await init({ platform: "ec2" }, cwd);
    expect((await loadConfig({ cwd })).state.kind).toBe("directory");
  });

  test("a private image is pulled with the login that the workflows set, and a public one with none", async () => {
    const login = async (text) =>
      (await loadWith(text, { platform: "ec2", image: "ghcr.io/acme/shop" })).service.login({ version: "v1" });
    expect([await login(""), await login("REGISTRY_USERNAME=\nREGISTRY_PASSWORD=")]).toEqual([null, null]);
    forget();
    await expect(login("REGISTRY_USERNAME=ada")).rejects.toThrow(/registry\.password/);
    forget();
    expect(await login("REGISTRY_USERNAME=ada\nREGISTRY_PASSWORD=open-sesame")).toEqual({
      image: "ghcr.io/acme/shop:v1",
      username: "ada",
      password: "open-sesame",
    });
  });
});

test.each([
  [null, ".env\n"],
  ["dist", "dist\n.env\n"],
  ["dist\r\n.env/\r\n.env.local\r\n", "dist\r\n.env/\r\n.env.local\r\n.env\r\n"],
  [".env*\n!.env\n", ".env*\n!.env\n.env\n"],
  ["\uFEFF.env\r\n", "\uFEFF.env\r\n"],
  ["/.env*\n!.env.example\n", "/.env*\n!.env.example\n"],
])("a .gitignore of %j becomes %j, and git ignores .env", async (before, after) => {
  const cwd = folder();
  execFileSync("git", ["init", "--quiet"], { cwd });
  if (before !== null) writeFileSync(join(cwd, ".gitignore"), before);
  const { files } = await init({ platform: "ec2" }, cwd);
  expect(files).toContainEqual({ path: ".gitignore", written: before !== after });
  expect(readFileSync(join(cwd, ".gitignore"), "utf8")).toBe(after);
  expect(execFileSync("git", ["check-ignore", ".env"], { cwd, encoding: "utf8" })).toBe(".env\n");
});

test.each([
  [{}, {}, {}],
  [{ image: "shop" }, {}, { ".dockerignore": ".env\n.cutover\n" }],
  [{}, { "Dockerfile.prod": "" }, { ".dockerignore": ".env\n.cutover\n" }],
  [{}, { ".dockerignore": "**/.env*\r\ndist" }, { ".dockerignore": "**/.env*\r\ndist\r\n.cutover\r\n" }],
  [
    {},
    { ".dockerignore": ".cutover/\n.env\n", "Dockerfile.dockerignore": "dist\n" },
    { ".dockerignore": ".cutover/\n.env\n", "Dockerfile.dockerignore": "dist\n.env\n.cutover\n" },
  ],
])("with %j and the files %j, no image gets .env or the store", async (flags, before, after) => {
  const cwd = folder();
  for (const [name, text] of Object.entries(before)) writeFileSync(join(cwd, name), text);

  await init({ platform: "ec2", ...flags }, cwd);

  const names = readdirSync(cwd).filter((name) => name.endsWith("dockerignore"));
  expect(Object.fromEntries(names.map((name) => [name, readFileSync(join(cwd, name), "utf8")]))).toEqual(after);
});

test("it warns of a .env that git has already, and says how the state reaches a team", async () => {
  const cwd = folder();
  writeFileSync(join(cwd, ".env"), "A=1");
  execFileSync("sh", ["-c", "git init --quiet && git add --force .env"], { cwd });
  const { warnings, next } = await init({ platform: "ec2" }, cwd);
  expect(warnings).toEqual([expect.stringContaining("git rm --cached .env")]);
  expect(next.join()).not.toContain("git ignores");
  expect(next).toContainEqual(expect.stringContaining("`cutover state move <url>`"));
});
