import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { startDetached } from "../../src/platforms/local/detached.js";
import { machineRecords, makeFolder } from "../../src/platforms/local/records.js";
import { executablePath } from "../../src/system/paths.js";
import { identifyProcess, sendSignal } from "../../src/system/processes.js";
import { secret } from "../../src/system/secrets.js";
import { get } from "../support/load.js";
import { createHost, openSite, signal } from "../support/local-host.js";
import { addressPort, filesUnder } from "../support/project.js";
import { until } from "../support/until.js";

const context = { app: "shop", environment: "test", version: "v1", release: "r1", outputs: {} };
const stopped = (site, machine) =>
  until("the machine stops", async () => {
    const status = await site.locate(machine);
    return status.state === "stopped" && status.reason;
  });

test("a machine runs in the config's folder with its own variables, and without the engine's", async () => {
  const host = await createHost();
  const path = process.env.PATH;
  host.write("shims/pulumi-resource-cutover", "");
  const engine = { CUTOVER_ENGINE: "x", CUTOVER_HOOK: "x", PULUMI_CONFIG_PASSPHRASE: "x", RUNNER_TRACKING_ID: "x" };
  Object.assign(process.env, engine, { INHERITED: "yes", PATH: host.path("shims") + delimiter + path });
  const site = await openSite(host, { env: ({ version }) => ({ TEXT: `é "$HOME"\n${version}`, UNSET: undefined }) });
  const machine = await site.boot("v1");

  const { cwd, env } = JSON.parse((await get(`${machine.url}/env`)).body);
  expect(cwd).toBe(host.directory);
  expect(env).toMatchObject({ PORT: String(machine.port), CUTOVER_VERSION: "v1", CUTOVER_RELEASE: "r-v1" });
  expect(env).toMatchObject({ TEXT: 'é "$HOME"\nv1', INHERITED: "yes", PATH: path });
  for (const name of [...Object.keys(engine), "UNSET"]) expect(env).not.toHaveProperty(name);
  expect(await site.locate(machine)).toEqual({ state: "running", host: "127.0.0.1", port: machine.port });
});

test("a function gets the machine's own port, and an inherited HOSTNAME becomes loopback", async () => {
  const host = await createHost();
  process.env.HOSTNAME = "runner-7f3a";
  const command = ({ port }) => ["sh", "-c", "GIVEN=$1 exec node app.mjs", "sh", `--port=${port}`];
  const site = await openSite(host, { command, env: ({ port }) => ({ LISTEN: `:${port}` }) });
  const { url, port } = await site.boot("v1");

  const { env } = JSON.parse((await get(`${url}/env`)).body);
  expect(env).toMatchObject({ GIVEN: `--port=${port}`, LISTEN: `:${port}`, HOSTNAME: "127.0.0.1" });
});

test("a machine is asked to end by its stopSignal, and is killed after its stopTimeout", async () => {
  const host = await createHost();
  const script = `for (const name of ["SIGTERM", "SIGQUIT"]) process.on(name, () => fs.appendFileSync("signals", name));
    http.createServer((_, response) => response.end()).listen(process.env.PORT, "127.0.0.1");`;
  const site = await openSite(host, { command: ["node", "-e", script], stopSignal: "SIGQUIT", stopTimeout: "1s" });
  const machine = await site.boot("v1");
  const [record] = filesUnder(host.localDirectory).filter((file) => file.endsWith("machine.json"));
  expect(JSON.parse(readFileSync(record, "utf8")).stop).toEqual({ signal: "SIGQUIT", timeoutMs: 1000 });

  await site.remove(machine);

  expect([host.read("signals"), host.processes()]).toEqual(["SIGQUIT", []]);
});

test.each([
  [["node", "app.mjs"], "exited with code 7", "booting v1-exits\ncannot find the database"],
  [["sh", "-c", "printf dying; kill -9 $$"], "was killed by SIGKILL", "dying"],
  [["no-such-program"], 'could not be started: the command "no-such-program" was not found', ""],
  [["./orchestrator.config.ts"], 'could not be started: "./orchestrator.config.ts" is not executable', ""],
])("%j is created, and then stopped with the reason and its last lines", async (command, reason, lines) => {
  const host = await createHost();
  const site = await openSite(host, { command });
  const machine = await site.create("v1-exits");

  expect(await stopped(site, machine)).toBe(reason);
  expect((await site.platform.logs(machine.id)).split("\n").sort()).toEqual(lines.split("\n"));
  await site.remove(machine);
  expect(await site.locate(machine)).toEqual({ state: "gone" });
  expect(host.processes()).toEqual([]);
});

