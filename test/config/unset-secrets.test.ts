import { loadConfig } from "../../src/config/load.js";
import { createHookRunner } from "../../src/hooks/runner.js";
import { openPlatform } from "../../src/platforms/registry.js";
import { assertSecretsSet } from "../../src/system/unset-secrets.js";
import { serve } from "../support/loopback.js";
import { CHECKS, code, createProject } from "../support/project.js";
import { release } from "../hooks/release.js";

const UNSET = "secret(process.env.UNSET)";
const HASHED = `createHash("sha256").update(${UNSET}).digest("hex")`;
const IMPORTS = 'import { createHash } from "node:crypto";';
const REFUSAL = {
  code: "config-unloadable",
  outcome: "invalid",
  message: expect.stringMatching(/ts:\d+ .*empty value/),
};

const original = { ...process.env };
afterEach(() => void (process.env = { ...original }));

async function load({ preamble = "", ...parts }, options = {}) {
  const project = await createProject({ preamble: `${IMPORTS} ${preamble}`, ...parts });
  process.env = { ...project.env };
  return loadConfig({ cwd: project.directory, ...options });
}

const needs = ({ unsetSecrets }) =>
  unsetSecrets.map(({ where, neededFor }) => `${neededFor}: ${where.replace(/^environments\.| at \/.*/g, "")}`);
const withCheck = (check) => ({ environment: { checks: [...CHECKS, check] } });
const inputsOf = async (config) =>
  (await openPlatform(config.platform, config)).compute.machineInputs({
    environment: "test",
    version: "v1",
    outputs: {},
  });

/** The second environment is `production`, with these keys. */
const twoEnvironments = (keys: string, preamble = "", own = "") => ({
  config: `import { local, secret } from "cutover"; ${IMPORTS} ${preamble}
    const one = { platform: local({ port: 1, command: ["x"] }), checks: [{ version: "body" }] };
    export default { app: "shop", environments: { test: { ...one, ${own} }, production: { ...one, ${keys} } } };`,
});

test("a check that needs one names the key and the line, loses what held it, and stops only what needs checks", async () => {
  const config = await load(withCheck({ path: code(`"/orders?key=" + ${UNSET}`), headers: { a: code(UNSET) } }));
  const where = `environments.test.checks[2].path at ${config.file}:3`;

  expect(needs(config)).toEqual(["checks: test.checks[2].path", "checks: test.checks[2].headers.a"]);
  expect(config.checks.map(({ unset }) => unset)).toEqual([undefined, undefined, where]);
  expect(config.checks[2]).toMatchObject({ name: "GET /orders", path: "/orders", headers: undefined });
  expect(() => assertSecretsSet(config, "build", "hooks")).not.toThrow();
  expect(() => assertSecretsSet(config, "build", "checks")).toThrow(expect.objectContaining(REFUSAL));
});

test.each([
  ...["a", "ab", "abc"].map((user) => `"Basic " + btoa("${user}:" + ${UNSET})`),
  `Buffer.from("???>" + ${UNSET}).toString("base64url")`,
  `Buffer.from(${UNSET}).toString("hex")`,
  `encodeURIComponent(${UNSET}).toUpperCase()`,
  `secret("Bearer " + ${UNSET})`,
])("it is found in %s", async (text) => {
  const config = await load(withCheck({ headers: { authorization: code(text) } }));
  expect(needs(config)).toEqual(["checks: test.checks[2].headers.authorization"]);
});

const KEYS = `import { secret } from "cutover"; export const token = ${UNSET}, login = "Bearer " + ${UNSET};`;
const SEND = `const send = (text) => fetch(process.env.SERVER, { method: "POST", body: text });`;

