import { programOrProject } from "../../src/config/project.js";
import type { ExistingProject } from "../../src/contracts/engine.js";
import { registerSecret } from "../../src/system/secrets.js";
import { filesHolding, snapshotOf, writePulumiProject } from "../support/pulumi-project.js";
import { createRig, limits } from "./rig.js";

async function rigWith(program: string, yaml = "") {
  const rig = await createRig({});
  writePulumiProject(rig.project, "infra", program, yaml);
  const place = { key: "stacks.db.program", dir: "infra" };
  const { engine } = rig.open({ projectOf: () => place });
  const call = (options = {}, context = {}) => {
    const project = programOrProject().parse({ dir: "infra", ...options }) as ExistingProject;
    return { program: "user", args: {}, project: () => project.run(place.key, { environment: "test", ...context }) };
  };
  return { ...rig, engine, call };
}

test("a project gets its config as it was given, and a secret reaches no file, command line or output", async () => {
  const password = 'kept "from"\r\nall: eyes\n';
  registerSecret(password);
  const { engine, call, project, ...rig } = await rigWith(
    `new Thing("a", config.requireSecret("password"));
    const named = new pulumi.Config("theirs");
    exports.got = [config.require("size"), named.require("zone"), named.require("version"), config.get("absent") ?? "none"];
    exports.data = JSON.stringify(["list", "machines", "odd"].map((key) => cutover.requireObject(key)));
    exports.db = { url: named.requireSecret("password").apply((text) => "db://" + text.length) };`,
    "config: { size: { type: string, default: small }, 'theirs:zone': north }\nbackend: { url: 'file://./their-state' }",
  );
  project.write("infra/Pulumi.db.yaml", "config: { 'theirs:size': huge }");
  const before = snapshotOf(project, "infra");
  const context = { list: ["1", "true", 1.5, { on: true }], machines: [{ host: null }], odd: { secure: "\x7f\u2028" } };
  const options = { config: { password, version: "1.10", absent: null }, outputs: { url: "db.url" } };

  const { values, hasSecrets, exposing } = await engine.up("db", call(options, context), { ...limits, fresh: true });

  expect(values).toMatchObject({ got: ["small", "north", "1.10", "none"], url: `db://${password.length}` });
  expect([JSON.parse(values.data as string), hasSecrets, exposing]).toEqual([Object.values(context), true, []]);
  expect(JSON.parse(project.read("infra/things/a"))).toBe(password);
  expect(filesHolding(project, "all: eyes")).toEqual([]);
  expect([...rig.commandLines(), ...rig.printed].filter((line) => line.includes("eyes"))).toEqual([]);

  await engine.destroy("db", limits);
  expect([project.read("infra/things/a"), project.stacks(), snapshotOf(project, "infra")]).toEqual(["", [], before]);
});

test("a project that would delete, or that registers nothing, is refused before anything changes", async () => {
  registerSecret("read-as-plain-text");
  const { engine, call, project } = await rigWith(
    `for (const name of config.requireObject("names")) new Thing(name, config.get("value"));`,
  );
  const up = (config: object, options = {}) => engine.up("db", call({ config }), { ...limits, ...options });
  expect((await up({ names: ["a", "b"], value: "read-as-plain-text" })).exposing).toContain("a (things:index:Thing)");

  await expect(up({ names: ["a"] }, { refuseDeletes: true })).rejects.toThrow("would delete b (things:index:Thing)");
  await expect(up({ names: [] })).rejects.toMatchObject({ code: "program-empty" });

  expect(["a", "b"].map((name) => project.read(`infra/things/${name}`))).toEqual(Array(2).fill('"read-as-plain-text"'));
});
