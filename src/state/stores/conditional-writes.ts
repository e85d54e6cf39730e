// Tests a bucket's conditional writes, on which the lease and the journal depend. Some S3 services accept a condition
// and ignore it, and DigitalOcean Spaces is reported to understand If-Match only without an ETag's quotes.
import { randomUUID } from "node:crypto";
import { hasCode } from "../../contracts/errors.js";
import type { Store } from "../../contracts/store.js";
import { unsafeBucket } from "./s3-connection.js";

const FORMS = ["quoted", "unquoted"] as const;

export type EtagForm = (typeof FORMS)[number];

/**
 * The key for a form of ETag is written once the bucket has passed the whole test in that form. The first release of
 * cutover knows only the quoted one.
 */
const PASSED_KEYS = { quoted: "conditional-writes", unquoted: "conditional-writes.unquoted" };
const STALE_VERSION = `"${"0".repeat(32)}"`;

export interface Bucket {
  store: Store;
  /** Like `store.swap`, but it does not read the key first, so only the bucket compares the versions. */
  replace: (form: EtagForm, key: string, version: string, body: string) => Promise<string | null>;
}

async function expectRefusals({ store, replace }: Bucket, form: EtagForm, key: string): Promise<void> {
  const [created, replaced] = await Promise.all([
    store.create(key, randomUUID()),
    replace(form, key, STALE_VERSION, randomUUID()),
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

async function testForm(bucket: Bucket, form: EtagForm): Promise<EtagForm> {
  const { store, replace } = bucket;
  const key = `${PASSED_KEYS.quoted}-${randomUUID()}`;
  try {
    const version = await expectAcceptance(store, key, (body) => store.create(key, body));
    await expectRefusals(bucket, form, key);
    await expectAcceptance(store, key, (body) => replace(form, key, version, body));
  } catch (error) {
    await store.remove(key).catch(() => undefined);
    throw error;
  }
  await store.remove(key);
  await store.create(PASSED_KEYS[form], randomUUID());
  return form;
}

/** Runs the whole test, even if the bucket has passed it before. Returns the first form of ETag that passes. */
export async function testBucketAnew(bucket: Bucket): Promise<EtagForm> {
  try {
    return await testForm(bucket, "quoted");
  } catch (error) {
    if (!hasCode(error, "store-unsafe")) throw error;
    const form = await testForm(bucket, "unquoted");
    if (await bucket.store.read(PASSED_KEYS.quoted)) await bucket.store.remove(PASSED_KEYS.quoted);
    return form;
  }
}

/** Once a bucket has passed, this takes three requests in two round trips, and one more for the unquoted form. */
export async function testBucket(bucket: Bucket): Promise<EtagForm> {
  for (const form of FORMS) {
    if (!(await bucket.store.read(PASSED_KEYS[form]))) continue;
    await expectRefusals(bucket, form, PASSED_KEYS[form]);
    return form;
  }
  return testBucketAnew(bucket);
}
