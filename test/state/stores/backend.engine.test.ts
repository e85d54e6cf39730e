import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import type { StateConfig } from "../../../src/contracts/config.js";
import { useMinio } from "../../support/minio.js";
import { scratchFolder } from "../../support/scratch.js";
import { describeWith } from "../../support/tools.js";
import { open } from "./open.js";

const AWKWARD = "dépôt #1 100%25 a+b&c";
const PROMISE = "the real Pulumi CLI keeps its stacks inside the store, whatever characters its path has";

async function expectStackInside(state: StateConfig) {
  const { backend, verify } = await open(state);
  await verify();
  const cwd = scratchFolder();
  writeFileSync(join(cwd, "Pulumi.yaml"), "name: shop\nruntime: nodejs\n");
  const env = { ...process.env, HOME: cwd, PULUMI_CONFIG_PASSPHRASE: "passphrase" };
  const pulumi = (...args: string[]) => promisify(execFile)("pulumi", args, { cwd, env });
  Object.assign(env, { PULUMI_BACKEND_URL: backend.url((await pulumi("version")).stdout.trim()) });
  await pulumi("stack", "init", "address");

  const { store, prefix } = backend.files;
  expect(await store.list(`${prefix}.pulumi/stacks/`)).toEqual([`${prefix}.pulumi/stacks/shop/address.json`]);
}

describe("a directory store", () => {
  test(PROMISE, () => expectStackInside({ kind: "directory", path: join(scratchFolder(), `${AWKWARD}?`) }));
});

describeWith("minio", "an S3 store on MinIO", () => {
  const minio = useMinio();

  test(PROMISE, () =>
    expectStackInside({ kind: "s3", bucket: minio.bucket, prefix: `${AWKWARD}/app`, endpoint: minio.endpoint }),
  );
});
