import { readdirSync, readFileSync, rmSync } from "node:fs";
import { relative } from "node:path";
import { pathToFileURL } from "node:url";
import { mask, registerSecret } from "../../src/system/secrets.js";
import { call, createRig, filesUnder, limits } from "./rig.js";

/** The calls that the Automation API makes for one update, and ours to forget the selection. */
const UPDATE = ["stack select", "stack unselect", "up", "stack output", "stack output", "stack history"];

test("a stack is made, read, changed and destroyed with no more calls to the CLI than it takes", async () => {
  const rig = await createRig({
    one: `() => { console.log("hello from the program"); const a = new Thing("a"); return { a: { id: a.id }, list: [1, null] }; }`,
    two: `() => { new Thing("a", "changed"); new Thing("b", "plain", { protect: true }); }`,
  });
  const { engine, up, project } = rig;
  await engine.claim(1);
  engine.warm();
  await engine.preflight(limits.signal);
  expect(rig.newCalls()).toEqual(["version"]);

  const outputs = { values: { a: { id: "a" }, list: [1, null] }, hasSecrets: false };
  expect(await up("web", "one", { fresh: true })).toEqual(outputs);
  expect(await engine.outputs("web", limits)).toEqual(outputs);
  expect(rig.newCalls()).toEqual(["stack init", "version", ...UPDATE]);
  expect(rig.printed).toContain("hello from the program");

  for (let old = 10; old < 30; old++) {
    project.write(rig.state(`history/shop/web/web-10000000000000000${old}.history.json`), "{}");
    project.write(rig.state(`backups/shop/web/web.10000000000000000${old}.json`), "{}");
  }
  expect(await up("web", "two")).toEqual({ values: {}, hasSecrets: false });
  expect(rig.newCalls()).toEqual(UPDATE);
  expect(rig.things()).toEqual(["a", "b"]);
  const kept = (folder) => filesUnder(project.path(rig.state(folder))).filter((file) => !/attrs|checkpoint/.test(file));
  expect([kept("history").length, kept("backups").length]).toEqual([5, 5]);

  await expect(engine.destroy("web", limits)).rejects.toThrow(/protect/);
  expect(rig.things()).toContain("b");
  await engine.destroy("web", { ...limits, unprotect: true });
  expect(rig.newCalls()).toEqual(["destroy", "state unprotect", "destroy"]);
  expect(rig.things()).toEqual([]);
  expect(filesUnder(project.path(rig.state(""))).filter((file) => !file.includes("meta.yaml"))).toEqual([]);

  await engine.destroy("web", limits);
  await expect(engine.outputs("web", limits)).rejects.toMatchObject({ code: "stack-not-found" });
  await engine.close();
  expect(project.processes()).toEqual([]);
  expect(readdirSync(project.env.TMPDIR)).toEqual([]);
  expect(filesUnder(`${project.env.HOME}/.pulumi/workspaces`)).toEqual([]);
});

test("an update that succeeded counts, even if the outputs and the history cannot be read afterwards", async () => {
  const rig = await createRig(
    { one: `() => ({ id: new Thing("a").id })` },
    { pulumi: `case "$1 $2" in "stack output"|"stack history") echo "error: connection reset" >&2; exit 255 ;; esac` },
  );
  expect((await rig.up("web", "one", { fresh: true })).values).toEqual({ id: "a" });
  expect(rig.newCalls()).toContain("stack output");
});

test("a variable that one program sets does not reach the CLI that runs the next", async () => {
  const rig = await createRig(
    { sets: `() => { new Thing("a"); process.env.PULUMI_SKIP_CHECKPOINTS = "true"; }` },
    { pulumi: `[ "$1" != up ] || [ -z "$PULUMI_SKIP_CHECKPOINTS" ] || exit 9` },
  );
  await rig.up("web", "sets", { fresh: true });
  await expect(rig.up("web", "sets")).resolves.toMatchObject({ values: {} });
});

test("a preview lists real resources and writes nothing, and a deletion is refused before anything changes", async () => {
  const rig = await createRig({
    first: `() => { new Thing("a"); new Thing("b"); new Thing("c"); new pulumi.ComponentResource("my:own:Group", "group"); }`,
    loses: `() => { new Thing("a", "changed"); new Thing("b", "plain", {}, "b2"); }`,
    keeps: `() => { new Thing("a", "changed"); new Thing("b"); new Thing("c"); }`,
  });
  const { engine, up, project } = rig;
  const planned = await engine.preview("db", call("first"), limits);
  expect(planned.map(({ name }) => name).sort()).toEqual(["a", "b", "c"]);
  expect(planned[0]).toMatchObject({ operation: "create", type: "things:index:Thing" });
  expect(filesUnder(project.path(".cutover"))).toEqual([]);

  await up("db", "first", { refuseDeletes: true });
  const refusal = await up("db", "loses", { refuseDeletes: true }).catch((error) => error);
  expect(refusal).toMatchObject({ code: "would-delete", hint: expect.stringContaining("--allow-delete") });
  expect(refusal.message).toMatch(/replace b \(things:index:Thing\), delete c /);
  expect(project.read("things/a")).toBe('"plain"');

  await up("db", "keeps", { refuseDeletes: true });
  expect(project.read("things/a")).toBe('"changed"');
});

