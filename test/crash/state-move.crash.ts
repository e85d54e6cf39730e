// Real kills of `state move`, to MinIO and back, under load. Today's CLI and the first release's then try both stores.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { openStore } from "../../src/state/stores/open.js";
import { buildReleased, isInClone } from "../compat/released.js";
import type { Running } from "../support/cli-run.js";
import { startFaultProxy } from "../support/fault-proxy.js";
import { useMinio } from "../support/minio.js";
import { createProject } from "../support/project.js";
import { scratchFolder } from "../support/scratch.js";
import { describeWith } from "../support/tools.js";
import { storeOf } from "./store.js";

describeWith("minio", "state move", () => {
  const minio = useMinio();

  test("is killed at request after request, in both directions, and nothing is replaced", async () => {
    /** The command dies as the bucket gets the first request that matches, which then lands all the same. */
    let trap: { run: Running; isDue: (request: string) => boolean } | null = null;
    const proxy = await startFaultProxy(minio.endpoint, ({ method, url }) => {
      if (trap?.isDue(`${method} ${url}`)) trap.run.killGroup();
      return undefined;
    });
    const prefix = randomUUID();
    const bucket = { url: `s3://${minio.bucket}/${prefix}`, endpoint: proxy.url };
    const state = { kind: "s3", bucket: minio.bucket, prefix, endpoint: minio.endpoint } as const;
    const { store } = await openStore({ state, app: "shop", environment: "test", pulumi: {} });
    const project = await createProject();
    const directory = storeOf(project);
    const released = isInClone() ? scratchFolder() : null;
    if (released) buildReleased(released);
    const runOld = (...args: string[]) =>
      project.spawn([process.execPath, join(released, "dist/cutover.js"), ...args, "--json"]).finished;

    const places = {
      bucket: { state: bucket, move: ["state", "move", bucket.url, "--endpoint", proxy.url] },
      directory: { state: undefined, move: ["state", "move", ".cutover"] },
    };
    type Place = keyof typeof places;
    const use = (place: Place) => project.configure({ top: { state: places[place].state } });
    const lastInBucket = async () => (await store.list("journal/")).at(-1);

    async function writable(): Promise<Place[]> {
      const found: Place[] = [];
      for (const place of ["directory", "bucket"] as const) {
        use(place);
        if (place === "bucket" && !(await store.read("head.json"))) continue;
        if (released) {
          const before = [directory.lastSeq(), await lastInBucket()];
          expect((await runOld("lock", "acquire", "-m", "old")).result.error.code).toBe("newer-format");
          expect([directory.lastSeq(), await lastInBucket()]).toEqual(before);
        }
        const { result } = await project.run(["deploy", "v1"]);
        if (result.outcome === "unchanged") found.push(place);
        else expect(result.error.code).toMatch(/^store-(moved|incomplete)$/);
      }
      return found;
    }

    async function kill(from: Place, to: Place, isDue: (request: string) => boolean) {
      use(from);
      trap = { run: project.start(places[to].move), isDue };
      const { signal, stderr } = await trap.run.finished;
      trap = null;
      expect({ signal, stderr }).toMatchObject({ signal: "SIGKILL" });
    }

    async function finish(configured: Place, to: Place) {
      use(configured);
      expect(await project.run(places[to].move)).toMatchObject({ code: 0, result: { live: { version: "v1" } } });
      expect(await writable()).toEqual([to]);
    }

    const on = (pattern: RegExp) => (request: string) => pattern.test(request);
    const hasDeparted = () => directory.typeAt(directory.lastSeq()) === "departed";
    /** Once the new store is about to get its first record since the old one handed over. */
    const afterHandover = (pattern: RegExp) => (request: string) => hasDeparted() && pattern.test(request);

    try {
      // So the store begins in format 1.
      const first = await (released ? runOld("deploy", "v1") : project.run(["deploy", "v1"]));
      expect(first.result.outcome).toBe("deployed");
      project.env.PULUMI_CONFIG_PASSPHRASE = "the passphrase of every runner";
      const [machines, load] = [project.machines(), project.load({ pauseMs: 200, limitMs: 30 * 60_000 })];

      for (const key of [/lease\.json/, /head\.json/, /journal\//, /pulumi\/.*stacks/, /keyring/]) {
        await kill("directory", "bucket", on(new RegExp(`^PUT .*${key.source}`)));
        expect(await writable()).toEqual(["directory"]);
      }
      await kill("directory", "bucket", afterHandover(/./));
      expect(await writable()).toEqual(["bucket"]);
      await finish("directory", "bucket");

      for (const request of [/^PUT .*journal\//, /^GET .*meta\.yaml/, /^GET .*pulumi\/.*stacks.*\.json/]) {
        await kill("bucket", "directory", on(request));
        expect(await writable()).toEqual(["bucket"]);
      }
      let records = 0;
      // The second record is the departure.
      await kill("bucket", "directory", (request) => /^PUT .*journal\//.test(request) && ++records === 2);
      await finish("directory", "directory");

      await kill("directory", "bucket", on(/^PUT .*journal\//));
      await finish("bucket", "bucket");
      await finish("bucket", "directory");
      await kill("directory", "bucket", afterHandover(/^PUT .*journal\//));
      await finish("bucket", "bucket");
      await finish("bucket", "directory");

      expect(project.machines()).toEqual(machines);
      use("directory");
      expect(await project.expectOutcome("deployed", ["deploy", "v2"])).toMatchObject({ leftovers: [] });
      expect(await load.stop()).toMatchObject({ failures: [], versions: ["v1", "v2"] });
    } finally {
      await proxy.stop();
    }
  });
});