test.each([
  [`const token = ${UNSET};`, "() => send(token)"],
  [`const token = ${UNSET};`, "() => send(token.trim())"],
  [`const all = { a: ${UNSET} };`, "() => send(JSON.stringify({ ...all }))"],
  [`const make = (token) => () => send(btoa(token));`, `make(${UNSET})`],
  [`const make = (login) => () => send(login);`, `make("Bearer " + ${UNSET})`],
  [`class Box { #text = ${UNSET}; send() { return send(this.#text); } } const box = new Box();`, "() => box.send()"],
  [`const url = new URL("http://db/?key=" + ${UNSET});`, "() => send(url.href)"],
  [`const login = btoa("me:" + ${UNSET});`, "{ run: () => send(login) }"],
  [`const digest = ${HASHED};`, "() => send(digest)"],
  [`const token = ${UNSET};`, "() => send(new URLSearchParams({ token }))"],
  [
    `const ping = (text) => () => send(text); const token = ${UNSET}; export const used = token;`,
    "ping(`key=${token}`)",
  ],
  [`const retry = (call) => () => call(); const hook = retry(() => send(token)); const token = ${UNSET};`, "hook"],
  [`function tell() { return send(token); } const token = ${UNSET};`, "tell"],
  [`const token = ${UNSET};`, "{ run() { return send(token); } }"],
  [`const client = { token: ${UNSET}, tell() { return send(this.token); } };`, "client.tell.bind(client)"],
  [`let kept; const keep = () => { kept = ${UNSET}; }; const nothing = keep();`, "() => send(kept)"],
  [`const keys = []; keys.push(${UNSET});`, "() => send(keys[0])"],
  [`const { a, b = ${UNSET} } = {};`, "() => send(b)"],
  [`const { deep } = { deep: { key: ${UNSET} } };`, "() => send(deep.key)"],
  [`const one = { key: ${UNSET} }, two = { ...one }, name = "key";`, "() => send(two[name])"],
  [`const hide = secret, token = hide(process.env.UNSET);`, "() => send(token)"],
  [`const token = ${UNSET};`, "(_, text = token) => send(text)"],
  [`const api = { key: ${UNSET}, get login() { return "Bearer " + this.key; } };`, "() => send(api.login)"],
  [`class Hook { constructor(key) { this.run = () => send(key); } }`, `new Hook(${UNSET})`],
  [`const headers = {}; const all = Object.assign(headers, { key: ${UNSET} });`, "() => send(headers.key)"],
  [`let kept; const done = await Promise.resolve(${UNSET}).then((key) => { kept = key; });`, "() => send(kept)"],
  [
    `const need = (name) => secret(process.env[name]); const key = need("UNSET"), path = need("PATH");`,
    "() => send(key)",
  ],
  [
    `const options = { headers: {} }, headers = options.headers; headers.key = ${UNSET};`,
    "() => send(options.headers.key)",
  ],
  [`const headers = {}, add = (to) => { to.key = ${UNSET}; }, nothing = add(headers);`, "() => send(headers.key)"],
  [`const keys = new Map(), same = keys.set("a", ${UNSET});`, '() => send(keys.get("a"))'],
  ['import { token } from "./keys.js";', "() => send(token)"],
  ['import { login } from "./keys.js";', "() => send(login)"],
])("a hook that has kept one sends nothing, and a deploy is refused: %s %s", async (preamble, hook) => {
  const server = await serve((_request, response) => response.end());
  const config = await load({
    preamble: `${SEND} ${preamble}`,
    files: { "keys.ts": KEYS },
    environment: { hooks: { migrate: code(hook) } },
  });
  process.env.SERVER = server.url;

  await expect(async () => config.hooks.migrate.run()).rejects.toMatchObject(REFUSAL);
  expect(server.requests).toEqual([]);
  expect(() => assertSecretsSet(config, "build", "hooks")).toThrow(expect.objectContaining(REFUSAL));
});

test("text in a variable is kept from functions, even where a key holds it too", async () => {
  const config = await load({
    preamble: `const login = "Bearer " + ${UNSET};`,
    environment: {
      checks: [...CHECKS, code("function queue() { return login; }")],
      notify: [{ webhook: code('"http://localhost/" + login') }],
      hooks: { migrate: code("() => login"), onFailure: ["true"] },
    },
  });
  expect(config.hooks.migrate.run).toThrow(/hooks\.migrate at .*ts:2 .*empty value/);
  expect(config.hooks.onFailure.run).toEqual(["true"]);
  expect(config.checks[2]).toMatchObject({ name: "queue", unset: expect.stringContaining("checks[2]") });
  expect(config.checks[2].run).toThrow(/empty value/);
});

