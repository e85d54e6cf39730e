import { setTimeout as sleep } from "node:timers/promises";
import { CutoverError } from "../../src/contracts/errors.js";
import type { AcquireOptions } from "../../src/contracts/lock.js";
import type { Store, Stored } from "../../src/contracts/store.js";
import { StoredLock } from "../../src/state/lock.js";
import { systemClock } from "../../src/system/clock.js";
import { Process } from "../simulation/world/process.js";
import { Scheduler } from "../simulation/world/scheduler.js";
import { useMinio } from "../support/minio.js";
import { scratchFolder } from "../support/scratch.js";
import { describeWith } from "../support/tools.js";
import { until } from "../support/until.js";
import { open } from "./stores/open.js";

const LEASE_MS = 30_000;
const HOUR_MS = 3_600_000;
const actor = { user: "ada", host: "runner", job: null };

/** Contenders in virtual time, on hosts whose wall clocks disagree by minutes. */
class Runners {
  readonly scheduler: Scheduler;
  readonly objects = new Map<string, Stored>();
  readonly calls: string[] = [];
  /** The commands that got the lease, in order. */
  readonly served: string[] = [];
  /** Sees each call before and after it takes effect, and may throw. */
  interfere: (call: string, isDone: boolean) => void = () => {};
  private readonly processes: Process[] = [];

  constructor(seed = 1) {
    this.scheduler = new Scheduler(seed);
  }

  get waiting(): string[] {
    return JSON.parse(this.objects.get("queue.json").body).tickets.map(({ owner }) => owner.command);
  }

  pass = (ms: number) => this.scheduler.advance(ms);

  /** Starts a command, and lets half a second pass. It holds the lease for `holdMs`. */
  async start(command: string, options: Partial<AcquireOptions> & { holdMs?: number; host?: number } = {}) {
    const pid = this.processes.length;
    const { holdMs = 1000, host = pid, ...rest } = options;
    const process = new Process(this.scheduler, pid, host, command);
    this.processes.push(process);
    let awake: Promise<unknown> = Promise.resolve();
    const lock = new StoredLock({
      ...{ store: this.connect(process, () => awake), clock: process.clock, leaseMs: LEASE_MS, actor },
      self: { pid, started: "", space: String(host) },
      processState: (other) =>
        other.space !== String(host) ? "unknown" : this.processes[other.pid].state === "killed" ? "dead" : "alive",
    });
    const runner = {
      servedAt: null as number | null,
      error: null as CutoverError | null,
      kill: () => void (process.state = "killed"),
      interrupt: () => process.interruption.abort(new Error("interrupted")),
      pause: (ms: number) => void (awake = process.sleep(ms)),
    };
    void lock.acquire({ command, waitMs: HOUR_MS, signal: process.interruption.signal, ...rest }).then(
      async (lease) => {
        runner.servedAt = this.scheduler.now;
        this.served.push(command);
        await process.sleep(holdMs);
        await lease.release();
      },
      (error) => (runner.error = error),
    );
    await this.pass(500);
    return runner;
  }

  private connect(process: Process, awake: () => Promise<unknown>): Store {
    const call = async <T>(name: string, act: () => T) => {
      await awake();
      await process.sleep(this.scheduler.between(1, 30));
      this.calls.push(name);
      this.interfere(name, false);
      const value = act();
      this.interfere(name, true);
      return value;
    };
    const write = (key: string, version: string | undefined, body: string) =>
      call(`write ${key}`, () => {
        if (this.objects.get(key)?.version !== version) return null;
        this.objects.set(key, { body, version: body });
        return body;
      });
    return {
      location: "memory",
      read: (key) => call(`read ${key}`, () => this.objects.get(key) ?? null),
      create: (key, body) => write(key, undefined, body),
      swap: write,
    } as Store;
  }
}

function outage(): never {
  throw new CutoverError("store-unreachable", "The store did not answer.", { transient: true });
}

describe("on a store that takes one write a second to the queue", () => {
  const busy = () => new CutoverError("store-busy", "Too soon.", { transient: true });

  test("the waiters' heartbeats leave it free for most of the time", async () => {
    const runners = new Runners();
    const writtenAt = [-Infinity];
    runners.interfere = (call, isDone) => {
      if (call !== "write queue.json" || isDone) return;
      if (runners.scheduler.now - writtenAt.at(-1) < 1000) throw busy();
      writtenAt.push(runners.scheduler.now);
    };
    await runners.start("owner", { holdMs: 90_000 });
    for (const name of ["a", "b", "c", "d"]) await runners.start(name).then(() => runners.pass(1500));
    await runners.pass(20_000);
    const before = writtenAt.length;
    await runners.pass(60_000);
    expect(writtenAt.length - before).toBeLessThan(40);
    await runners.pass(20_000);
    expect(runners.served).toEqual(["owner", "a", "b", "c", "d"]);
  });

  test("a waiter that was served, and could not take its ticket out, holds nobody up", async () => {
    const runners = new Runners();
    await runners.start("owner", { holdMs: 2000 });
    for (const name of ["a", "b"]) await runners.start(name);
    runners.interfere = (call) => {
      if (call === "write queue.json") throw busy();
    };
    await runners.pass(10_000);
    expect(runners.served).toEqual(["owner", "a", "b"]);
  });
});

