// A store that is damaged or full: a clear error, production untouched, and a way out that works.
import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { recordKey } from "../../src/state/record.js";
import { executablePath } from "../../src/system/paths.js";
import { storeOf } from "../crash/store.js";
import { code, createProject, filesUnder, type Project } from "../support/project.js";

const production = async (project: Project) => [await project.serving(), project.machines(), project.forwarder()];

describe("a damaged journal", () => {
  let project: Project;
  let store: ReturnType<typeof storeOf>;
  let key: string;

  beforeAll(async () => {
    project = await createProject();
    store = storeOf(project);
    await project.expectOutcome("deployed", ["deploy", "v1"]);
    key = recordKey(store.lastSeq());
  });

  const edit = (change: (text: string) => string) => (file: string) =>
    writeFileSync(file, change(readFileSync(file, "utf8")));
  const stored = () =>
    [...filesUnder(store.path("journal")), ...filesUnder(store.path("pulumi"))].map((file) => [
      file,
      readFileSync(file, "utf8"),
    ]);

  test.each([
    ["corrupt", edit((text) => text.replace('"v1"', '"v7"')), "journal-damaged", /backup/],
    ["missing", rmSync, "journal-damaged", /backup/],
    ["of a newer format", edit((text) => text.replace('"format":3', '"format":4')), "newer-format", /Upgrade/],
  ])("a record that is %s stops commands until it is restored", async (_, damage, errorCode, hint) => {
    const backup = readFileSync(store.path(key));
    damage(store.path(key));
    const before = [await production(project), stored()];

    for (const args of [
      ["deploy", "v2"],
      ["destroy", "--yes"],
    ]) {
      const error = { code: errorCode, message: expect.stringContaining(key), hint: expect.stringMatching(hint) };
      expect(await project.run(args)).toMatchObject({ code: 1, result: { error } });
    }
    expect([await production(project), stored(), store.leaseOwner()]).toEqual([...before, null]);

    writeFileSync(store.path(key), backup);
    await project.expectOutcome("healthy", ["canary"]);
  });

  test("with no backup, a new store and adopt keep what is serving, and deploys go on without a failed request", async () => {
    const load = project.load();
    rmSync(store.path("journal"), { recursive: true });
    const { error } = await project.expectOutcome("error", ["deploy", "v2"]);
    expect(error).toMatchObject({ code: "journal-damaged", hint: expect.stringContaining("cutover adopt") });

    project.configure({ top: { state: "new-store" } });
    expect((await project.expectOutcome("ok", ["adopt"])).live).toMatchObject({ version: "v1", adopted: true });
    await project.expectOutcome("deployed", ["deploy", "v2"]);

    await load.sees("v2");
    expect(await load.stop()).toMatchObject({ failures: [], versions: ["v1", "v2"] });
  });
});

/** The mount exists only for the processes that enter this one's namespaces, and goes with them. */
const UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"];
const canMount = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), "mount", "-t", "tmpfs", "none", "/tmp"]).status === 0;

(canMount ? describe : describe.skip)("a full disk (needs a system that lets `unshare` mount a tmpfs)", () => {
  test("a deploy stops on it, before it starts or inside Pulumi, and finishes once there is space", async () => {
    const FILL = "cat /dev/zero > disk/filler";
    const fillsOnce = code(`async ({ version }) => {
      const { ComponentResource } = await import("@pulumi/pulumi");
      if (version === "v2" && !existsSync("filled")) spawnSync("sh", ["-c", "echo yes > filled; ${FILL}"]);
      new ComponentResource("test:index:Part", "part");
    }`);
    const project = await createProject({
      preamble: 'import { spawnSync } from "node:child_process";\nimport { existsSync } from "node:fs";',
      top: { state: "disk/store" },
    });
    mkdirSync(project.path("disk"));
    const mount = "mount -t tmpfs -o size=2m none disk && echo mounted >&2 && exec sleep 600";
    const disk = project.spawn([...UNSHARE, "sh", "-c", mount]);
    await disk.waitFor("mounted");
    const enter = ["nsenter", "--target", String(disk.pid), "--user", "--mount", "--preserve-credentials"];
    const shell = (script: string, ...args: string[]) =>
      project.spawn([...enter, "sh", "-c", `cd "$0" && ${script}`, project.directory, ...args]).finished;
    const deploy = (version: string) =>
      shell('exec "$@"', process.execPath, executablePath("cutover"), "deploy", version, "--json");

    expect(await deploy("v1")).toMatchObject({ code: 0 });
    const load = project.load();
    const before = await production(project);
    const full = { code: 1, result: { error: { code: "store-full", hint: expect.stringContaining("Free some") } } };

    await shell(FILL);
    expect(await deploy("v2")).toMatchObject(full);
    await shell("rm disk/filler");
    project.configure({ environment: { stacks: [{ name: "part", scope: "release", program: fillsOnce }] } });
    expect(await deploy("v2")).toMatchObject(full);
    expect([project.read("filled"), await production(project)]).toEqual(["yes\n", before]);

    await shell("rm disk/filler");
    expect(await deploy("v2")).toMatchObject({ result: { error: null, outcome: "deployed", leftovers: [] } });
    expect([await project.serving(), project.machines().length, (await load.stop()).failures]).toEqual(["v2", 1, []]);
    disk.kill();
    await disk.finished;
  });
});