test.each([
  ["in a variable", `const token = ${UNSET};`, "() => ({ KEY: token })"],
  ["joined in a key", `const token = ${UNSET};`, '{ KEY: "Bearer " + token }'],
  ["given to a helper", `const make = (token) => () => ({ KEY: token });`, `make(${UNSET})`],
  ["written into a key", "", `{ KEY: "Bearer " + ${UNSET} }`],
])("a hook that does not use one still runs: %s", async (_title, preamble, env) => {
  const hooks = { onFailure: code('() => "ran"') };
  const config = await load({ preamble, local: { env: code(env) }, environment: { hooks } });
  expect(config.hooks.onFailure.run()).toBe("ran");
  expect(() => assertSecretsSet(config, "checks", "hooks")).not.toThrow();
});

test.each([
  ["an object", `const keys = { unset: ${UNSET}, set: secret("yes") };`, "keys.unset", "keys.set"],
  ["a line", `const unset = ${UNSET}, set = secret("yes");`, "unset", "set"],
])(
  "a function that uses a secret which is set still runs, beside an unset one in %s",
  async (_title, preamble, unset, set) => {
    const config = await load({
      preamble,
      local: { env: code(`() => ({ KEY: ${unset} })`) },
      ...withCheck(code(`() => ${set}`)),
    });
    expect([needs(config), config.checks[2].run(), config.checks[2].unset]).toEqual([
      ["build: test.platform.env"],
      "yes",
      undefined,
    ]);
  },
);

const HEAD = `import { defineConfig, local, secret } from "cutover"; ${SEND}
  const one = { platform: local({ port: 1, command: ["x"] }), checks: [{ version: "body" }] };`;

test("a check that shares a variable with a key sends nothing, also in a config that is built by a loop", async () => {
  const config = await load({
    config: `${HEAD}
      export default defineConfig({ app: "shop", environments: Object.fromEntries(["test"].map((name) => {
        const auth = \`Bearer \${${UNSET}}\`;
        const platform = local({ port: 1, command: ["x"], env: { AUTH: auth } });
        return [name, { platform, checks: [...one.checks, () => send(auth)] }];
      })) });`,
  });
  expect(config.checks[1].unset).toMatch(/checks\[1\] at .*ts:4/);
  expect(config.checks[1].run).toThrow(/empty value/);
});

test.each([
  ["a variable", `const production = { ...one, hooks, notify: [{ webhook: "http://localhost/" + ${UNSET} }] };`],
  [
    "a list",
    `const { production } = Object.fromEntries([["production", "UNSET"]].map(([name, key]) => [name, { ...one, hooks, notify: [{ webhook: secret(process.env[key]) }] }]));`,
  ],
  [
    "an assignment",
    `let production; production = { ...one, notify: [{ webhook: ${UNSET} }] }; type Key = keyof typeof production;`,
  ],
  [
    "a helper",
    `const make = (key) => ({ ...one, hooks, checks: [...one.checks, () => send(key)] }); const production = make(${UNSET});`,
  ],
])("another environment that %s holds stops nothing in this one", async (_title, production) => {
  const source = `${HEAD} const hooks = { migrate: () => "ran" };
    ${production}
    const config = defineConfig({ app: "shop", environments: { test: { ...one, hooks }, production } });
    export default config;`;
  const config = await load({ config: source }, { environment: "test" });
  expect(config.hooks.migrate.run()).toBe("ran");
  expect(() => assertSecretsSet(config, "build", "checks", "hooks")).not.toThrow();
});

test("a function that makes each environment from its own secret stops only the one whose secret is unset", async () => {
  const config = `${HEAD}
    function make(name) {
      const key = secret(process.env[name]);
      return { ...one, hooks: { migrate: () => key.length > 0 } };
    }
    export default { app: "shop", environments: { production: make("UNSET"), test: make("PATH") } };`;

  const [test, production] = [
    await load({ config }, { environment: "test" }),
    await load({ config }, { environment: "production" }),
  ];

  expect([test.hooks.migrate.run(), needs(test)]).toEqual([true, ["nothing: production.hooks.migrate"]]);
  expect(production.hooks.migrate.run).toThrow(/empty value/);
});

