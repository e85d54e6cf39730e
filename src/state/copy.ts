// Copies an environment from one store to another. Only the journal and the folders listed here are copied, so that
// unrelated files stay behind.
import type { Clock } from "../contracts/clock.js";
import { CutoverError, invalid } from "../contracts/errors.js";
import type { Store } from "../contracts/store.js";
import { readHead } from "./head.js";
import { RECORDS_PREFIX, seqOfKey } from "./record.js";
import { PULUMI_PREFIX } from "./stores/storage.js";
import { writeSurely } from "./write.js";

const FOLDERS = ["sealed/", "data-keys/", "diagnostics/", "stop/", PULUMI_PREFIX];
/**
 * Files that are not copied: the locks that a killed Pulumi has left, and the extra files that Pulumi keeps in a
 * directory backend.
 */
const NOT_COPIED = /^pulumi\/\.pulumi\/locks\/|\.(attrs|tmp)$/;
/** Compressed files cannot be copied, because stores hold text. Pulumi writes them only when it is run by hand. */
const COMPRESSED = /\.(gz|zst)(\.bak)?$/;
const COMPRESSED_STACK = /^pulumi\/\.pulumi\/stacks\/.*\.(gz|zst)$/;
const AT_ONCE = 16;

export interface Copy {
  source: Store;
  target: Store;
  clock: Clock;
  /** Called just before each change. Throws once another process may be using either store. */
  assertOwner: () => void;
}

export async function recordKeys(store: Store): Promise<string[]> {
  return (await store.list(RECORDS_PREFIX)).filter((key) => seqOfKey(key) !== null);
}

async function fileKeys(store: Store): Promise<string[]> {
  return (await Promise.all(FOLDERS.map((folder) => store.list(folder)))).flat();
}

function occupied(target: Store, what: string): CutoverError {
  return invalid(
    "store-occupied",
    `${target.location} ${what}, so the environment was not moved there.`,
    "Choose an empty place. If that one is only a copy made by hand, or nothing was ever built from it, delete all of it and run this again.",
  );
}

/** Each record has a nonce, so if two journals have one record in common, they also share all the records before it. */
export async function hasSameRecord(one: Store, other: Store, key: string): Promise<boolean> {
  const [ours, theirs] = await Promise.all([one.read(key), other.read(key)]);
  return ours !== null && ours.body === theirs?.body;
}

const OTHER_JOURNAL = "holds another environment's journal, or one that has gone its own way since it was copied";

/** Throws unless the target is empty or holds the beginning of the source's journal. It writes nothing. */
export async function assertCanCopy(source: Store, target: Store): Promise<void> {
  const last = (await recordKeys(target)).at(-1);
  if (last !== undefined && !(await hasSameRecord(source, target, last))) throw occupied(target, OTHER_JOURNAL);
  if (last === undefined && (await target.list(PULUMI_PREFIX)).length > 0 && !(await readHead(target)).head?.arriving)
    throw occupied(target, "holds Pulumi's state, and no journal");
  const compressed = (await source.list(PULUMI_PREFIX)).find((key) => COMPRESSED_STACK.test(key));
  if (compressed === undefined) return;
  const message = `${source.location}/${compressed} is compressed, and cannot be copied.`;
  throw invalid("store-compressed", message, "Decompress it in place, and run this again.");
}

/**
 * Works on several keys at a time. Even after a failure it waits for the others, so no call is still running when it
 * ends.
 */
async function forEach(keys: string[], work: (key: string) => Promise<void>): Promise<void> {
  for (let start = 0; start < keys.length; start += AT_ONCE) {
    const results = await Promise.allSettled(keys.slice(start, start + AT_ONCE).map(work));
    for (const result of results) if (result.status === "rejected") throw result.reason;
  }
}

/**
 * Gives the target's key this body, or removes the key if `body` is null. The write is conditional, so a process that
 * was paused until its lease ran out cannot overwrite what another has written since.
 */
export async function mirror({ target, clock, assertOwner }: Copy, key: string, body: string | null): Promise<void> {
  const stored = await target.read(key);
  if ((stored?.body ?? null) === body) return;
  if (stored && key.startsWith(RECORDS_PREFIX)) throw occupied(target, OTHER_JOURNAL);
  assertOwner();
  if (body === null) return target.remove(key);
  if ((await writeSurely(target, clock, { key, replacing: stored?.version ?? null, body })) !== null) return;
  throw new CutoverError("store-failed", `${target.location}/${key} was written by another process during the move.`, {
    hint: "Run the same command again.",
  });
}

/**
 * Copies the journal and every file except the keyring and the key file. It skips what the target already has, and
 * removes the target's files that the source lacks.
 */
export async function copyContents(copy: Copy, records: string[]): Promise<void> {
  const { source, target } = copy;
  const copyOne = async (key: string): Promise<void> => mirror(copy, key, (await source.read(key))?.body ?? null);
  await forEach(records, copyOne);
  const files = new Set((await fileKeys(source)).filter((key) => !NOT_COPIED.test(key) && !COMPRESSED.test(key)));
  const stale = (await fileKeys(target)).filter((key) => !files.has(key));
  await forEach(stale, (key) => mirror(copy, key, null));
  await forEach([...files], copyOne);
}
