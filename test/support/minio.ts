// A real S3 service on loopback. Start it inside `describeWith("minio", …)`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CreateBucketCommand, S3Client } from "@aws-sdk/client-s3";
import { freePort } from "./loopback.js";
import { toolPath } from "./tools.js";
import { until } from "./until.js";

const credentials = { accessKeyId: "cutover-test", secretAccessKey: "cutover-test-secret" };

type Minio = Awaited<ReturnType<typeof startMinio>>;

export async function startMinio() {
  const folder = mkdtempSync(join(tmpdir(), "cutover-minio-"));
  const address = `127.0.0.1:${await freePort()}`;
  const endpoint = `http://${address}`;
  const server = spawn(toolPath("minio", "minio"), ["server", "--quiet", "--address", address, join(folder, "data")], {
    stdio: ["ignore", "ignore", "pipe"],
    env: {
      PATH: process.env.PATH,
      HOME: folder,
      MINIO_UPDATE: "off",
      MINIO_BROWSER: "off",
      MINIO_ROOT_USER: credentials.accessKeyId,
      MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
    },
  });
  let log = "";
  server.stderr.on("data", (chunk) => (log += chunk));
  const closed = once(server, "close");
  const stop = async () => {
    server.kill("SIGKILL");
    await closed;
    rmSync(folder, { recursive: true, force: true });
  };

  const bucket = "state";
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const client = new S3Client({ endpoint, credentials, region: "us-east-1", forcePathStyle: true, maxAttempts: 1 });
  try {
    await until("MinIO has a bucket", () => {
      if (server.exitCode !== null) throw new Error(`MinIO exited: ${log}`);
      return client.send(new CreateBucketCommand({ Bucket: bucket })).catch(() => null);
    });
  } catch (error) {
    await stop();
    throw error;
  } finally {
    client.destroy();
  }
  const env = { AWS_ACCESS_KEY_ID: credentials.accessKeyId, AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey };
  return { endpoint, bucket, env, stop };
}

/** Runs MinIO for the enclosing suite, with its keys in the environment. The result is filled in before the first test. */
export function useMinio(): Minio {
  const minio = {} as Minio;
  beforeAll(async () => void Object.assign(process.env, Object.assign(minio, await startMinio()).env));
  afterAll(() => minio.stop?.());
  return minio;
}