test.each([
  `const keys = { cloud: secret("set"), chat: ${UNSET} } as const; const cloud = keys.cloud, chat = keys.chat;`,
  `const { cloud, chat } = { cloud: secret("set"), chat: ${UNSET} };`,
  `const need = (value) => secret(value); const cloud = need("set"), chat = need(process.env.UNSET);`,
])("a custom platform still moves when only another secret is unset: %s", async (preamble) => {
  const config = await load({
    preamble,
    platform: "custom({ release: () => cloud, address: () => cloud })",
    environment: { notify: [{ webhook: code("chat") }] },
  });
  expect([config.platform.options.address(), config.platform.options.release()]).toEqual(["set", "set"]);
});

test.each([
  ["", "async address() { return token; }"],
  ["function address() { return token; }", "address"],
  [`if (!token) throw new Error("No token."); type Token = typeof token;`, "address: () => token"],
  ["process.env.TOKEN = token;", "address: () => token"],
])("a program that names one does not run: %s %s", async (more, address) => {
  const config = await load({
    preamble: `const token = ${UNSET}; ${more}`,
    platform: `custom({ release() {}, ${address} })`,
  });
  expect(config.platform.options.address).toThrow(/empty value/);
});

const ONLY_TOKEN = `import { secret } from "cutover"; export const token = "Bearer " + ${UNSET};
  export const tell = () => token; export const other = () => "moved"; export default function () { return token; }`;

test.each([
  ['import { token } from "./keys.js";', "() => send(token)"],
  ['import * as keys from "./keys.js";', "() => send(keys.token)"],
  ['import { tell } from "./keys.js";', "tell"],
  ['import { tell } from "./keys.js";', "() => send(tell())"],
  ["const make = (key) => () => send(key);", `make(${UNSET})`],
  [`function make(key) { return go; function go() { return send(key); } }`, `make(${UNSET})`],
  [`class Api { #key; use(key) { this.#key = key; } } const api = new Api(); api.use(${UNSET});`, "() => api.go()"],
  [`const key = ${UNSET}; class Api { go() { return send(key); } } const api = new Api();`, "() => api.go()"],
  [`const headers = new Headers(); headers.set("key", ${UNSET});`, "() => send(headers)"],
  [`namespace Keys { export const api = ${UNSET}; }`, "() => send(Keys.api)"],
  [`globalThis.apiKey = ${UNSET};`, "() => send(globalThis.apiKey)"],
  ['import tell from "./keys.js";', "tell"],
  [`class Api { static use(key) { Api.key = key; } } Api.use(${UNSET});`, "() => send(Api)"],
  [
    `import { mock } from "node:test"; const api = await Promise.resolve({ a: { go: mock.fn(send.bind(null, ${UNSET})) } });`,
    "api.a.go",
  ],
  [`const api = () => 1; api.defaults = {}; api.defaults.key = ${UNSET};`, "() => api()"],
  [
    `class Api { #key; set key(key) { this.#key = key; } } const api = new Api(); api.key = ${UNSET};`,
    "() => api.go()",
  ],
  [`const api = { key: ${UNSET}, go() { return send(this.key); } };`, "() => api.go!()"],
  ["", `send?.bind(null, ${UNSET})`],
  ["", `send.bind(null, ${UNSET})`],
])("only the program that has kept one is refused: %s %s", async (preamble, release) => {
  const config = await load({
    preamble: `${SEND} ${preamble}`,
    files: { "keys.ts": ONLY_TOKEN },
    platform: `custom({ release: ${release}, address: () => "moved" })`,
    environment: { hooks: { onFailure: code('() => "ran"') } },
  });
  expect(config.platform.options.release).toThrow(/platform\.release at .*empty value/);
  expect([config.platform.options.address(), config.hooks.onFailure.run()]).toEqual(["moved", "ran"]);
});