test("a flood of output takes bounded space, and a secret that is printed in two halves reaches no file", async () => {
  const host = await createHost();
  const token = secret("planted-7f3a9c");
  const script = 'yes "a line of output" | head -c 20000000; printf "\\ntoken planted-"; sleep 0.2; echo "${TOKEN#*-}"';
  const site = await openSite(host, { command: ["sh", "-c", script], env: { TOKEN: token } });
  const machine = await site.create("v1");
  await stopped(site, machine);

  expect(await site.platform.logs(machine.id)).toMatch(/^(.*\n){19}token \[secret\]$/);
  const files = readdirSync(host.localDirectory, { recursive: true })
    .map((name) => join(host.localDirectory, name))
    .filter((file) => statSync(file).isFile());
  const everything = files.map((file) => readFileSync(file, "utf8")).join("");
  expect(everything.includes(token)).toBe(false);
  expect(everything.length).toBeLessThan(9_000_000);
});

test("a secret in the command is refused, since a command line is public", async () => {
  const site = await openSite(await createHost(), { command: ["node", "app.mjs", `--key=${secret("planted-41")}`] });
  await expect(site.platform.machineInputs(context)).rejects.toMatchObject({
    outcome: "invalid",
    hint: expect.stringContaining("`env`"),
  });
});

test("another checkout has the same inputs and the same address program", async () => {
  const [one, other] = [await createHost(), await createHost()];
  const [first, second] = [await openSite(one), await openSite(other, { port: one.port })];
  const request = { environmentId: "e1", target: null };

  expect(await second.platform.machineInputs(context)).toEqual(await first.platform.machineInputs(context));
  expect(second.platform.addressProgram(request)).toEqual(first.platform.addressProgram(request));
});

test("removal ends the whole tree: a child that left the group, one with no environment, and one that ignores SIGTERM", async () => {
  const host = await createHost();
  host.write(
    "tree.mjs",
    `import { spawn } from "node:child_process";
     import { writeFileSync } from "node:fs";
     const children = [{ detached: true }, { env: {} }].map((options) => spawn("/bin/sleep", ["200"], options));
     writeFileSync("pids", JSON.stringify([process.pid, ...children.map(({ pid }) => pid)]));
     await import("./app.mjs");`,
  );
  const site = await openSite(host, { command: ["node", "tree.mjs"] });
  const machine = await site.boot("v1-stubborn");
  const pids = JSON.parse(host.read("pids"));
  expect(pids.map(identifyProcess)).not.toContain(null);

  await site.remove(machine);
  expect(pids.map(identifyProcess)).toEqual([null, null, null]);
  expect(host.processes()).toEqual([]);
  await site.remove(machine);
});

/** A wrapper whose server has its own session, no environment and no parent. `kept` is how many descriptors it keeps. */
async function startDaemon(kept: number) {
  const host = await createHost();
  host.write(
    "wrapper.mjs",
    `import { spawn } from "node:child_process";
     import { fstatSync, writeFileSync } from "node:fs";
     const isFile = (fd) => { try { return fstatSync(fd).isFile(); } catch { return false; } };
     const stdio = Array.from({ length: ${kept} }, (_, fd) => (isFile(fd) ? fd : "ignore"));
     const server = \`require("http").createServer((_, reply) => reply.end("{}")).listen(\${process.env.PORT}, "127.0.0.1");
       setTimeout(process.exit, 60000)\`;
     const daemon = spawn(process.execPath, ["-e", server], { detached: true, env: {}, stdio });
     writeFileSync("pid", String(daemon.pid));
     daemon.unref();`,
  );
  const site = await openSite(host, { command: ["node", "wrapper.mjs"] });
  const machine = await site.boot("v1");
  return { site, machine, pid: Number(host.read("pid")) };
}

test("a command that starts a daemon is told to stay in the foreground, and removal ends the daemon", async () => {
  const { site, machine, pid } = await startDaemon(64);
  expect(await stopped(site, machine)).toMatch(/^exited with code 0, but .* must stay in the foreground/);
  await site.remove(machine);
  expect(identifyProcess(pid)).toBeNull();
});

