// Runners that share nothing but a bucket: each has its own checkout, home folder and temporary folder.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { request as forward } from "node:http";
import { openStore } from "../../src/state/stores/open.js";
import { sendSignal } from "../../src/system/processes.js";
import { freePort, serve } from "../support/loopback.js";
import { IS_FULL_MATRIX, matrixTest } from "../support/matrix.js";
import { useMinio } from "../support/minio.js";
import { createProject, type Project } from "../support/project.js";
import { describeWith } from "../support/tools.js";
import { until } from "../support/until.js";

const LEASE_MS = 3000;
const PASSPHRASE = "the passphrase of every runner";

describeWith("minio", "with the state in S3", () => {
  const minio = useMinio();

  async function newEnvironment(endpoint: string) {
    const prefix = randomUUID();
    const url = `s3://${minio.bucket}/${prefix}`;
    const state = { kind: "s3", bucket: minio.bucket, prefix, endpoint: minio.endpoint } as const;
    const { store } = await openStore({ state, app: "shop", environment: "test", pulumi: {} });
    const newRunner = (sameHostAs?: Project) =>
      createProject({
        top: { state: { url, endpoint } },
        environment: { lease: `${LEASE_MS}ms` },
        env: { PULUMI_CONFIG_PASSPHRASE: PASSPHRASE },
        sameHostAs,
      });
    const pulumiFiles = (folder: string) => store.list(`pulumi/.pulumi/${folder}/`);
    return { url, store, newRunner, pulumiFiles };
  }

  /** Relays to MinIO. It can hold Pulumi still at the worst instant: a resource is made, and state has it as pending. */
  async function relay() {
    let trap: "off" | "set" | "pending" | "sprung" = "off";
    const leaseRequests: { method: string; at: number }[] = [];
    const { url } = await serve(({ method, url: path, headers, body }, response) => {
      if (path.includes("/lease.json")) leaseRequests.push({ method, at: performance.now() });
      const isCheckpoint = method === "PUT" && path.includes("/.pulumi/stacks/") && body !== "";
      if (isCheckpoint && (trap === "pending" || trap === "sprung")) return void (trap = "sprung");
      if (isCheckpoint && trap === "set" && /"pending_operations"[^]*"custom": ?true/.test(body)) trap = "pending";
      forward(minio.endpoint, { method, path, headers, agent: false }, (reply) => {
        reply.pipe(response.writeHead(reply.statusCode, reply.headers));
      })
        .on("error", () => response.destroy())
        .end(body);
    });
    async function deployUntilHeld(runner: Project, version: string) {
      trap = "set";
      const run = runner.start(["deploy", version]);
      await until("Pulumi is held", () => trap === "sprung" || !run.isRunning());
      if (!run.isRunning()) throw new Error(`The deploy was not held:\n${run.output.stderr}`);
      return run;
    }
    return { url, leaseRequests, deployUntilHeld, letGo: () => void (trap = "off") };
  }

  /** A runner is thrown away with its job, and takes its processes along. */
  async function discard(runner: Project) {
    await until("the runner is gone", () => runner.strays().map((pid) => sendSignal(pid, "SIGKILL")).length === 0);
  }

  test("a deploy that is cut off inside a Pulumi operation is finished by another runner", async () => {
    const { url: endpoint, leaseRequests, deployUntilHeld, letGo } = await relay();
    const { store, newRunner, pulumiFiles } = await newEnvironment(endpoint);
    const first = await newRunner();
    await first.expectOutcome("deployed", ["deploy", "v1"]);
    const load = first.load();

    async function expectFinishedBy(runner: Project, version: string) {
      expect(await pulumiFiles("locks")).toHaveLength(1);
      letGo();
      expect(await runner.expectOutcome("deployed", ["deploy", version])).toMatchObject({ leftovers: [] });
      expect([await runner.serving(), runner.machines().length]).toEqual([version, 1]);
      expect(await pulumiFiles("locks")).toEqual([]);
      expect((await pulumiFiles("stacks")).filter((key) => key.endsWith(".json"))).toHaveLength(2);
      expect(existsSync(runner.path(".cutover"))).toBe(false);
    }

    /** As GitHub Actions cancels a job. Returns the runner that finished it. */
    async function cancelAndFinish() {
      const cancelled = await deployUntilHeld(first, "v2");
      cancelled.kill("SIGINT");
      const later = [setTimeout(cancelled.kill, 7500, "SIGTERM"), setTimeout(cancelled.killGroup, 10_000, "SIGKILL")];
      expect((await cancelled.finished).code).not.toBe(0);
      later.forEach(clearTimeout);
      await discard(first);
      const next = await newRunner(first);
      await expectFinishedBy(next, "v2");
      return next;
    }

    // signals.test.ts also has a signal inside a Pulumi operation.
    const second = IS_FULL_MATRIX ? await cancelAndFinish() : first;
    const killed = await deployUntilHeld(second, "v3");
    killed.killGroup("SIGKILL");
    await killed.finished;
    await discard(second);
    // On this host the owner is provably dead. From another, all that shows is its silence.
    await until("the lease is another host's", async () => {
      const { body, version } = await store.read("lease.json");
      const lease = JSON.parse(body);
      lease.claim.process.space = "another host";
      return store.swap("lease.json", version, JSON.stringify(lease));
    });
    leaseRequests.length = 0;
    await expectFinishedBy(await newRunner(first), "v3");
    const [firstLook, takeover] = ["GET", "PUT"].map((kind) => leaseRequests.find(({ method }) => method === kind));
    expect(takeover.at - firstLook.at).toBeGreaterThanOrEqual(LEASE_MS);

    expect(await load.stop()).toMatchObject({
      failures: [],
      versions: IS_FULL_MATRIX ? ["v1", "v2", "v3"] : ["v1", "v3"],
    });
    const objects = await Promise.all((await store.list("")).map((key) => store.read(key)));
    expect(objects.filter(({ body }) => body.includes(PASSPHRASE))).toEqual([]);
  });

  matrixTest(
    "a missing or wrong passphrase and an unreachable store are clear errors that leave production alone",
    async () => {
      const { url, newRunner, pulumiFiles } = await newEnvironment(minio.endpoint);
      const runner = await newRunner();
      const deployWith = (PULUMI_CONFIG_PASSPHRASE?: string) =>
        runner.run(["deploy", "v2"], { env: { PULUMI_CONFIG_PASSPHRASE } });
      const missing = { code: 2, result: { error: { code: "passphrase-missing" } } };

      expect(await deployWith(undefined)).toMatchObject(missing);
      expect([runner.machines(), await pulumiFiles("stacks")]).toEqual([[], []]);
      await runner.expectOutcome("deployed", ["deploy", "v1"]);
      const production = async () => [await runner.serving(), runner.machines(), await pulumiFiles("stacks")];
      const before = await production();

      expect(await deployWith("")).toMatchObject(missing);
      const wrong = await deployWith("a mistyped passphrase");
      expect(wrong).toMatchObject({ code: 2, result: { error: { code: "passphrase-wrong" } } });
      expect(wrong.stdout + wrong.stderr).not.toContain("mistyped");
      const status = await runner.expectOutcome("ok", ["status"], { env: { PULUMI_CONFIG_PASSPHRASE: undefined } });
      expect(status).toMatchObject({ live: { version: "v1" }, lock: null, interrupted: null });

      runner.configure({ top: { state: { url, endpoint: `http://127.0.0.1:${await freePort()}` } } });
      const unreachable = await deployWith(PASSPHRASE);
      expect(unreachable).toMatchObject({ code: 1, result: { error: { code: "store-unreachable" } } });
      expect(unreachable.stderr).toContain(url);
      expect(await production()).toEqual(before);
    },
  );
});
