import { existsSync, mkdirSync, readdirSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { locateBackend } from "../../src/engine/workspace.js";
import { findCli } from "../../src/engine/find-cli.js";
import { scratchFolder } from "../support/scratch.js";

function putCli(root: string, size = 0) {
  mkdirSync(join(root, "bin"), { recursive: true });
  writeFileSync(join(root, "bin/pulumi"), "", { mode: 0o755 });
  truncateSync(join(root, "bin/pulumi"), size);
}

describe("finding the CLI", () => {
  const original = { ...process.env };
  let root: string;
  let calls: string[];
  const source = {
    install: async (into) => void (calls.push("install"), putCli(into)),
    askVersion: async () => (calls.push("version"), "v3.259.0\n"),
  };
  beforeEach(() => {
    root = scratchFolder();
    calls = [];
    Object.assign(process.env, { PATH: join(root, "bin"), XDG_CACHE_HOME: join(root, "cache") });
  });
  afterEach(() => void (process.env = { ...original }));

  test("the one on PATH is used, and asked for its version once for each build", async () => {
    putCli(root, 20_000_000);
    expect(await findCli(source)).toEqual({ command: join(root, "bin/pulumi"), version: "3.259.0" });
    expect((await findCli(source)).version).toBe("3.259.0");
    expect(calls).toEqual(["version"]);
    putCli(root, 20_000_001);
    await findCli(source);
    expect(calls).toEqual(["version", "version"]);
  });

  test("with none on PATH it is installed into the cache, once", async () => {
    expect((await findCli(source)).command).toBe(join(root, "cache/cutover/pulumi/bin/pulumi"));
    await findCli(source);
    expect(calls.filter((call) => call === "install")).toHaveLength(1);
  });

  test("a failed installation leaves nothing, and says how to get the CLI", async () => {
    const install = async (into) => {
      putCli(into);
      throw new Error("the download was cut off");
    };
    await expect(findCli({ ...source, install })).rejects.toMatchObject({
      code: "pulumi-missing",
      message: expect.stringContaining("the download was cut off"),
      hint: expect.stringContaining("pulumi.com/docs/install"),
    });
    expect(readdirSync(join(root, "cache/cutover"))).toEqual([]);
  });

  test.each(["v3.100.0", "v4.0.0", "no such tool"])("one whose version is %j is refused", async (printed) => {
    putCli(root, 20_000_000);
    await expect(findCli({ ...source, askVersion: async () => printed })).rejects.toMatchObject({
      code: "pulumi-unsupported",
    });
    expect(existsSync(join(root, "cache"))).toBe(false);
  });
});

describe("a backend's URL", () => {
  test.each([
    ["file:///srv/mon café 100%", "file:///srv/mon%20caf%C3%A9%20100%25"],
    ["file:///srv/a%20b?metadata=skip", "file:///srv/a%20b?metadata=skip"],
    ["file://./state#1", "file:///project/state%231"],
    ["s3://bucket/a%20b?endpoint=http://127.0.0.1:9000", "s3://bucket/a%20b?endpoint=http://127.0.0.1:9000"],
    ["https://api.pulumi.com", "https://api.pulumi.com"],
  ])("%s reaches the CLI as %s", (given, url) => expect(locateBackend(given, "/project").url).toBe(url));

  test.each([
    "",
    "/srv/state",
    "s3:/bucket",
    "s3://a b/c",
    "s3://bucket/100%",
    "ftp://host",
    "postgres://me:hunter2@a b",
  ])("%j is refused, because the CLI would take it for Pulumi Cloud", (url) => {
    expect(() => locateBackend(url, "/project")).toThrow("is not the URL of a Pulumi backend");
    expect(() => locateBackend(url, "/project")).not.toThrow("hunter2");
  });
});