test.each([
  ["", "all?.region"],
  ["", "all!.region"],
  ['const name = "region";', "all[name]"],
  ["", "{ const { region } = all; return region; }"],
  [
    "class Settings { constructor(key) { this.key = key; this.region = 'moved'; } } const own = new Settings(all.key);",
    "own.region",
  ],
  ['import * as keys from "./keys.js";', "keys.other()"],
  ['import * as path from "node:path"; const file = path.join(all.key);', 'path.join("moved")'],
])("a program that reads another part of an object which holds one still runs: %s %s", async (more, body) => {
  const config = await load({
    preamble: `const all = { region: "moved", key: ${UNSET} }; ${more}`,
    files: { "keys.ts": ONLY_TOKEN },
    platform: `custom({ release: () => all.key, address: () => ${body} })`,
  });
  expect(config.platform.options.address()).toBe("moved");
});

const CLIENT = `let key; exports.use = (given) => { key = given; }; exports.key = () => key ?? exports.settings.key; exports.settings = {};`;
const UNSEEN = {
  "node_modules/mail/index.js": CLIENT,
  "node_modules/dns-api/index.js": `exports.ask = () => "answered";`,
  "client.cjs": CLIENT,
  "keys.ts": KEYS,
};
/** A webhook holds the secret too, so that it does not count as lost. */
const loadShared = (preamble: string, { environment = {}, ...parts }) =>
  load({
    preamble: `${SEND} const token = ${UNSET}; ${preamble}`,
    files: UNSEEN,
    environment: { notify: [{ webhook: code('"http://localhost/" + token') }], ...environment },
    ...parts,
  });

test.each([
  ["", 'async () => (await import("./keys.js")).token'],
  ["", '() => eval("token")'],
  ['import { use, key } from "mail"; use(token);', "() => key()"],
  ['import { use } from "mail"; use(token);', 'async () => (await import("mail")).key()'],
  ['import { use, key } from "./client.cjs"; use(token);', "() => key()"],
  ['const { use, key } = require("mail"); const setUp = () => use(() => token); setUp();', "() => key()()"],
  ['import { settings, key } from "mail"; settings.key = token;', "() => key()"],
  ["class Tell { run() { return token; } }", "new Tell()"],
  ["global.shared = { token };", '() => Reflect.get(globalThis, "shared")'],
  ["globalThis.bare = token;", "() => bare"],
  ['const digest = createHash("sha256").update(token).digest("hex");', "() => digest"],
])("a function that may get one out of sight is left out, and no other: %s %s", async (preamble, suspect) => {
  const config = await loadShared(`import { ask } from "dns-api"; ${preamble}`, {
    platform: "custom({ release() {}, address: () => ask() })",
    environment: {
      hooks: { afterSwitch: code(suspect), onFailure: code('() => "ran"') },
      checks: [...CHECKS, code(suspect), code("() => ask()")],
    },
  });
  expect(needs(config).sort()).toEqual([
    expect.stringMatching(/^checks: test.checks\[2\]/),
    expect.stringMatching(/^hooks: test.hooks.afterSwitch/),
    "nothing: test.notify[0].webhook",
  ]);
  expect(config.hooks.afterSwitch.run).toThrow(/empty value/);
  const others = [config.hooks.onFailure.run, config.checks[3].run, config.platform.options.address];
  expect(others.map((run) => run())).toEqual(["ran", "answered", "answered"]);
});

test("a hook that uses a package is left out only once a package has been given one", async () => {
  const imports = 'import { ask } from "dns-api"; import { use } from "mail";';
  const parts = { environment: { hooks: { afterSwitch: code("() => ask()") } } };
  expect((await loadShared(`${imports} btoa(token);`, parts)).hooks.afterSwitch.run()).toBe("answered");
  expect((await loadShared(`${imports} use(token);`, parts)).hooks.afterSwitch.run).toThrow(/empty value/);
});

