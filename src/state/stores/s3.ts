// The store as objects in an S3 bucket, written by conditional PUT. A version is an ETag.
import { randomUUID } from "node:crypto";
import { DeleteObjectCommand, GetObjectCommand, ListObjectsV2Command, PutObjectCommand } from "@aws-sdk/client-s3";
import type { Store } from "../../contracts/store.js";
import { connect, failureOf, s3Error, unsafeBucket, type S3Connection, type S3State } from "./s3-connection.js";
import { PULUMI_PREFIX, urlPath, type Storage } from "./storage.js";

/** The first Pulumi 3.x whose S3 backend is built on version 2 of the AWS SDK for Go. */
const SDK_V2_MINOR = 245;

/** Every setting goes in the URL, because variables such as AWS_PROFILE would reach the AWS provider too. */
function pulumiUrl(state: S3State, connection: S3Connection, root: string, cliVersion: string): string {
  const [major = 0, minor = 0] = cliVersion.replace(/^v/, "").split(".").map(Number);
  const query = new URLSearchParams({ region: connection.region() });
  if (state.profile !== undefined) query.set("profile", state.profile);
  if (connection.endpoint !== undefined) {
    // With its scheme, an endpoint needs no disableSSL, which means different things to different versions.
    query.set("endpoint", connection.endpoint.replace(/\/+$/, ""));
    query.set(major > 3 || minor >= SDK_V2_MINOR ? "use_path_style" : "s3ForcePathStyle", "true");
  }
  return `s3://${state.bucket}/${urlPath(`${root}/${PULUMI_PREFIX}`)}?${query.toString()}`;
}

export async function openS3(state: S3State, subfolders: string[]): Promise<Storage> {
  const root = [state.prefix, ...subfolders].filter(Boolean).join("/");
  const location = `s3://${state.bucket}/${root}`;
  const fail = (error: unknown): never => {
    throw s3Error(location, error);
  };
  const connection = await connect(state).catch(fail);
  const object = (key: string): { Bucket: string; Key: string } => ({ Bucket: state.bucket, Key: `${root}/${key}` });

  // A missing key is told by the error's name, since a missing bucket also answers 404.
  const unlessMissing = (error: unknown): null => (failureOf(error).kind === "NoSuchKey" ? null : fail(error));
  const versionOf = (etag: string | undefined): string => {
    if (!etag) throw unsafeBucket(location, "gives objects no ETag");
    return etag;
  };

  async function put(key: string, Body: string, condition: Record<string, string>): Promise<string | null> {
    const reply = await connection
      .send((client, options) => client.send(new PutObjectCommand({ ...object(key), Body, ...condition }), options))
      .catch((error: unknown) => (failureOf(error).status === 412 ? null : unlessMissing(error)));
    return reply && versionOf(reply.ETag);
  }
  const replace: Store["swap"] = (key, version, body) => put(key, body, { IfMatch: version });

  const store: Store = {
    location,
    async read(key) {
      const found = await connection
        .send(async (client, options) => {
          const { Body, ETag } = await client.send(new GetObjectCommand(object(key)), options);
          return { body: (await Body?.transformToString()) ?? "", ETag };
        })
        .catch(unlessMissing);
      return found && { body: found.body, version: versionOf(found.ETag) };
    },
    async list(prefix) {
      const keys: string[] = [];
      let ContinuationToken: string | undefined;
      do {
        const input = { Bucket: state.bucket, Prefix: object(prefix).Key, ContinuationToken };
        const page = await connection
          .send((client, options) => client.send(new ListObjectsV2Command(input), options))
          .catch(fail);
        for (const { Key = "" } of page.Contents ?? []) keys.push(Key.slice(root.length + 1));
        ContinuationToken = page.NextContinuationToken;
      } while (ContinuationToken);
      return keys.sort();
    },
    create: (key, body) => put(key, body, { IfNoneMatch: "*" }),
    async swap(key, version, body) {
      // MinIO lets If-Match pass where the key is missing. Amazon S3 does not, and is spared the request.
      if (connection.endpoint !== undefined && (await store.read(key))?.version !== version) return null;
      return replace(key, version, body);
    },
    async remove(key) {
      await connection
        .send((client, options) => client.send(new DeleteObjectCommand(object(key)), options))
        .catch(unlessMissing);
    },
  };
  return {
    store,
    pulumiUrl: (cliVersion) => pulumiUrl(state, connection, root, cliVersion),
    verify: () => testConditionalWrites(store, replace),
  };
}

/** Exists once the bucket has passed the whole test. */
const PASSED_KEY = "conditional-writes";
const STALE_VERSION = `"${"0".repeat(32)}"`;

/** A swap that leaves the whole comparison to the bucket. */
type Replace = Store["swap"];

async function expectRefusals(store: Store, replace: Replace, key: string): Promise<void> {
  const [created, replaced] = await Promise.all([
    store.create(key, randomUUID()),
    replace(key, STALE_VERSION, randomUUID()),
  ]);
  if (created !== null) throw unsafeBucket(store.location, "ignores conditional writes (If-None-Match)");
  if (replaced !== null) throw unsafeBucket(store.location, "ignores conditional writes (If-Match)");
}

/** A write that was sent twice can be refused although it landed, so the outcome is read back. */
async function expectAcceptance(store: Store, key: string, write: (body: string) => Promise<unknown>): Promise<string> {
  const body = randomUUID();
  await write(body);
  const stored = await store.read(key);
  if (stored?.body !== body) throw unsafeBucket(store.location, "refuses conditional writes that it should accept");
  return stored.version;
}

/**
 * Some S3 services accept a conditional PUT and ignore the condition, on which the lease and the journal rest. Once a bucket
 * has passed, the test takes three requests in two round trips.
 */
async function testConditionalWrites(store: Store, replace: Replace): Promise<void> {
  if (await store.read(PASSED_KEY)) return expectRefusals(store, replace, PASSED_KEY);
  const key = `${PASSED_KEY}-${randomUUID()}`;
  try {
    const version = await expectAcceptance(store, key, (body) => store.create(key, body));
    await expectRefusals(store, replace, key);
    await expectAcceptance(store, key, (body) => replace(key, version, body));
  } catch (error) {
    await store.remove(key).catch(() => undefined);
    throw error;
  }
  await store.remove(key);
  await store.create(PASSED_KEY, randomUUID());
}
