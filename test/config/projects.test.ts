// `{ dir }` and `program` in the config, as far as they can be judged without Pulumi.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseConfig } from "../../src/config/fields.js";
import { PLATFORM_KEYS } from "../../src/config/schema.js";
import { ownStackKeys } from "../../src/config/stacks.js";
import type { EnvironmentConfig } from "../../src/contracts/config.js";
import { readProjectFile } from "../../src/engine/project-file.js";
import { machineVerifier } from "../../src/platforms/own-program.js";
import { openPlatform } from "../../src/platforms/registry.js";
import { projectOfStack } from "../../src/rollout/model/layout.js";
import { registerSecret } from "../../src/system/secrets.js";
import { ENVIRONMENT_ID, machineContext, openParts } from "../support/clouds/each-cloud.js";
import { scratchFolder } from "../support/scratch.js";

const droplets = { kind: "digitalocean", options: { region: "nyc3" } } as const;
const instances = { kind: "ec2", options: { region: "eu-west-1" } } as const;

async function callOn(cloud, options: object, context = {}) {
  const { compute } = await openParts(cloud, options, context);
  const inputs = await compute.machineInputs(machineContext());
  return compute.releaseProgram({ environmentId: ENVIRONMENT_ID, context: machineContext(), inputs });
}

test.each([
  [{}, "size is required"],
  [{ sise: "s", image: "debian" }, /sise is not a known key[^]*size is required/],
  [{ program: "./infra" }, /^program must be a function, or { dir } for a Pulumi project.$/],
  [{ program: { dirr: "." } }, 'Did you mean "dir"?'],
  [{ program: { dir: ".", outputs: { hots: "ip" } } }, 'Did you mean "host"?'],
  [{ program: { dir: ".", config: { "cutover:version": "v1" } } }, "is set by cutover itself"],
  [{ program: { dir: ".", config: { "a b": 1 } } }, "must be a name such as"],
  [{ program: { dir: ".", config: { at: new Date(0) } } }, "config.at must be plain data"],
  [{ program: { dir: "." }, firewall: true }, "firewall does not go with `program`"],
])("the options %j are refused with the cause", (options, cause) => {
  expect(() => parseConfig(PLATFORM_KEYS.digitalocean, { region: "nyc3", ...options })).toThrow(cause);
});

test("a cloud's program gets our tags with the user's, the ports to open, and the platform's account", async () => {
  const program = { dir: ".", config: ({ userData }) => ({ script: userData }) };
  const options = { program, tags: { team: "web" }, instanceType: "t3.nano", userData: "boot", profile: "shop" };
  const call = await callOn(instances, options, { ssh: { user: "cutover", from: ["203.0.113.0/24"] } });

  expect(call).toMatchObject({ confidential: ["boot"], config: { "aws:region": "eu-west-1", "aws:profile": "shop" } });
  const { config } = await call.project();
  expect(config).toMatchObject({
    script: "boot",
    "cutover:version": "v1",
    "cutover:tags": { team: "web", "cutover:release": "r1-aaaaaa", "cutover:environment-id": ENVIRONMENT_ID },
    "cutover:ingress": [
      { port: 80, from: ["0.0.0.0/0"] },
      { port: 22, from: ["203.0.113.0/24"] },
    ],
  });
  expect(config["cutover:inputs"]).toEqual({ instanceType: "t3.nano" });
});

test("a release is rebuilt by the kind of program that built it", async () => {
  const ours = (await openParts(droplets, { size: "s", image: "debian" })).compute;
  const theirs = (await openParts(droplets, { program() {} })).compute;
  const rebuild = async (today, then) =>
    today.releaseProgram({ context: machineContext(), inputs: await then.machineInputs(machineContext()) });
  expect((await rebuild(theirs, ours)).program).toBe("digitalocean/release");
  await expect(rebuild(ours, theirs)).rejects.toMatchObject({ hint: expect.stringContaining("--current-config") });
});

describe("a project's exports", () => {
  const machinesOf = async (exports: object, outputs = {}) => {
    const call = await callOn(droplets, { program: { dir: ".", outputs } });
    return (await call.project()).outputsFrom(exports as never).machines;
  };

  test.each([
    [{ id: 7, host: "a" }, {}, [{ id: "7", host: "a" }]],
    [{ vm: { ip: "a" }, id: "1", p: "80" }, { host: "vm.ip", port: "p" }, [{ id: "1", host: "a", port: 80 }]],
    [
      { ids: ["1", "2"], host: ["a", "b"] },
      { id: "ids" },
      [
        { id: "1", host: "a" },
        { id: "2", host: "b" },
      ],
    ],
    [{ machines: [{ id: "1", host: null }] }, {}, [{ id: "1", host: null }]],
  ])("%j with the outputs %j are the machines", async (exports, outputs, machines) => {
    expect(await machinesOf(exports, outputs)).toEqual(machines);
  });

  test.each([
    [{ id: "1", ip: "a" }, {}, 'platform.program has no output "host". It exports id, ip.'],
    [{ id: "1", host: "a" }, { host: "vm.ip" }, 'has no output "vm.ip"'],
    [{ id: ["1", "2"], host: ["a"] }, {}, "result[1].host is required"],
    [{ id: "1", host: "http://a" }, {}, "with no scheme"],
    [{ id: "a-secret-id", host: "a" }, {}, "exports a secret id or host"],
  ])("%j with the outputs %j are refused", async (exports, outputs, cause) => {
    registerSecret("a-secret-id");
    await expect(machinesOf(exports, outputs)).rejects.toThrow(cause);
  });
});

