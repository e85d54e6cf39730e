import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openDirectory } from "../../../src/state/stores/directory.js";
import { sha256 } from "../../../src/system/sha256.js";
import { buildScript, scratchFolder } from "../../support/scratch.js";
import { until } from "../../support/until.js";
import { open } from "./open.js";

let writer: string;
beforeAll(() => void (writer = buildScript("test/state/stores/writer.script.ts")));

async function newStore(name = "state") {
  const state = { kind: "directory", path: join(scratchFolder(), name) } as const;
  const opened = await open(state);
  const drafts = join(opened.store.location, ".drafts");
  return { ...opened, path: state.path, drafts, command: [writer, JSON.stringify(state)] };
}

async function stalledSwap(command: string[], version: string) {
  const child = spawn(process.execPath, [...command, "lease", "3", version], { env: { STALL: "1" } });
  const closed = once(child, "close");
  let output = "";
  child.stdout.on("data", (text) => (output += text));
  await until("the writer stalls", () => output.includes("stalled"));
  return { child, result: closed.then(() => output.replace("stalled", "").trim()) };
}

test("opening, reading and a swap of a missing key create nothing", async () => {
  const { store, path } = await newStore();
  await Promise.all([store.read("a"), store.list(""), store.swap("a", "1", "x"), store.remove("a")]);
  expect(existsSync(path)).toBe(false);
});

test("folders and files are private to the user", async () => {
  const { store, verify, path } = await newStore();
  await verify();
  await store.swap("journal/1", await store.create("journal/1", "a"), "b");
  const entries = [path, ...readdirSync(path, { recursive: true }).map((name) => join(path, String(name)))];
  expect(entries).toContain(join(store.location, "pulumi"));
  expect(entries.filter((entry) => statSync(entry).mode & 0o077)).toEqual([]);
});

test("the default folder hides itself from git, and a folder of the user's choosing does not", async () => {
  const [standard, chosen] = [await newStore(".cutover"), await newStore("infra")];
  await Promise.all([standard.verify(), chosen.verify()]);
  expect(readFileSync(join(standard.path, ".gitignore"), "utf8")).toBe("*\n");
  expect(existsSync(join(chosen.path, ".gitignore"))).toBe(false);
});

test("a key file is hidden from git in a folder of any name", async () => {
  const { store, verify, path } = await newStore("infra");
  await verify();
  await store.create("passphrase", "the key");
  await store.create("keyring", "the verifier");

  execFileSync("git", ["init", "--quiet", path]);
  const seen = execFileSync("git", ["ls-files", "--others", "--exclude-standard"], { cwd: path, encoding: "utf8" });
  expect([seen.includes("keyring"), seen.includes("passphrase")]).toEqual([true, false]);
});

test("a file where the folder should be is an error, never an empty store", async () => {
  const { store, verify, path } = await newStore();
  writeFileSync(path, "notes");
  for (const use of [() => store.read("a"), () => store.list(""), () => store.create("a", "1"), verify]) {
    await expect(use()).rejects.toMatchObject({
      code: "store-not-a-directory",
      message: expect.stringContaining(path),
    });
  }
  expect(readFileSync(path, "utf8")).toBe("notes");
});

test("a folder that the user may not write to is named as the cause", async () => {
  const { path, command } = await newStore();
  mkdirSync(path, { mode: 0o500 });
  // Permissions do not bind root.
  const nobody = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
  const output = execFileSync(process.execPath, [...command, "a", "1"], { encoding: "utf8", cwd: "/", ...nobody });
  expect(JSON.parse(output)).toMatchObject({ code: "store-denied" });
});

test("a write that the disk has no room for says so, and leaves the store as it was", async () => {
  const { store, command, drafts } = await newStore();
  const version = await store.create("lease", "whole");
  // A limit on file size makes the kernel cut a write short as a full disk does, and needs no privileges.
  const limited = ["-c", 'ulimit -f 8 && exec "$@"', "sh", process.execPath, ...command];
  for (const write of [
    ["record", "100000"],
    ["lease", "100000", version],
  ]) {
    const output = execFileSync("sh", [...limited, ...write], { encoding: "utf8" });
    expect(JSON.parse(output)).toMatchObject({ code: "store-full", hint: expect.stringContaining("Free some space") });
  }
  expect([await store.list(""), await store.read("lease")]).toEqual([["lease"], { body: "whole", version }]);
  expect(readdirSync(drafts)).toEqual([]);
});

test("a disk that hangs is given up on, gets no more calls meanwhile, and is used again once it answers", async () => {
  const { store } = openDirectory(scratchFolder(), [], 2000);
  // Opening a named pipe hangs until somebody writes to it.
  const pipe = join(store.location, "hung");
  execFileSync("mkfifo", [pipe]);
  const unreachable = { code: "store-unreachable", transient: true };
  try {
    await expect(store.read("hung")).rejects.toMatchObject(unreachable);
    await expect(store.create("a", "1")).rejects.toMatchObject(unreachable);
  } finally {
    writeFileSync(pipe, "");
  }
  expect(await until("the store answers", () => store.list("").catch(() => null))).toEqual(["hung"]);
});

test("a writer that is killed inside a swap neither blocks the next nor leaves anything behind", async () => {
  const { store, command, drafts } = await newStore();
  const version = await store.create("lease", "first");
  const { child, result } = await stalledSwap(command, version);
  child.kill("SIGKILL");
  await result;
  expect(await store.list("")).toEqual(["lease"]);
  expect(await store.swap("lease", version, "next")).not.toBeNull();
  expect(readdirSync(drafts)).toEqual([]);
});

test("a writer that is paused inside a swap until its lock is broken does not win as well", async () => {
  const { store, command } = await newStore();
  const version = await store.create("lease", "first");
  const { child, result } = await stalledSwap(command, version);
  const won = await store.swap("lease", version, "next").finally(() => child.stdin.end("\n"));
  expect(await result).toBe("null");
  expect(await store.read("lease")).toEqual({ body: "next", version: won });
});

test("a lock that was left before the clock was set back does not block for ever", async () => {
  const { store, drafts } = await newStore();
  const version = await store.create("lease", "first");
  const [lock, tomorrow] = [join(drafts, `${sha256("lease")}.lock`), new Date(Date.now() + 86_400_000)];
  mkdirSync(lock);
  utimesSync(lock, tomorrow, tomorrow);
  expect(await store.swap("lease", version, "next")).not.toBeNull();
  expect(existsSync(lock)).toBe(false);
});

test("drafts that killed processes left long ago are removed, and fresh ones are not", async () => {
  const { verify, drafts } = await newStore();
  await verify();
  for (const name of ["new-old", "new-fresh"]) writeFileSync(join(drafts, name), "");
  utimesSync(join(drafts, "new-old"), new Date(0), new Date(0));
  await verify();
  expect(readdirSync(drafts)).toEqual(["new-fresh"]);
});
