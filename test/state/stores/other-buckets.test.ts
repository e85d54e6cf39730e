// The journal, the lease and the queue on MinIO, behind a proxy that behaves as Spaces and R2 are reported to.
import { randomUUID } from "node:crypto";
import { StoredJournal } from "../../../src/state/journal.js";
import { StoredLock } from "../../../src/state/lock.js";
import { systemClock as clock } from "../../../src/system/clock.js";
import { r2, spaces } from "../../support/bucket-quirks.js";
import { startFaultProxy, type FaultProxy, type Quirk } from "../../support/fault-proxy.js";
import { useMinio } from "../../support/minio.js";
import { describeWith } from "../../support/tools.js";
import { until } from "../../support/until.js";
import { open } from "./open.js";

/** The state is the sum of the entries, and 0 ends a run. */
const sums = {
  fold: (sum, entry) => (sum ?? 0) + entry,
  isCheckpoint: (entry) => entry === 0,
  upgradeState: (sum) => sum,
  upgradeEntry: (entry) => entry,
};

function acquire(store, command: string, options = {}) {
  const actor = { user: "ada", host: "runner", job: null };
  const lock = new StoredLock({ store, clock, leaseMs: 30_000, actor, self: null, processState: () => "unknown" });
  return lock.acquire({ command, waitMs: 60_000, signal: new AbortController().signal, ...options });
}

describeWith("minio", "before MinIO", () => {
  const minio = useMinio();
  const proxies: FaultProxy[] = [];
  afterEach(() => Promise.all(proxies.splice(0).map((proxy) => proxy.stop())));

  /** Each call of the result is another runner's connection to one store. */
  async function behind(quirk: Quirk) {
    const proxy = await startFaultProxy(minio.endpoint, quirk);
    proxies.push(proxy);
    const state = { kind: "s3", bucket: minio.bucket, prefix: randomUUID(), endpoint: proxy.url } as const;
    return () => open(state);
  }

  describe("a bucket that understands only unquoted ETags", () => {
    test("is used in that form by every runner, and has one winner for each version", async () => {
      const connect = await behind(spaces);
      const [first, second] = [await connect(), await connect()];
      for (const runner of [first, second]) await runner.verify();
      expect(await first.store.list("")).toEqual(["conditional-writes.unquoted"]);

      const version = await first.store.create("a", "1");
      const written = await Promise.all([first, second].map(({ store }, at) => store.swap("a", version, `by ${at}`)));
      const stored = await first.store.read("a");
      expect(written.filter(Boolean)).toEqual([stored.version]);
    });

    test("is tested again if it has passed in the other form before", async () => {
      let isSpaces = false;
      const { store, verify } = await (await behind((request) => (isSpaces ? spaces(request) : undefined)))();
      await verify();
      isSpaces = true;
      await verify();

      expect(await store.swap("a", await store.create("a", "1"), "2")).toEqual(expect.any(String));
      expect(await store.list("")).toEqual(["a", "conditional-writes.unquoted"]);
    });
  });

  describe("a bucket that takes one write a second to a key", () => {
    test("passes the test of conditional writes, the first time and later", async () => {
      const { quirk, refused } = r2();
      const { store, verify } = await (await behind(quirk))();
      await verify();
      await verify();
      expect([await store.list(""), refused.length > 0]).toEqual([["conditional-writes"], true]);
    });

    test("delays no record for the head, which catches up at the end of a run", async () => {
      const { quirk, refused } = r2();
      const { store } = await (await behind(quirk))();
      const journal = new StoredJournal(store, clock, sums);
      let end = null;
      for (let count = 0; count < 12; count++) end = await journal.append(end, 1);

      // A write that waited for its turn would have been refused several times.
      expect(refused.length).toBeGreaterThan(0);
      expect(refused.length).toBeLessThan(12);
      expect(await new StoredJournal(store, clock, sums).read()).toEqual(end);
      await journal.append(end, 0);
      expect(JSON.parse((await store.read("head.json")).body).seq).toBe(13);
    });

    test("delays no renewal of the lease, which still notices a takeover", async () => {
      const { quirk, refused } = r2();
      const { store } = await (await behind(quirk))();
      const lease = await acquire(store, "deploy");
      for (let count = 0; count < 4; count++) await lease.renew();
      expect(refused.length).toBeGreaterThan(0);
      expect(refused.length).toBeLessThanOrEqual(4);
      await lease.release();
      expect(JSON.parse((await store.read("lease.json")).body).claim).toBeNull();

      // The rival's write is what makes the key busy, and it lands between the owner's look and the owner's write.
      let isTaken = false;
      const raced = Object.create(store);
      const owner = await acquire(raced, "deploy");
      raced.swap = async (key, version, body, options) => {
        if (!isTaken) await store.swap(key, version, body.replace(/"token":"\w+"/, '"token":"rival"'));
        isTaken = true;
        return store.create(key, body, options);
      };
      await expect(owner.renew()).rejects.toMatchObject({ code: "lease-lost" });
      await owner.release();
    });

    test("serves waiters in order", async () => {
      const { quirk, refused } = r2();
      const { store } = await (await behind(quirk))();
      const owner = await acquire(store, "owner");
      const [served, turns] = [[], []];
      try {
        for (const command of ["first", "second", "rollback"]) {
          const lease = acquire(store, command, { urgent: command === "rollback" });
          turns.push(lease.then((held) => (served.push(command), held.release())));
          await until(`${command} waits`, async () => (await store.read("queue.json"))?.body.includes(`"${command}"`));
        }
      } finally {
        await owner.release();
        await Promise.all(turns);
      }
      expect(served).toEqual(["rollback", "first", "second"]);
      expect(refused).toContainEqual(expect.stringMatching(/queue\.json$/));
    });
  });
});