test("a program must give `count` machines, and the cloud's listing of them may lag", async () => {
  const call = await callOn(droplets, { program() {} });
  const machine = { id: "1", host: null, environmentId: ENVIRONMENT_ID, release: "r1-aaaaaa" };
  const listings = [[machine], [{ ...machine, release: "r0-blue" }]];
  const verify = machineVerifier(async () => listings.pop());
  const { signal } = new AbortController();
  await expect(verify(call, [machine, machine], signal)).rejects.toThrow("gave 2 machines, but count is 1");
  await verify(call, [machine], signal);
  expect(listings).toEqual([]);
});

test("an address program gets the target's release and all of its machines", async () => {
  const calls = [];
  const address = { host: "a" };
  const engine = { up: async (_, call) => (calls.push(call), { values: { address } }) };
  const options = parseConfig(PLATFORM_KEYS.custom, { release() {}, address: { dir: "." } });
  const { router } = await openPlatform({ kind: "custom", options }, { environment: "test", engine } as never);
  const machines = [
    { id: "1", host: "b" },
    { id: "2", host: "c" },
  ];

  await router.route({ address, targets: [{ release: "r1", machines }] } as never, new AbortController().signal);

  expect(calls[0].args).toMatchObject({ target: machines[0], release: "r1", targets: machines });
  expect(await calls[0].project()).toMatchObject({ mayBeEmpty: false, config: { "cutover:targets": machines } });
});

test("a stack's name tells its project", () => {
  const stack = (name, scope) => ownStackKeys.parse({ name, scope, program: { dir: name } });
  const options = parseConfig(PLATFORM_KEYS.custom, { release: { dir: "release" }, address: { dir: "address" } });
  const stacks = [stack("db", "shared"), stack("queue", "release")];
  const config = { environment: "eu-1", platform: { options }, stacks } as EnvironmentConfig;
  const endings = ["address.2", "r12-abc123", "r1-abc123-queue", "shared-db", "shared-db.1", "shared-queue"];
  const dirs = endings.map((ending) => projectOfStack(config, `eu-1-0a1b2c3d-${ending}`)?.dir);
  expect(dirs).toEqual(["address", "release", "queue", "db", "db", undefined]);
});

describe("a Pulumi.yaml", () => {
  function read(text: string | null, dir = ".") {
    const folder = scratchFolder();
    mkdirSync(join(folder, "venv"));
    if (text !== null) writeFileSync(join(folder, "Pulumi.yaml"), text);
    return { folder, file: readProjectFile({ key: "platform.program", dir }, folder) };
  }

  test("keeps its paths' meaning, and loses what would redirect an operation", async () => {
    const { folder, file } = read(`
      name: theirs
      runtime: { name: python, options: { toolchain: pip, virtualenv: venv } }
      main: src/
      stackConfigDir: stacks
      options: { refresh: always }
      plugins: { providers: [{ name: own, path: ../bin }] }
      packages: { local: ./venv, remote: { source: github.com/acme/x } }`);
    const { settings, variables } = await file;
    expect(settings).toEqual({
      runtime: { name: "python", options: { toolchain: "pip", virtualenv: join(folder, "venv") } },
      main: join(folder, "src"),
      plugins: { providers: [{ name: "own", path: join(folder, "../bin") }] },
      packages: { local: join(folder, "venv"), remote: { source: "github.com/acme/x" } },
    });
    expect(variables).toEqual({ PYTHONDONTWRITEBYTECODE: "1" });
  });

  const LEAST = "name: theirs\r\nruntime: go\r\n";

  test.each([
    ["a byte order mark", Buffer.from(`\uFEFF${LEAST}`)],
    ["UTF-16", Buffer.from(`\uFEFF${LEAST}`, "utf16le")],
    ["a second document", `---\n${LEAST}---\n`],
  ])("with %s is read, as by Pulumi", async (_title, content) => {
    expect((await read(content as string).file).name).toBe("theirs");
  });

  test("gives the whole numbers that Pulumi reads in it", async () => {
    const { file } = read(`${LEAST}config: { mode: 0644, many: 1_000, id: 12345678901234567, text: "0644", on: yes }`);
    expect((await file).declared).toEqual({ mode: 420, many: 1000, id: "12345678901234567", text: "0644", on: "yes" });
  });

  test("does not have Pulumi refuse a list that it gets as text, as one that holds a secret", async () => {
    const { file } = read(`${LEAST}config:
      hosts: { type: array, items: { type: string }, secret: true }
      size: { type: integer }`);
    expect((await file).declared).toEqual({ hosts: { secret: true }, size: { type: "integer" } });
  });

  test.each([
    [null, "nowhere", /platform.program.dir is .*nowhere, which does not exist/],
    [null, ".", "has no Pulumi.yaml"],
    ["name: [", ".", "Pulumi.yaml, the project of platform.program, cannot be used"],
    ["name: theirs", ".", "runtime"],
  ])("%j in %j is refused with the cause", async (text, dir, cause) => {
    await expect(read(text, dir).file).rejects.toThrow(cause);
  });
});