test("secrets reach the provider in clear, and no file, command line, output or error", async () => {
  const known = "known-to-the-parent";
  registerSecret(known);
  const rig = await createRig({
    uses: `(context) => {
      const late = secret(["found", "in", "the", "worker"].join("-"));
      const known = ["known", "to", "the", "parent"].join("-");
      console.log("token", late, known);
      const a = new Thing("a", { boot: ["TOKEN=" + known] });
      new Thing("b", a.id.apply((id) => id + ":" + late));
      new Thing("c", Promise.resolve(late));
      const made = pulumi.secret(["made", "by", "pulumi"].join("-"));
      return { db: { host: "db.example.com", password: made }, url: a.id.apply((id) => ({ id, link: "x://" + known })) };
    }`,
    fails: `() => { new Thing("d"); }`,
  });
  const { engine, up, project } = rig;
  const values = { db: { host: "db.example.com", password: "made-by-pulumi" }, url: { id: "a", link: `x://${known}` } };
  expect(await up("db", "uses", { fresh: true })).toEqual({ values, hasSecrets: true });
  expect(project.read("things/b")).toBe('"a:found-in-the-worker"');
  expect(mask("db.example.com made-by-pulumi found-in-the-worker")).toBe("db.example.com [secret] [secret]");
  expect(await engine.outputs("db", limits)).toEqual({ values, hasSecrets: true });

  project.write("create-d.fail", `quota exceeded for ${known}`);
  const failure = await up("db", "fails").catch((error) => error);
  expect(failure.message).toBe(
    "Pulumi could not update the stack db: things:index:Thing (d): quota exceeded for [secret]",
  );

  let shown = "";
  const command = { signal: limits.signal, onOutput: (text) => (shown += text) };
  expect(await engine.command("db", ["stack", "export", "--show-secrets"], command)).toBe(0);
  expect(shown).toContain("TOKEN=[secret]");

  const files = [project.path(".cutover"), project.env.TMPDIR, project.env.HOME].flatMap(filesUnder);
  const everything = [...files.map((file) => readFileSync(file, "utf8")), ...rig.commandLines(), ...rig.printed, shown];
  expect(everything.filter((text) => /known-to-the|found-in-the|made-by-pulumi/.test(text))).toEqual([]);
  expect(rig.printed).toContain("token [secret] [secret]");

  const stranger = rig.open({ keyring: { passphrase: async () => "another passphrase", digest: async () => "" } });
  await expect(stranger.up("db", "uses")).rejects.toMatchObject({ code: "wrong-passphrase" });
});

test("another project's stack is read from its own backend, which is not written to", async () => {
  const rig = await createRig({
    network: `() => { new Thing("a"); return { vpc: "vpc-1", db: { key: pulumi.secret(["their", "key"].join("-")) } }; }`,
  });
  const { engine, project } = rig;
  const backend = { url: () => "file://./their state", files: null };
  await rig.open({ app: "infra", backend }).up("prod", "network", { fresh: true });
  const snapshot = () => filesUnder(project.path("their state")).map((file) => [file, readFileSync(file, "utf8")]);
  const before = snapshot();

  const reference = { ref: "organization/infra/prod", passphrase: "the right passphrase" };
  const values = { vpc: "vpc-1", db: { key: "their-key" } };
  expect(await engine.reference({ ...reference, backend: backend.url() }, limits)).toEqual({
    values,
    hasSecrets: true,
  });

  process.env.PULUMI_BACKEND_URL = pathToFileURL(project.path("their state")).href;
  await expect(engine.reference({ ref: reference.ref }, limits)).rejects.toMatchObject({ code: "wrong-passphrase" });
  await expect(engine.reference({ ref: "organization/infra/dev" }, limits)).rejects.toMatchObject({
    code: "stack-not-found",
  });
  expect(snapshot()).toEqual(before);
});

test("a user's command runs on the stack, with paths taken from where it was typed", async () => {
  const { engine, up, project } = await createRig({ one: `() => { new Thing("a"); }` });
  await up("web", "one", { fresh: true });
  const command = { signal: limits.signal, onOutput: () => {} };
  const file = relative(process.cwd(), project.path("state.json"));
  expect(await engine.command("web", ["stack", "export", "--file", file], command)).toBe(0);
  expect(project.read("state.json")).toContain("things:index:Thing");
  rmSync(project.path("state.json"));
  expect(await engine.command("web", ["stack", "import", `--file=${file}`], command)).not.toBe(0);
  await expect(engine.command("web", ["up", "--yes"], command)).rejects.toMatchObject({ code: "needs-program" });
});
