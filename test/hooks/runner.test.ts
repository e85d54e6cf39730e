import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Hook, HookContext } from "../../src/contracts/config.js";
import { noteGroup } from "../../src/hooks/processes.js";
import { createHookRunner } from "../../src/hooks/runner.js";
import { identifyProcess, sendSignal } from "../../src/system/processes.js";
import { secret } from "../../src/system/secrets.js";
import { scratchFolder } from "../support/scratch.js";
import { until } from "../support/until.js";
import { release } from "./release.js";

const TOKEN = secret("tok_0123456789abcdef");
const directory = scratchFolder();
const notes = join((process.env.XDG_CACHE_HOME = scratchFolder()), "cutover/hooks");
const sh = (script: string) => ["sh", "-c", script];
const node = (script: string) => [process.execPath, "-e", script];

function start(run: Hook["run"], { timeoutMs = 60_000, ...changes }: Partial<HookContext & Hook> = {}) {
  const controller = new AbortController();
  const context: HookContext = {
    ...{ hook: "migrate", app: "shop", environment: "prod", reason: "deploy", key: randomUUID(), version: "v2" },
    ...{ release: release(2), from: release(1), to: release(2), address: "203.0.113.7", url: "http://203.0.113.7" },
    ...{ outputs: { db: { port: 5432 } }, error: null, signal: controller.signal, ...changes },
  };
  const lines: string[] = [];
  const done = createHookRunner(directory).run({ run, timeoutMs }, context, (line) => lines.push(line));
  return { done, lines, controller };
}

describe("a command", () => {
  test("runs in the config's folder, and its words reach it untouched by a shell", async () => {
    const words = ["$HOME; `id`", "*", "é 'a'", ""];
    const { done } = start([
      ...node("console.log(JSON.stringify([process.cwd(), ...process.argv.slice(1)]))"),
      ...words,
    ]);
    expect(JSON.parse(await done)).toEqual([directory, ...words]);
  });

  test("gets the context as variables, with none inherited from an outer run", async () => {
    process.env.CUTOVER_ERROR = "of an outer run";
    const key = randomUUID();
    const output = await start(sh("env | grep ^CUTOVER_"), { key }).done;
    expect(output.replaceAll("CUTOVER_", "").split("\n").sort()).toEqual(
      `HOOK=${key} KEY=${key} HOOK_NAME=migrate APP=shop ENV=prod ENVIRONMENT=prod REASON=deploy VERSION=v2 RELEASE=r2
      MACHINE_ID=m2 MACHINE_HOST=192.0.2.2 MACHINE_URL=http://192.0.2.2 ADDRESS=203.0.113.7 URL=http://203.0.113.7
      FROM_VERSION=v1 FROM_RELEASE=r1 FROM_HOST=192.0.2.1 FROM_URL=http://192.0.2.1 ERROR= OUTPUTS={"db":{"port":5432}}
      TO_VERSION=v2 TO_RELEASE=r2 TO_HOST=192.0.2.2 TO_URL=http://192.0.2.2`
        .split(/\s+/)
        .sort(),
    );
  });

  test("streams whole lines while it runs, masked even where a secret comes in two writes", async () => {
    const wait = "for i in $(seq 1200); do [ -e go-on ] && break; sleep 0.05; done";
    const { done, lines } = start(sh(`printf 'first\\nis ${TOKEN.slice(0, 9)}'; ${wait}; printf '${TOKEN.slice(9)}!'`));
    await until("the first line", () => lines.length > 0);
    writeFileSync(join(directory, "go-on"), "");
    expect(await done).toBe("first\nis [secret]!");
    expect(lines).toEqual(["first", "is [secret]!"]);
  });

  test("is not read while stderr's reader is behind, and loses no line", async () => {
    Object.defineProperty(process.stderr, "writableLength", { value: 2 ** 20, configurable: true });
    const { done, lines } = start(sh(`yes ${"x".repeat(999)} | head -n 2000`));
    await until("it has printed", () => lines.length > 0);
    const [read, waiting] = [lines.length, process.stderr.listenerCount("drain")];
    Reflect.deleteProperty(process.stderr, "writableLength");
    process.stderr.emit("drain");
    await done;
    expect([read < 2000, waiting, lines.length]).toEqual([true, 1, 2000]);
  });

  test("that fails gives its exit code, and its last output as diagnostics", async () => {
    const { done, lines } = start(sh("seq 5000 >&2; printf '\\033[31mno table\\033[0m\\n' >&2; exit 3"));
    const error = await done.catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "hook-failed", message: "The migrate hook failed: exited with code 3." });
    expect(error.diagnostics).toMatch(/^4952\n[\d\n]+5000\nno table$/);
    expect(error.quotes).toEqual([]);
    expect(lines).toHaveLength(5001);
  });

  test.each([
    [["npm run migrate"], {}, /"npm run migrate" was not found: no shell is used/],
    [["/dev/null"], {}, /is not executable/],
    [sh("kill -9 $$"), {}, /was ended by SIGKILL/],
    [["true"], { outputs: { big: { text: "x".repeat(2 ** 22) } } }, /CUTOVER_OUTPUTS are too large/],
  ])("%j fails with the cause", async (words, changes, message) => {
    await expect(start(words, changes).done).rejects.toMatchObject({
      code: "hook-failed",
      message: expect.stringMatching(message),
    });
  });

  test("that reads its input gets none, instead of waiting", async () => {
    expect(await start(sh("cat; echo done")).done).toBe("done");
  });

  test("finishes although a child in the background holds its pipes, and the child lives on", async () => {
    const pid = Number(await start(sh("sleep 300 & echo $!")).done);
    const child = identifyProcess(pid);
    sendSignal(pid, "SIGKILL");
    expect(child).not.toBeNull();
  });

  test("fails at its time limit", async () => {
    await expect(start(["sleep", "300"], { timeoutMs: 100 }).done).rejects.toMatchObject({
      message: "The migrate hook failed: timed out after 100ms.",
      hint: expect.stringContaining("{ run, timeout }"),
    });
  });

  test("that is aborted may tidy up, and is then ended with all that it started, wherever that hides", async () => {
    const { done, lines, controller } = start(
      node(`
        const { spawn } = require("node:child_process");
        process.on("SIGTERM", () => console.log("tidying"));
        const deaf = spawn("/bin/sh", ["-c", "trap '' TERM; echo; exec sleep 300"], { env: { PATH: process.env.PATH } });
        const detached = spawn("sleep", ["300"], { detached: true });
        deaf.stdout.once("data", () => console.log(process.pid, deaf.pid, detached.pid));`),
    );
    const pids = (await until("it has started", () => lines[0])).split(" ").map(Number);
    const reason = new Error("stop");
    controller.abort(reason);
    await expect(done).rejects.toBe(reason);
    expect(lines[1]).toBe("tidying");
    await until("all have ended", () => pids.every((pid) => identifyProcess(pid) === null), 20_000);
  });

  test("starts only once an earlier try with its key has been ended, and leaves other keys alone", async () => {
    const [key, otherKey] = [randomUUID(), randomUUID()];
    const [earlier, other] = [key, otherKey].map((CUTOVER_HOOK) =>
      spawn("sleep", ["300"], { env: { ...process.env, CUTOVER_HOOK } }),
    );
    const ended = once(earlier, "exit");
    await start(["true"], { key }).done;
    const living = [earlier, other].map(({ pid }) => identifyProcess(pid) !== null);
    for (const child of [earlier, other]) child.kill();
    await ended;
    expect(living).toEqual([false, true]);
  });

  test("is ended by the next try although it has no marker", async () => {
    const key = randomUUID();
    const earlier = start(["env", "-i", "/bin/sh", "-c", "echo started; exec /bin/sleep 30"], { key });
    const ended = earlier.done.catch((error) => error.message);
    await until("it has started", () => earlier.lines[0]);
    await start(["true"], { key }).done;
    expect(await ended).toMatch(/ended by SIGKILL/);
  });

  test("has its unmarked children ended by the next try, after their leader has gone", async () => {
    const key = randomUUID();
    const pid = Number(await start(["env", "-i", "/bin/sh", "-c", "/bin/sleep 30 & echo $!"], { key }).done);
    await start(["true"]).done;
    expect(identifyProcess(pid)).not.toBeNull();
    await start(["true"], { key }).done;
    expect([identifyProcess(pid), readdirSync(notes)]).toEqual([null, []]);
  });

  test("does not end a stranger that was given the number of an earlier try's group", async () => {
    const key = randomUUID();
    const stranger = spawn("sleep", ["30"], { detached: true });
    noteGroup(key, stranger);
    for (const file of readdirSync(notes).map((name) => join(notes, name))) {
      writeFileSync(file, readFileSync(file, "utf8").replace(/"started":"/g, "$&1"));
    }
    await start(["true"], { key }).done;
    const identity = identifyProcess(stranger.pid);
    stranger.kill();
    expect(identity).not.toBeNull();
  });
});

