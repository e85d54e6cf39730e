// Only 3.125 can run here. A script before it plays a newer CLI, as far as Pulumi's source and issues tell.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { listen } from "../support/loopback.js";
import { call, createRig, limits } from "./rig.js";

const PROGRAMS = { one: `() => { new Thing("a"); }`, two: `() => { new Thing("a", "changed"); }` };
const onBucket = (query = "&endpoint=http://127.0.0.1:9") => ({
  backend: { url: () => `s3://state/shop?region=auto${query}`, files: null },
});

test("a destroy and a refresh start no language host, a preview keeps its form, and no log stays in clear", async () => {
  const rig = await createRig(PROGRAMS, {
    pulumi: `mkdir -p "$HOME/.pulumi/logs"; log="$HOME/.pulumi/logs/pulumi-20260701T120000"
    touch "$log-$$.log" "$log-$$-stack_export.log"
    sh -c 'touch "$0-$$-behind_a_launcher.log"' "$log"
    case "$1" in
      version) echo v3.259.0; exit ;;
      destroy|refresh) grep -q '"client"' Pulumi.yaml || { echo "error: no language plugin" >&2; exit 255; } ;;
      preview) [ -z "$PULUMI_ENABLE_STREAMING_JSON_PREVIEW" ] || { echo '{"sequence":0}'; echo '{"sequence":1}'; exit; } ;;
    esac`,
  });
  const { engine, up, project } = rig;
  const logs = join(project.env.HOME, ".pulumi/logs");
  const others = ["pulumi-20260701T120000-1.log", "pulumi-20260701T120000-9999999-up.log", "web-20260701T120000.log"];
  mkdirSync(logs, { recursive: true });
  for (const name of others) writeFileSync(join(logs, name), "");
  process.env.PULUMI_ENABLE_STREAMING_JSON_PREVIEW = "true";

  await up("web", "one", { fresh: true });
  expect(readdirSync(logs).sort()).toEqual(others);
  expect(await engine.preview("web", call("two"), limits)).toMatchObject([{ operation: "update", name: "a" }]);
  expect(await engine.command("web", ["refresh", "--yes", "-f"], { ...limits, onOutput() {} })).toBe(0);
  await engine.destroy("web", limits);

  expect([rig.things(), project.stacks(), readdirSync(logs).sort()]).toEqual([[], [], others]);
});

test("a version that cannot write to an S3 endpoint is refused, and one that may not is named when it fails", async () => {
  const rig = await createRig(PROGRAMS, {
    pulumi: `case "$1" in
      version) echo "$PLAYS" ;;
      stack) echo "error: operation error S3: PutObject, api error AccessDenied" >&2; exit 255 ;;
    esac
    exit 0`,
  });
  const open = (version: string, settings = onBucket()) => ((process.env.PLAYS = version), rig.open(settings));
  const hintOf = (version: string) =>
    open(version)
      .up("web", "one", { fresh: true })
      .catch((error) => error.hint);

  for (const version of ["3.256.0", "3.257.1"]) {
    await expect(open(version).engine.preflight(limits.signal)).rejects.toMatchObject({
      code: "pulumi-unsupported",
      message: expect.stringContaining(version),
      hint: expect.stringContaining("3.258 or later"),
    });
  }
  expect(rig.newCalls()).toEqual(["version", "version"]);
  await open("3.256.0", onBucket("")).engine.preflight(limits.signal);
  await open("3.258.0").engine.preflight(limits.signal);
  await open("3.255.0").engine.preflight(limits.signal);
  expect(await hintOf("3.248.0")).toContain("3.258 or later");
  expect(await hintOf("3.258.0")).toContain("Correct the cause");
});

test("on Pulumi Cloud a new stack uses the passphrase, and with no organisation and no login the CLI is not asked", async () => {
  const rig = await createRig(PROGRAMS, { pulumi: `[ "$1" != version ] || { echo v3.259.0; exit; }; exit 255` });
  const { engine, up } = rig.open({ backend: { url: () => "http://127.0.0.1:9", files: null } });
  const logIn = (url: string) => {
    mkdirSync(join(rig.project.env.HOME, ".pulumi"), { recursive: true });
    const file = join(rig.project.env.HOME, ".pulumi/credentials.json");
    writeFileSync(file, JSON.stringify({ accessTokens: { [url]: "token" } }));
  };

  await expect(engine.preflight(limits.signal)).rejects.toMatchObject({ code: "pulumi-login" });
  logIn("file://~");
  await expect(engine.destroy("web", limits)).rejects.toMatchObject({ code: "pulumi-login" });
  expect(rig.newCalls()).toEqual(["version"]);

  logIn("http://127.0.0.1:9");
  await expect(up("web", "one", { fresh: true })).rejects.toThrow("could not create the stack web");
  expect(rig.commandLines().at(-1)).toContain("stack init --no-select --secrets-provider passphrase");
});

describe("the installer", () => {
  /** `preload` runs first in the worker, where no name can be looked up, so that nothing leaves this machine. */
  async function withoutCli(preload = "") {
    const rig = await createRig({});
    const offline = `const dns = require("node:dns"), { lookup } = dns;
      dns.lookup = (host, ...rest) => { if (host !== "127.0.0.1") throw new Error("offline"); lookup(host, ...rest); };`;
    rig.project.write("preload.cjs", offline + preload);
    const folders = process.env.PATH.split(":").filter((folder) => !existsSync(join(folder, "pulumi")));
    process.env.PATH = folders.join(":");
    process.env.NODE_OPTIONS = `${process.env.NODE_OPTIONS ?? ""} --require "${rig.project.path("preload.cjs")}"`;
    return rig;
  }

  test("picks a version that writes to every S3 service, whatever the SDK's", async () => {
    const script = `mkdir -p "$3/bin"; printf '#!/bin/sh\\necho v%s\\n' "$5" >"$3/bin/pulumi"; chmod +x "$3/bin/pulumi"`;
    const rig = await withoutCli(`globalThis.fetch = async () => new Response(${JSON.stringify(script)});`);
    await rig.engine.preflight(limits.signal);
    const installed = readFileSync(join(rig.project.env.HOME, ".cache/cutover/pulumi/bin/pulumi"), "utf8");
    expect(Number(/v3\.(\d+)\./.exec(installed)[1])).toBeGreaterThanOrEqual(258);
  });

  test("goes through the proxy", async () => {
    const asked: string[] = [];
    const proxy = await listen(
      createServer().on("connect", ({ url }, socket) => (asked.push(url), socket.end("HTTP/1.1 403 No\r\n\r\n"))),
    );
    const rig = await withoutCli();
    Object.assign(process.env, { https_proxy: proxy.url, no_proxy: "internal.example" });
    await expect(rig.engine.preflight(limits.signal)).rejects.toMatchObject({ code: "pulumi-missing" });
    expect(asked).toEqual(["get.pulumi.com:443"]);
  });
});