test("a daemon that cannot be proven the machine's is left alone, and the machine is listed until it ends", async () => {
  const { site, machine, pid } = await startDaemon(3);
  const error = await site.remove(machine).catch((thrown) => thrown);
  const identity = identifyProcess(pid);
  const listed = await site.platform.findMachines(signal);
  sendSignal(pid, "SIGKILL");
  expect(error).toMatchObject({ code: "machine-not-ended", message: expect.stringContaining(`port ${machine.port}`) });
  expect([identity?.pid, listed]).toMatchObject([pid, [{ id: machine.id }]]);

  await until("the daemon ends", () => identifyProcess(pid) === null);
  await site.remove(machine);
  expect(await site.locate(machine)).toEqual({ state: "gone" });
});

test("machines are found by their tags, only on their own port, and removed only if the tags match", async () => {
  const host = await createHost();
  const site = await openSite(host);
  const machine = await site.boot("v1");

  expect(await site.platform.findMachines(signal)).toEqual([{ id: machine.id, environmentId: "e1", release: "r-v1" }]);
  for (const other of [{ port: await addressPort() }, { app: "blog" }]) {
    expect(await (await openSite(host, other)).platform.findMachines(signal)).toEqual([]);
  }
  await expect(site.remove({ ...machine, environmentId: "e2" })).rejects.toMatchObject({ code: "not-ours" });
  expect((await get(machine.url)).version).toBe("v1");
});

test("a process that was given a dead machine's pid is neither taken for it nor ended", async () => {
  const host = await createHost();
  const site = await openSite(host);
  const stranger = host.spawn(["sleep", "200"]);
  const earlier = { ...identifyProcess(stranger.pid), started: "1" };
  const records = machineRecords({ app: "shop", environment: "test", port: host.port }, "local-1");
  const machine = { id: "local-1", environmentId: "e1", release: "r1" };
  makeFolder(records.folder);
  records.write("machine", { ...machine, port: 1 });
  expect(await site.locate(machine)).toEqual({ state: "stopped", reason: "was never started" });
  records.write("processes", { supervisor: earlier, app: earlier });

  expect(await site.locate(machine)).toEqual({ state: "stopped", reason: "is no longer running" });
  await site.remove(machine);
  expect(identifyProcess(stranger.pid)).not.toBeNull();
});

test("a create that lands after its machine was removed starts nothing", async () => {
  const host = await createHost();
  const site = { app: "shop", environment: "test", port: host.port };
  const orders = { site, id: "local-1", directory: host.directory, command: ["touch", "ran"], env: {}, secrets: [] };

  await expect(startDetached({ executable: "local-supervisor", label: "late", marker: {}, orders })).rejects.toThrow();
  await until("the supervisor ends", () => host.processes().length === 0);
  expect(existsSync(host.path("ran"))).toBe(false);
});

test("records are kept only in a folder that nobody else can open", async () => {
  const host = await createHost();
  const { platform } = await openSite(host);
  const root = join(host.localDirectory, `cutover-${process.geteuid()}`);
  mkdirSync(root);
  chmodSync(root, 0o777);
  await expect(platform.preflight(null, signal)).rejects.toMatchObject({ code: "local-folder" });

  chmodSync(root, 0o700);
  expect(await platform.preflight(null, signal)).toEqual([]);
  symlinkSync(root, host.path(`cutover-${process.geteuid()}`));
  process.env.CUTOVER_LOCAL_DIR = host.directory;
  await expect(platform.findMachines(signal)).rejects.toMatchObject({ code: "local-folder" });
  process.env.CUTOVER_LOCAL_DIR = "relative";
  await expect(platform.findMachines(signal)).rejects.toMatchObject({ outcome: "invalid" });
});

test("the plugin serves while its input is open, and ends when the engine's end closes", async () => {
  await createHost();
  const plugin = spawn(process.execPath, [executablePath("local-plugin"), "127.0.0.1:9"], { env: process.env });
  const [port] = await once(plugin.stdout, "data");
  expect([String(port), plugin.exitCode]).toEqual([expect.stringMatching(/^\d+\n$/), null]);

  plugin.stdin.end();
  await until("the plugin ends", () => plugin.exitCode === 0);
});
