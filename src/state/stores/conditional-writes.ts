// Some S3 services accept a conditional PUT and ignore the condition. The lease and the journal rest on it.
import { randomUUID } from "node:crypto";
import type { Store } from "../../contracts/store.js";
import { unsafeBucket } from "./s3-errors.js";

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

/** Three requests, in two round trips, on every use but the first. */
export async function testConditionalWrites(store: Store, replace: Replace): Promise<void> {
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
