import { join } from "node:path";
import { loadConfig } from "../../src/config/load.js";
import { mask } from "../../src/system/secrets.js";
import { FAST } from "../support/config-text.js";
import { CHECKS, code, createProject } from "../support/project.js";

const original = { ...process.env };
afterEach(() => void (process.env = { ...original }));

async function load(parts, options = {}) {
  const project = await createProject(parts);
  process.env = { ...project.env };
  return loadConfig({ cwd: project.directory, ...options });
}

async function refusal(parts, options = {}) {
  const error = await load(parts, options).catch((thrown) => thrown);
  expect(error).toMatchObject({ outcome: "invalid" });
  return error.message;
}

const check = (keys) => ({ environment: { checks: [...CHECKS, keys] } });
const several = `import { local } from "cutover";
  const one = { platform: local({ port: 1, command: ["x"] }), checks: [{ version: "body" }] };
  export default { app: "shop", environments: { staging: one, production: one } };`;

test("keys that are left out get their documented defaults", async () => {
  const unset = Object.fromEntries(Object.keys(FAST).map((key) => [key, undefined]));
  const config = await load({ environment: { ...unset, checks: [{ version: "body" }] } });

  expect(config).toMatchObject({ intervalMs: 2000, passes: 5, healthyDeadlineMs: 600_000, switchDeadlineMs: 300_000 });
  expect(config).toMatchObject({ maxOutageMs: 30_000, watchMs: 60_000, failureLimit: 2, drainMs: 30_000 });
  expect(config).toMatchObject({ keepBlueMs: 0, leaseMs: 30_000, autoPromote: true, notify: [], stacks: [] });
  expect(config.endpoint).toEqual({ protocol: "http", port: 80, direct: { protocol: "http", port: 80 } });
  expect(config.checks).toEqual([expect.objectContaining({ name: "GET /", path: "/", timeoutMs: 5000 })]);
  expect(config.state).toEqual({ kind: "directory", path: join(config.directory, ".cutover") });
});

test("hooks, checks and gates take each of their short forms", async () => {
  const hooks = {
    migrate: ["npm", "run", "migrate"],
    afterSwitch: code("() => 1"),
    onFailure: { run: ["x"], timeout: "2 hours" },
  };
  const stacks = [{ name: "db", scope: "shared", program: code("() => 1"), ready: code("() => true") }];
  const checks = [{ version: "body", status: 204, method: "post" }, code("async function queue() {}")];
  const config = await load({ environment: { hooks, stacks, checks } });

  expect(config.hooks).toMatchObject({
    migrate: { run: ["npm", "run", "migrate"], timeoutMs: 900_000 },
    afterSwitch: { timeoutMs: 60_000 },
    onFailure: { run: ["x"], timeoutMs: 7_200_000 },
  });
  expect(config.stacks).toMatchObject([{ afterMachine: false, ready: { deadlineMs: 600_000 } }]);
  expect(config.checks).toMatchObject([
    { status: [204], method: "POST" },
    { kind: "function", name: "queue" },
  ]);
});

test("`direct` inherits from the endpoint, and a certificate authority may be a file beside the config", async () => {
  const endpoint = { protocol: "https", host: "shop.example.com", ca: "ca.pem", direct: { protocol: "http" } };
  const config = await load({ environment: { endpoint }, files: { "ca.pem": "the authority" } });

  expect(config.endpoint).toMatchObject({ port: 443, ca: "the authority" });
  expect(config.endpoint.direct).toMatchObject({ protocol: "http", port: 80, host: "shop.example.com" });
});

test.each([
  ["s3://bucket/a/b/", { kind: "s3", bucket: "bucket", prefix: "a/b" }],
  [
    { url: "s3://bucket", region: "eu-west-1" },
    { kind: "s3", bucket: "bucket", prefix: "", region: "eu-west-1" },
  ],
  ["file:///srv/my%20state", { kind: "directory", path: "/srv/my state" }],
  ["../state", { kind: "directory", path: expect.stringMatching(/cutover-test-\w+\/state$/) }],
  ["", { kind: "directory", path: expect.stringMatching(/project\/\.cutover$/) }],
])("state %j is understood", async (state, expected) => {
  expect((await load({ top: { state } })).state).toEqual(expected);
});

