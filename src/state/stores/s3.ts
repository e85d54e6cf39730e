// The store as objects in an S3 bucket, written by conditional PUT. A version is an ETag.
import { DeleteObjectCommand, GetObjectCommand, ListObjectsV2Command, PutObjectCommand } from "@aws-sdk/client-s3";
import type { Store, WriteOptions } from "../../contracts/store.js";
import { testBucket, testBucketAnew, type Bucket, type EtagForm } from "./conditional-writes.js";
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

  // A missing key is recognised by the error's name, because a missing bucket also has the status 404.
  const unlessMissing = (error: unknown): null => (failureOf(error).kind === "NoSuchKey" ? null : fail(error));
  const versionOf = (etag: string | undefined): string => {
    if (!etag) throw unsafeBucket(location, "gives objects no ETag");
    return etag;
  };

  async function put(key: string, Body: string, condition: object, how?: WriteOptions): Promise<string | null> {
    const input = { ...object(key), Body, ...condition };
    const reply = await connection
      .send((client, options) => client.send(new PutObjectCommand(input), options), how)
      .catch((error: unknown) => (failureOf(error).status === 412 ? null : unlessMissing(error)));
    return reply && versionOf(reply.ETag);
  }
  const ifMatch = (form: EtagForm, version: string): object => ({
    IfMatch: form === "quoted" ? version : version.replaceAll('"', ""),
  });
  let etagForm: EtagForm = "quoted";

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
    create: (key, body, how) => put(key, body, { IfNoneMatch: "*" }, how),
    async swap(key, version, body, how) {
      const replace = (): Promise<string | null> => put(key, body, ifMatch(etagForm, version), how);
      const isCurrent = async (): Promise<boolean> => (await store.read(key))?.version === version;
      if (connection.endpoint === undefined) return replace();
      // MinIO accepts If-Match for a key that is missing, so the key is read first. Amazon S3 does not need that
      // request.
      if (!(await isCurrent())) return null;
      const written = await replace();
      if (written !== null || !(await isCurrent())) return written;
      // The bucket has refused the current version, so it no longer accepts the form of ETag that it was tested with.
      etagForm = await testBucketAnew(bucket);
      return replace();
    },
    async remove(key) {
      await connection
        .send((client, options) => client.send(new DeleteObjectCommand(object(key)), options))
        .catch(unlessMissing);
    },
  };
  const bucket: Bucket = { store, replace: (form, key, version, body) => put(key, body, ifMatch(form, version)) };
  return {
    store,
    pulumiUrl: (cliVersion) => pulumiUrl(state, connection, root, cliVersion),
    async verify() {
      etagForm = await testBucket(bucket);
    },
  };
}