describe("a function", () => {
  test("gets the context and a masked log, and may return its own output", async () => {
    const { done, lines } = start(({ from, log }) => {
      log(`${from.version}\n${TOKEN}\n`);
      return `logs with ${TOKEN}`;
    });
    expect([await done, lines]).toEqual(["logs with [secret]", ["v1", "[secret]"]]);
  });

  test("has base64 masked that it logs a line at a time", async () => {
    const { done } = start(({ log }) => btoa(`me:${TOKEN}!`).match(/.{8}/g).forEach(log));
    expect(await done).toBe("bWU6[secret]\n[secret]\n[secret]\n[secret]h");
  });

  test("fails by throwing, with what it logged as diagnostics", async () => {
    const { done } = start(({ log }) => {
      log("connecting");
      throw new Error(`${TOKEN} was refused.`);
    });
    await expect(done).rejects.toMatchObject({
      message: "The migrate hook failed: [secret] was refused.",
      diagnostics: "connecting",
      quotes: ["[secret] was refused"],
    });
  });

  test("is told of its time limit, fails then even if it goes on, and is heard no more", async () => {
    let given;
    const { done, lines } = start((context) => new Promise(() => (given = context)), { timeoutMs: 50 });
    await expect(done).rejects.toMatchObject({ code: "hook-failed" });
    given.log("too late");
    expect([given.signal.aborted, lines]).toEqual([true, []]);
  });

  test("is not started after an abort", async () => {
    const reason = new Error("stop");
    const { done, lines } = start(({ log }) => log("started"), { signal: AbortSignal.abort(reason) });
    await expect(done).rejects.toBe(reason);
    expect(lines).toEqual([]);
  });
});