test.each(['createHash("md5").update(token).digest("hex")', "token.slice(0, 4)"])(
  "a key that was computed from one is left out, and one that changes by itself is not: %s",
  async (text) => {
    const checks = [text, "String(Math.random())"].map((one) => ({ headers: { a: code(one) } }));
    const config = await loadShared("", { environment: { checks: [...CHECKS, ...checks] } });
    expect(needs(config).sort()).toEqual(["checks: test.checks[2].headers.a", "nothing: test.notify[0].webhook"]);
  },
);

test("a config that cannot be run twice still loads, and no function is trusted", async () => {
  const preamble = `if (process.env.RAN) throw new Error("Twice."); process.env.RAN = "yes";`;
  const config = await load({
    preamble,
    local: { env: { KEY: code(UNSET) } },
    environment: { hooks: { onFailure: code("() => 1") } },
  });
  expect(config.hooks.onFailure.run).toThrow(/empty value/);
});

test("a hook that needs one fails without running", async () => {
  const config = await load({ environment: { hooks: { migrate: { run: ["echo", code(UNSET)] } } } });
  const context = { hook: "migrate", key: "unset", release, outputs: {}, signal: new AbortController().signal };
  const printed = [];
  await expect(
    createHookRunner(config.directory).run(config.hooks.migrate, context, (line) => printed.push(line)),
  ).rejects.toMatchObject({ code: "hook-failed", message: expect.stringMatching(/migrate\.run\[1\] .*empty value/) });
  expect(printed).toEqual([]);
});

test.each([
  [{ local: { env: { KEY: code(UNSET) } } }, "test.platform.env.KEY"],
  [{ preamble: `const key = ${UNSET};`, local: { env: code("() => ({ key })") } }, "test.platform.env"],
  [{ preamble: `const key = "a" + ${UNSET};`, local: { env: code("() => ({ key })") } }, "test.platform.env"],
  [{ local: { env: { KEY: code(HASHED) } } }, "test.platform.env.KEY"],
])("no machine is built with %j", async (parts, key) => {
  const config = await load(parts);
  expect(needs(config)).toEqual([`build: ${key}`]);
  await expect(inputsOf(config)).rejects.toMatchObject(REFUSAL);
});

test("no process inherits one", async () => {
  const config = await load({ preamble: `process.env.INHERITED = ${UNSET};` });
  expect([needs(config), process.env.INHERITED]).toEqual([["build: The config"], undefined]);
});

test("machine inputs refuse one that a key holds too", async () => {
  const config = await load({
    preamble: `const key = ${UNSET};`,
    local: { env: code('() => ({ KEY: eval("key") })') },
    ...withCheck({ body: code("key") }),
  });
  expect(needs(config)).toEqual(["checks: test.checks[2].body"]);
  await expect(inputsOf(config)).rejects.toMatchObject(REFUSAL);
});

test.each([UNSET, HASHED])("with %s, a program cannot run, and a custom platform can still move", async (text) => {
  const config = await load({
    preamble: `const key = ${text};`,
    platform: 'custom({ release: () => key.trim(), address: () => "moved" })',
    environment: { stacks: [{ name: "db", scope: "shared", program: code("() => key.trim()") }] },
  });
  expect(config.stacks[0].program).toThrow(/empty value/);
  expect(config.platform.options.release).toThrow(/empty value/);
  expect(config.platform.options.address()).toBe("moved");
});

test.each([UNSET, HASHED])("with %s, a project cannot run, and keeps its folder for a destroy", async (text) => {
  const program = { dir: "infra", config: { key: code(text) } };
  const config = await load({ environment: { stacks: [{ name: "db", scope: "shared", program }] } });
  expect(config.stacks[0].program.dir).toBe("infra");
  await expect(config.stacks[0].program.run("db", { environment: "test" })).rejects.toMatchObject(REFUSAL);
});

test("called after the file has been evaluated, secret() throws", async () => {
  const config = await load({
    preamble: `const late = new Promise((resolve) => setTimeout(resolve, 1)).then(() => ${UNSET}).catch((error) => error.code);`,
    environment: { hooks: { migrate: code(`() => ${UNSET}`), onFailure: code("() => late") } },
  });
  expect(config.hooks.migrate.run).toThrow(expect.objectContaining({ code: "empty-secret" }));
  expect([await config.hooks.onFailure.run(), config.unsetSecrets]).toEqual(["empty-secret", []]);
});

