// From a laptop's directory to a bucket, and on from a runner that has nothing but the config and the passphrase.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { openStore } from "../../src/state/stores/open.js";
import { r2, spaces, TOO_SOON } from "../support/bucket-quirks.js";
import { startFaultProxy, type Quirk } from "../support/fault-proxy.js";
import { matrixTest } from "../support/matrix.js";
import { useMinio } from "../support/minio.js";
import { code, createProject } from "../support/project.js";
import { describeWith } from "../support/tools.js";

const PULUMI_CONFIG_PASSPHRASE = "the passphrase of every runner";

describeWith("minio", "state move", () => {
  const minio = useMinio();

  async function moveAndGoOn(quirk: Quirk, region: string) {
    const proxy = await startFaultProxy(minio.endpoint, quirk);
    try {
      const prefix = randomUUID();
      const state = { url: `s3://${minio.bucket}/${prefix}`, endpoint: proxy.url, region };
      const local = { env: code(`({ version }) => ({ TOKEN: secret("the token of " + version) })`) };
      // The bucket's keys are the only AWS settings.
      const env = { AWS_ENDPOINT_URL: undefined, AWS_REGION: undefined };
      const laptop = await createProject({ local, env });
      for (const version of ["v1", "v2"]) await laptop.expectOutcome("deployed", ["deploy", version]);
      const [machines, load] = [laptop.machines(), laptop.load()];

      const move = ["state", "move", state.url, "--endpoint", proxy.url, "--region", region];
      const moved = await laptop.expectOutcome("ok", move, { env: { PULUMI_CONFIG_PASSPHRASE } });
      expect(moved).toMatchObject({ store: state.url, live: { version: "v2" } });
      const { error } = await laptop.expectOutcome("invalid", ["deploy", "v3"]);
      expect(error).toMatchObject({ code: "store-moved", hint: expect.stringContaining(proxy.url) });

      const variables = { ...env, PULUMI_CONFIG_PASSPHRASE };
      const runner = await createProject({ local, top: { state }, env: variables, sameHostAs: laptop });
      await runner.expectOutcome("unchanged", ["deploy", "v2"]);
      expect(runner.machines()).toEqual(machines);
      // It would warn if v1's sealed inputs did not open. It also destroys a stack whose secrets the key file encrypted.
      expect(await runner.expectOutcome("restored", ["rollback"])).toMatchObject({ leftovers: [], warnings: [] });
      expect(await load.stop()).toMatchObject({ failures: [], versions: ["v2", "v1"] });
      expect([runner.machines().length, existsSync(runner.path(".cutover"))]).toEqual([1, false]);

      const inBucket = { kind: "s3", bucket: minio.bucket, prefix, endpoint: minio.endpoint } as const;
      const { store } = await openStore({ state: inBucket, app: "shop", environment: "test", pulumi: {} });
      expect((await store.list("pulumi/.pulumi/stacks/")).filter((key) => key.endsWith(".json"))).toHaveLength(2);
      const objects = await Promise.all((await store.list("")).map((key) => store.read(key)));
      const secrets = [laptop.read(".cutover/shop/test/passphrase").trim(), PULUMI_CONFIG_PASSPHRASE, "the token of"];
      expect(secrets.filter((text) => objects.some(({ body }) => body.includes(text)))).toEqual([]);
    } finally {
      await proxy.stop();
    }
  }

  test("to a bucket like Spaces replaces nothing, and a fresh runner can then roll back", () =>
    moveAndGoOn(spaces, "nyc3"));

  matrixTest("to a bucket like R2 does the same, with Pulumi's own writes held to one a second", async () => {
    const { quirk, refused } = r2();
    let checkpoints = 0;
    // Pulumi copies each checkpoint first, and waiting for that spaces them out. So some are refused outright, more often than its SDK tries.
    await moveAndGoOn((request) => {
      const isPulumi = request.headers["user-agent"]?.includes("aws-sdk-go");
      const isCheckpoint = isPulumi && request.method === "PUT" && /\/stacks\/.*\.json$/.test(request.url);
      return isCheckpoint && ++checkpoints > 2 && checkpoints <= 7 ? TOO_SOON : quirk(request);
    }, "auto");
    expect(checkpoints).toBeGreaterThan(7);
    expect(refused).toContainEqual(expect.stringContaining(".pulumi/stacks/"));
  });
});