test.each([1, 2, 3, 4, 5])("waiters are served in order of arrival, and leave no ticket (seed %i)", async (seed) => {
  const runners = new Runners(seed);
  await runners.start("owner", { holdMs: 45_000 });
  const names = ["a", "b", "c", "d", "e", "f"];
  for (const name of names) await runners.start(name);
  await runners.pass(60_000);
  expect([runners.served, runners.waiting]).toEqual([["owner", ...names], []]);
});

test("with nobody waiting, the queue costs one read", async () => {
  const runners = new Runners();
  await runners.start("alone");
  expect(runners.calls.sort()).toEqual(["read lease.json", "read queue.json", "write lease.json"]);
});

test("several dead waiters on other hosts hold up the next for one lease in all", async () => {
  const runners = new Runners();
  await runners.start("owner", { holdMs: 3000 });
  for (const name of ["a", "b", "c"]) (await runners.start(name)).kill();
  const [arrivedAt, told] = [runners.scheduler.now, new Set()];
  const next = await runners.start("next", { whileQueued: ({ command }) => void told.add(command) });
  await runners.pass(3 * LEASE_MS);
  expect([runners.served, runners.waiting, [...told]]).toEqual([["owner", "next"], [], ["a"]]);
  expect(next.servedAt - arrivedAt).toBeLessThan(LEASE_MS + 1000);
});

test("a waiter that has died on this host holds nobody up", async () => {
  const runners = new Runners();
  await runners.start("owner", { holdMs: 2000 });
  (await runners.start("dead", { host: 9 })).kill();
  await runners.pass(2000);
  await runners.start("next", { host: 9, waitMs: 0 });
  expect([runners.served, runners.waiting]).toEqual([["owner", "next"], []]);
});

test("a command that does not wait still gets past a dead waiter, and ahead of those that came after it", async () => {
  const runners = new Runners();
  await runners.start("owner", { holdMs: 2000 });
  (await runners.start("dead")).kill();
  await runners.pass(2000);
  await runners.start("first", { waitMs: 0 });
  await runners.start("second");
  await runners.pass(LEASE_MS + 5000);
  expect(runners.served).toEqual(["owner", "first", "second"]);
});

test("a waiter that gives up or is interrupted leaves the queue", async () => {
  const runners = new Runners();
  await runners.start("owner", { holdMs: 60_000 });
  const [impatient, interrupted] = [await runners.start("a", { waitMs: 3000 }), await runners.start("b")];
  await runners.start("c");
  expect(runners.waiting).toEqual(["a", "b", "c"]);
  interrupted.interrupt();
  await runners.pass(5000);
  expect([impatient.error.code, interrupted.error.message, runners.waiting]).toEqual(["locked", "interrupted", ["c"]]);
});

test("a waiter that was dropped while it was paused comes back to its place", async () => {
  const runners = new Runners();
  await runners.start("owner", { holdMs: 60_000 });
  (await runners.start("paused")).pause(45_000);
  await runners.start("later");
  await runners.pass(40_000);
  expect(runners.waiting).toEqual(["later"]);
  await runners.pass(30_000);
  expect(runners.served).toEqual(["owner", "paused", "later"]);
});

test("a newcomer does not overtake a live waiter, although the lease is free", async () => {
  const runners = new Runners();
  await runners.start("owner", { holdMs: 2000 });
  (await runners.start("dead")).kill();
  await runners.start("deploy v2");
  await runners.pass(2000);
  const newcomer = await runners.start("newcomer", { waitMs: 0 });
  await runners.pass(5000);
  expect(newcomer.error).toMatchObject({
    outcome: "locked",
    message: expect.stringContaining("waiting to run `deploy v2`"),
  });
  expect([runners.served, runners.waiting]).toEqual([["owner"], ["dead", "deploy v2"]]);
});

describe("an urgent contender", () => {
  const urgent = { urgent: true, waitMs: 0, whileHeld: async () => true };

  test.each([1, 2, 3])("goes ahead of ordinary waiters, and after an earlier urgent one (seed %i)", async (seed) => {
    const runners = new Runners(seed);
    await runners.start("owner", { holdMs: 5000 });
    for (const name of ["a", "b"]) await runners.start(name);
    for (const name of ["abort", "rollback"]) await runners.start(name, urgent);
    await runners.pass(15_000);
    expect(runners.served).toEqual(["owner", "abort", "rollback", "a", "b"]);
  });

  test("is the one to take over from a silent owner, though others have watched it for longer", async () => {
    const runners = new Runners();
    (await runners.start("owner")).kill();
    await runners.start("a");
    await runners.pass(5000);
    await runners.start("canary", { urgent: true, waitMs: 0 });
    await runners.pass(LEASE_MS + 5000);
    expect(runners.served).toEqual(["owner", "canary", "a"]);
  });

  test("does not wait for dead waiters to run out, even urgent ones", async () => {
    const runners = new Runners();
    await runners.start("owner", { holdMs: 2000 });
    (await runners.start("a")).kill();
    (await runners.start("abort", urgent)).kill();
    await runners.pass(2000);
    await runners.start("rollback", urgent);
    await runners.pass(1500);
    expect(runners.served).toEqual(["owner", "rollback"]);
  });
});

