// Where the store is, from what a user writes.
import { homedir } from "node:os";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import * as z from "zod";
import type { StateConfig } from "../contracts/config.js";
import { invalid } from "../contracts/errors.js";
import { httpUrl, keys, text } from "./fields.js";

/** A runner sets a variable that it has no value for to "". */
const unlessEmpty = (value: unknown): unknown => (value === "" ? undefined : value);

export const stateKeys = keys({
  url: z.string().optional(),
  endpoint: z.preprocess(unlessEmpty, httpUrl.optional()),
  region: z.preprocess(unlessEmpty, text.optional()),
  profile: text.optional(),
});

/** A relative path starts at `directory`. */
export function resolveState(state: z.output<typeof stateKeys> | undefined, directory: string): StateConfig {
  const { url: given, ...s3 } = state ?? {};
  const url = given?.trim() || ".cutover";
  const [, bucket, prefix = ""] = /^s3:\/\/([^/?#@\s]+)(?:\/([^?#]*))?$/.exec(url) ?? [];
  if (bucket) return { kind: "s3", bucket, prefix: prefix.split("/").filter(Boolean).join("/"), ...s3 };
  if (url.startsWith("file:///")) return { kind: "directory", path: fileURLToPath(url) };
  if (/^[a-z][a-z0-9]*:\//i.test(url)) {
    const hint =
      "For another S3 service, write state: { url, endpoint, region }. For another Pulumi backend, set pulumi.backend.";
    throw invalid("invalid-config", 'state must be "s3://bucket/prefix", with no query, or a directory.', hint);
  }
  return { kind: "directory", path: resolve(directory, url.replace(/^~(?=\/)/, homedir())) };
}