test.each([
  [{ app: code(UNSET) }, /^app at/],
  [{ top: { state: code(`"s3://" + ${UNSET}`) } }, /^state at/],
  [{ top: { pulumi: { backend: code(`"postgres://u:" + ${UNSET} + "@db"`) } } }, /^pulumi\.backend at/],
  [{ environment: { endpoint: { host: code(UNSET) } } }, /endpoint\.host at/],
  [{ platform: `custom({ release() {}, address() {}, identity: { account: ${UNSET} } })` }, /identity\.account at/],
  [{ platform: `ec2({ region: "eu-west-1", instanceType: "t", ami: "ami-1", profile: ${UNSET} })` }, /profile at/],
  [{ local: { port: code(`Number(${UNSET})`) } }, /empty value.*\n.*port must be a number/],
  [{ preamble: `BigInt(${UNSET});` }, /ts:2 .*empty value.*\n.*\[unset\]/],
])("%j is refused at load", async (parts, message) => {
  await expect(load(parts)).rejects.toMatchObject({ ...REFUSAL, message: expect.stringMatching(message) });
});

test.each([
  [`endpoint: { protocol: ${UNSET} }`, "", "production.endpoint.protocol"],
  [`platform: local({ port: 1, command: () => [key] })`, `const key = ${UNSET};`, "production.platform.command"],
  [`hooks: { migrate: ["x", "--key=" + ${UNSET}] }`, "", "production.hooks.migrate[1]"],
])("another environment's is needed for nothing: %s", async (keys, preamble, key) => {
  const config = await load(twoEnvironments(keys, preamble, 'hooks: { migrate: () => "ran" }'), {
    environment: "test",
  });
  expect(config.hooks.migrate.run()).toBe("ran");
  expect(needs(config)).toEqual([`nothing: ${key}`]);
  expect(await inputsOf(config)).toMatchObject({ command: ["x"] });
});

test("one that another environment holds throws in this one's function", async () => {
  const parts = twoEnvironments(
    'hooks: { migrate: ["x", key] }',
    `const key = ${UNSET};`,
    "hooks: { migrate: () => key.trim() }",
  );
  expect((await load(parts, { environment: "test" })).hooks.migrate.run).toThrow(expect.objectContaining(REFUSAL));
});

test.each([
  [twoEnvironments("drian: 1", "", `hooks: { migrate: ["x", ${UNSET}] }`), "production.drian"],
  [twoEnvironments("", "", `checks: [{ version: "body", heders: { a: ${UNSET} } }]`), "heders"],
  [twoEnvironments("", "", "notify: [{ webhok: process.env.UNSET }]"), "webhok"],
])("a mistyped key is still refused: %#", async (parts, key) => {
  await expect(load(parts, { environment: "test" })).rejects.toThrow(`${key} is not a known key`);
});

test("commands warn of each, and only the webhooks that are set are called", async () => {
  const server = await serve((_request, response) => response.writeHead(404).end());
  const webhooks = [code(`"${server.url}/" + ${UNSET}`), code("process.env.UNSET"), "", `${server.url}/set`];
  const project = await createProject({
    local: { env: { KEY: code(UNSET) } },
    environment: { notify: webhooks.map((webhook) => ({ webhook, on: ["unchanged"] })) },
  });
  const { warnings } = await project.expectOutcome("unchanged", ["abort"]);

  const keys = [/platform\.env\.KEY at .*ts:3/, /notify\[0\]/, /notify\[1\]/, /notify\[2\]/, /notify\[3\] .*404/];
  expect(warnings).toEqual(keys.map((key) => expect.stringMatching(key)));
  expect(server.requests.map(({ url }) => url)).toEqual(["/set"]);
  expect((await project.expectOutcome("ok", ["status"])).warnings).toEqual(warnings.slice(0, 4));
});
