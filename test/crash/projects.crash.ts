// Pulumi projects on disk, as listed stacks and as a custom platform, through the built CLI.
import { rmSync } from "node:fs";
import { createCustomProject, examplePlatform } from "../support/kubernetes/project.js";
import { get } from "../support/load.js";
import { usePlugin } from "../support/plugins/shim.js";
import { code, createProject } from "../support/project.js";
import { filesHolding, snapshotOf, writePulumiProject } from "../support/pulumi-project.js";
import { until } from "../support/until.js";

const TYPESCRIPT = `
import * as pulumi from "@pulumi/pulumi";
class Thing extends pulumi.CustomResource {
  constructor(key: string, value: pulumi.Input<string>) { super("things:index:Thing", key, { key, value }); }
}
const config = new pulumi.Config();
for (const name of config.requireObject<string[]>("names")) new Thing(name, config.requireSecret("password"));
export const connection = { url: pulumi.interpolate\`db://\${config.requireSecret("password")}\` };
`;

const database = (names: string[]) => ({
  name: "db",
  scope: "shared",
  program: {
    dir: "db",
    config: { names, password: code("secret(process.env.PW)") },
    outputs: { url: "connection.url" },
  },
});

test("a shared TypeScript project is repaired after a kill, guarded against deletes, and feeds the machine", async () => {
  const project = await createProject({
    env: { PW: "the-db-password", https_proxy: "http://127.0.0.1:9" },
    environment: { stacks: [database(["a", "b"])], lease: "2s" },
    local: {
      env: code(`({ outputs }) => { if (outputs.db.url !== "db://" + process.env.PW) throw new Error("no url"); }`),
    },
  });
  usePlugin(project, "things");
  writePulumiProject(project, "db", "");
  rmSync(project.path("db/index.js"));
  project.write("db/Pulumi.yaml", "name: database\nruntime: nodejs\nmain: index.ts\n");
  project.write("db/index.ts", TYPESCRIPT);
  const before = snapshotOf(project, "db");

  project.write("db/create-b.hang", "");
  const killed = project.start(["deploy", "v1"]);
  await until("the create hangs", () => project.read("db/create-b.pid"), 180_000);
  expect(filesHolding(project, "the-db-password")).toEqual([]);
  killed.killGroup();
  await killed.finished;
  for (const ending of ["hang", "pid"]) rmSync(project.path(`db/create-b.${ending}`));

  await project.expectOutcome("deployed", ["deploy", "v1"]);
  expect(project.read("db/things/b")).toBe('"the-db-password"');

  project.configure({ environment: { stacks: [database(["a"])] } });
  expect((await project.run(["deploy", "v2"])).result.error.code).toBe("would-delete");
  expect([project.read("db/things/b"), await project.serving()]).toEqual(['"the-db-password"', "v1"]);
  await project.expectOutcome("deployed", ["deploy", "v2", "--allow-delete"]);
  expect([project.read("db/things/b"), snapshotOf(project, "db")]).toEqual(["", before]);

  await project.expectOutcome("destroyed", ["destroy", "--yes"], { env: { PW: undefined } });
  expect([project.read("db/things/a"), project.stacks()]).toEqual(["", []]);
});

test("a folder with no project is named before anything is created", async () => {
  const project = await createProject({ env: { PW: "the-db-password" }, environment: { stacks: [database(["a"])] } });
  const { error } = await project.expectOutcome("invalid", ["deploy", "v1"]);
  expect([error.code, project.stacks()]).toEqual(["invalid-project", []]);
});

test("a custom platform of two projects switches by the release's machines, and goes back", async () => {
  const platform = examplePlatform(`release: { dir: "release" }, address: { dir: "address", outputs: { host: "ip" } }`);
  const { project, cluster } = await createCustomProject({ platform, environment: { switchDeadline: "120s" } });
  const example = `
    const programs = require("jiti").createJiti(__filename, { fsCache: false })("../programs.ts");
    const context = Object.fromEntries(["app", "environment", "environmentId", "release"].map((key) => [key, cutover.get(key)]));`;
  const release = `Object.assign(exports, programs.release({ ...context, inputs: cutover.requireObject("inputs") }));`;
  const address = `
    const [target = null] = cutover.requireObject("targets");
    if (target && !target.id.endsWith(cutover.require("release"))) throw new Error("another release");
    ({ host: exports.ip, port: exports.port } = programs.address({ ...context, target }));`;
  writePulumiProject(project, "release", example + release);
  writePulumiProject(project, "address", example + address);

  const { url } = await project.expectOutcome("deployed", ["deploy", "v1"]);
  await project.expectOutcome("deployed", ["deploy", "v2"]);
  expect((await get(url)).version).toBe("v2");
  const { plan } = await project.expectOutcome("ok", ["plan", "v2"]);
  expect(plan.stacks.flatMap(({ changes }) => changes)).toEqual([]);
  await project.expectOutcome("restored", ["rollback", "v1"]);
  expect((await get(url)).version).toBe("v1");
  await project.expectOutcome("destroyed", ["destroy", "--yes"]);
  expect([cluster.list({ kinds: ["deployment", "service"] }), project.stacks()]).toEqual([[], []]);
});