describe("a damaged queue", () => {
  test.each(["", "<html>", "[]", '{"next":1,"tickets":[null,{"token":7}]}'])(
    "blocks nobody, and its waiters restore their order: %j",
    async (body) => {
      const runners = new Runners();
      runners.objects.set("queue.json", { body, version: "damaged" });
      await runners.start("owner", { holdMs: 5000, waitMs: 0 });
      for (const name of ["a", "b", "c"]) await runners.start(name);
      runners.objects.set("queue.json", { body, version: "damaged again" });
      await runners.pass(10_000);
      expect(runners.served).toEqual(["owner", "a", "b", "c"]);
    },
  );

  test("blocks nobody for longer than a lease with a ticket that states an endless one", async () => {
    const runners = new Runners();
    await runners.start("owner", { holdMs: 2000 });
    (await runners.start("dead")).kill();
    const body = runners.objects.get("queue.json").body.replace(`"leaseMs":${LEASE_MS}`, '"leaseMs":1e15');
    runners.objects.set("queue.json", { body, version: body });
    await runners.start("next");
    await runners.pass(LEASE_MS + 1000);
    expect(runners.served).toEqual(["owner", "next"]);
  });

  test.each([/queue/, /write queue/])("blocks nobody when every call like %s fails", async (failing) => {
    const runners = new Runners();
    runners.interfere = (call) => failing.test(call) && outage();
    await runners.start("owner", { waitMs: 0 });
    await runners.start("next");
    await runners.pass(5000);
    expect(runners.served).toEqual(["owner", "next"]);
  });
});

describe("when the store fails", () => {
  test.each([1, 2, 3])("for longer than a lease, waiters outlast it and keep their order (seed %i)", async (seed) => {
    const runners = new Runners(seed);
    await runners.start("owner", { holdMs: 10_000 });
    for (const name of ["a", "b", "c", "d"]) await runners.start(name);
    runners.interfere = outage;
    await runners.pass(2 * LEASE_MS);
    runners.interfere = () => {};
    await runners.pass(10_000);
    expect(runners.served).toEqual(["owner", "a", "b", "c", "d"]);
  });

  test("for good, each contender ends with the store's error when its own wait is over", async () => {
    const runners = new Runners();
    await runners.start("owner", { holdMs: HOUR_MS });
    const waiter = await runners.start("waiter", { waitMs: 10_000 });
    const abort = await runners.start("abort", { waitMs: 0, whileHeld: async () => true });
    runners.interfere = outage;
    const all = [await runners.start("newcomer", { waitMs: 0 }), waiter, abort];
    const ended = () => all.filter(({ error }) => error?.code === "store-unreachable").length;
    expect(ended()).toBe(1);
    await runners.pass(15_000);
    expect(ended()).toBe(2);
    await runners.pass(LEASE_MS);
    expect(ended()).toBe(3);
  });

  test("just as a waiter's claim lands, it does not queue behind itself", async () => {
    const runners = new Runners();
    runners.interfere = (call, isDone) => {
      if (isDone && call === "write lease.json") (runners.interfere = outage)();
    };
    await runners.start("waiter");
    await runners.pass(2000);
    runners.interfere = () => {};
    await runners.pass(1000);
    expect(runners.served).toEqual(["waiter"]);
  });
});

async function expectOrderOn({ store, verify }: Awaited<ReturnType<typeof open>>) {
  await verify();
  const settings = { store, clock: systemClock, leaseMs: 200_000, actor, self: null };
  const lock = new StoredLock({ ...settings, processState: () => "unknown" });
  const acquire = (command: string) =>
    lock.acquire({ command, waitMs: 60_000, urgent: command === "rollback", signal: new AbortController().signal });
  const owner = await acquire("owner");
  const [served, turns] = [[], []];
  try {
    for (const command of ["c2", "c3", "c4", "rollback", "c5"]) {
      turns.push(acquire(command).then((lease) => (served.push(command), sleep(50).then(() => lease.release()))));
      await until(`${command} waits`, async () => (await store.read("queue.json"))?.body.includes(`"${command}"`));
    }
  } finally {
    await owner.release();
    await Promise.all(turns);
  }
  expect(served).toEqual(["rollback", "c2", "c3", "c4", "c5"]);
  expect(JSON.parse((await store.read("queue.json")).body).tickets).toEqual([]);
}

test("on a directory, waiters are served in order", async () =>
  expectOrderOn(await open({ kind: "directory", path: scratchFolder() })));

describeWith("minio", "on MinIO", () => {
  const minio = useMinio();
  test("waiters are served in order", async () =>
    expectOrderOn(await open({ kind: "s3", bucket: minio.bucket, prefix: "", endpoint: minio.endpoint })));
});