test.each([
  [
    { environment: { spare: "yes" } },
    'environments.test.spare must be true, false or an object such as { maxAge: "6h" }',
  ],
  [
    { environment: { spare: null } },
    'environments.test.spare must be true, false or an object such as { maxAge: "6h" }',
  ],
  [{ environment: { keepblue: "1h" } }, 'environments.test.keepblue is not a known key. Did you mean "keepBlue"?'],
  [{ top: { sate: "x" } }, 'sate is not a known key. Did you mean "state"?'],
  [{ local: { comand: ["x"] } }, 'environments.test.platform.comand is not a known key. Did you mean "command"?'],
  [check({ pth: "/" }), 'environments.test.checks[2].pth is not a known key. Did you mean "path"?'],
  [{ environment: { hooks: { migration: ["x"] } } }, 'hooks.migration is not a known key. Did you mean "migrate"?'],
  [{ environment: { passes: "3" } }, "test.passes must be a number, not a string. Write it without quotes."],
  [{ environment: { passes: 1.5 } }, "test.passes must be a whole number"],
  [{ environment: { passes: 0 } }, "test.passes must be at least 1."],
  [{ environment: { autoPromote: "false" } }, "test.autoPromote must be true or false, not a string."],
  [{ environment: { drain: 30 } }, 'environments.test.drain needs a unit. Did you mean "30s"?'],
  [{ environment: { drain: "30" } }, 'environments.test.drain needs a unit. Did you mean "30s"?'],
  [{ environment: { watch: "soon" } }, 'test.watch must be a duration, such as "500ms"'],
  [{ environment: { watch: "-1s" } }, "test.watch must be a duration"],
  [{ environment: { watch: "25 days" } }, "test.watch must be at most 24 days."],
  [check({ timeout: "0s" }), "checks[2].timeout must be longer than zero."],
  [check({ path: "healthz" }), 'checks[2].path must start with "/".'],
  [check({ headers: { "x-a": "b\r\nc: d" } }), "checks[2].headers.x-a must be Latin-1 text on one line."],
  [check({ version: "json" }), 'checks[2].version must be { json: "a.b" }'],
  [{ environment: { endpoint: { protocol: "httpss" } } }, 'protocol is not an allowed value. Did you mean "https"?'],
  [{ environment: { endpoint: { ca: "no.pem" } } }, "endpoint.ca is neither PEM text nor a file that can be read"],
  [{ environment: { checks: [] } }, "test.checks must have at least one check"],
  [{ environment: { checks: undefined } }, "test.checks is required"],
  [{ environment: { checks: [{ path: "/" }] } }, "test.checks has no check that reads the version"],
  [{ environment: { passes: 100, interval: "1s" } }, "test.healthyDeadline is shorter than `passes` rounds"],
  [
    { environment: { hooks: { migrate: "npm run migrate" } } },
    "hooks.migrate must be a function, or a command as a list",
  ],
  [{ environment: { platform: undefined } }, "environments.test.platform must be local({…})"],
  [{ platform: "local" }, "test.platform must be local({…})"],
  [{ platform: "local()" }, "test.platform is required"],
  [{ local: { port: 70_000 } }, "platform.port must be at most 65535."],
  [{ local: { port: code("Number(process.env.UNSET)") } }, "platform.port must be a number, not NaN."],
  [{ local: { command: undefined } }, "platform.command is required"],
  [{ local: { command: [] } }, "platform.command must name a command."],
  [{ local: { command: "node app.js" } }, 'platform.command must be a list such as ["node", "server.js"]'],
  [{ local: { env: { WORKERS: 4 } } }, "platform.env.WORKERS must be a string, not a number."],
  [{ local: { env: { PORT: "80" } } }, "platform.env.PORT cannot be set"],
  [{ app: "../shop" }, "app must be 1 to 40 letters"],
  [{ name: "my env" }, "environments.my env must be 1 to 40 letters"],
  [{ top: { state: "gs://bucket" } }, 'state must be "s3://bucket/prefix"'],
])("%j is refused with the key's path", async (parts, message) => {
  expect(await refusal(parts)).toContain(message);
});

test("every fault is reported at once, and no value is quoted that could be a secret", async () => {
  const message = await refusal({ environment: { drian: "1s", passes: "hunter2", notify: [{ webhook: "hunter2" }] } });
  expect(message.split("\n")).toHaveLength(3);
  expect(message).not.toContain("hunter2");
});

test("a webhook's URL is masked without being asked", async () => {
  await load({ environment: { notify: [{ webhook: "https://hooks.example.com/T0/abc" }] } });
  expect(mask("POST https://hooks.example.com/T0/abc")).toBe("POST [secret]");
});

test("among several environments one must be named, by option or else by CUTOVER_ENV", async () => {
  const env = { CUTOVER_ENV: "staging" };
  expect(await refusal({ config: several })).toBe("The config has several environments: staging, production.");
  expect(await refusal({ config: several }, { environment: "prod" })).toContain('Did you mean "production"?');
  expect(await refusal({ config: several }, { environment: "constructor" })).toContain("has no environment");
  expect((await load({ config: several, env })).environment).toBe("staging");
  expect((await load({ config: several, env }, { environment: "production" })).environment).toBe("production");
});

test("in CI, a cloud environment needs a state that outlives the runner, and a local one does not", async () => {
  const platform = 'digitalocean({ region: "nyc3", size: "s-1vcpu-1gb", image: "ubuntu-24-04-x64" })';
  const env = { CI: "true" };
  expect(await refusal({ platform, env })).toContain("the runner's disk would take the journal");
  expect((await load({ platform, env, top: { state: "s3://bucket" } })).state.kind).toBe("s3");
  expect((await load({ env })).state.kind).toBe("directory");
});
