// The store as a folder with one file for each key.
import { link, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Store, Stored } from "../../contracts/store.js";
import { TimeLimitError, withinTimeLimit } from "../../system/deadline.js";
import { directoryError } from "./directory-errors.js";
import { DRAFTS_FOLDER, hashOf, removeAbandonedDrafts, removeRivalDrafts, withDraft } from "./drafts.js";
import { withFileLock } from "./file-lock.js";
import { makeFolder, syncFolder, unless } from "./files.js";
import { PULUMI_PREFIX, urlPath, type Storage } from "./storage.js";

const DEFAULT_FOLDER = ".cutover";
const CALL_LIMIT_MS = 15_000;

async function read(file: string): Promise<Stored | null> {
  const content = await unless("ENOENT", null, readFile(file));
  return content && { body: content.toString(), version: hashOf(content) };
}

async function list(root: string, folder: string, prefix: string): Promise<string[]> {
  const keys: string[] = [];
  for (const entry of await unless("ENOENT", [], readdir(join(root, folder), { withFileTypes: true }))) {
    const key = folder + entry.name;
    if (key === DRAFTS_FOLDER || !key.startsWith(prefix)) continue;
    if (!entry.isDirectory()) keys.push(key);
    else for (const inner of await list(root, `${key}/`, prefix)) keys.push(inner);
  }
  return keys;
}

async function create(root: string, key: string, body: string, signal: AbortSignal): Promise<string | null> {
  const file = join(root, key);
  await makeFolder(dirname(file));
  return withDraft(join(root, DRAFTS_FOLDER), "new", body, async (draft) => {
    signal.throwIfAborted();
    if ((await unless("EEXIST", "taken", link(draft, file))) === "taken") return null;
    await syncFolder(dirname(file));
    return hashOf(body);
  });
}

/**
 * The lock only makes writers take turns: it can be broken under a holder that is paused. What keeps two from both
 * winning is the order of the steps. Each writes its draft, removes the others' drafts, and only then compares, so of
 * any two writers one either sees the other's result or has made the other's rename fail.
 */
async function swap(
  root: string,
  key: string,
  version: string,
  body: string,
  signal: AbortSignal,
): Promise<string | null> {
  const file = join(root, key);
  const drafts = join(root, DRAFTS_FOLDER);
  const group = hashOf(key);
  const isCurrent = async (): Promise<boolean> => (await read(file))?.version === version;
  const replace = async (draft: string): Promise<boolean> => {
    signal.throwIfAborted();
    await removeRivalDrafts(drafts, group, draft);
    return (await isCurrent()) && (await unless("ENOENT", "removed", rename(draft, file))) !== "removed";
  };
  while (await isCurrent()) {
    if (await withFileLock(join(drafts, `${group}.lock`), () => withDraft(drafts, group, body, replace))) {
      await syncFolder(dirname(file));
      return hashOf(body);
    }
  }
  return null;
}

async function prepare(state: string, root: string): Promise<void> {
  await makeFolder(join(root, PULUMI_PREFIX));
  await makeFolder(join(root, DRAFTS_FOLDER));
  await removeAbandonedDrafts(join(root, DRAFTS_FOLDER));
  // It sits in the user's repository and holds a key file. A folder of another name may hold the user's own files too.
  if (basename(state) === DEFAULT_FOLDER && !(await read(join(state, ".gitignore")))?.body) {
    await writeFile(join(state, ".gitignore"), "*\n");
  }
}

/** Gives each call a deadline, since a network disk can hang, and explains its failure. */
function guard(root: string, limitMs: number): <T>(call: (signal: AbortSignal) => Promise<T>) => Promise<T> {
  const underWay = new Set<AbortSignal>();
  return async (call) => {
    try {
      // A hung call keeps one of Node's four threads. Piling up more would starve the name lookups that a move needs.
      if ([...underWay].some((signal) => signal.aborted)) throw new TimeLimitError(limitMs);
      return await withinTimeLimit(limitMs, null, (signal) => {
        underWay.add(signal);
        return call(signal).finally(() => underWay.delete(signal));
      });
    } catch (error) {
      throw directoryError(root, error);
    }
  };
}

export function openDirectory(state: string, subfolders: string[], limitMs = CALL_LIMIT_MS): Storage {
  const root = join(state, ...subfolders);
  const guarded = guard(root, limitMs);
  const store: Store = {
    location: root,
    read: (key) => guarded(() => read(join(root, key))),
    list: async (prefix) => (await guarded(() => list(root, prefix.replace(/[^/]*$/, ""), prefix))).sort(),
    create: (key, body) => guarded((signal) => create(root, key, body, signal)),
    swap: (key, version, body) => guarded((signal) => swap(root, key, version, body, signal)),
    remove: (key) => guarded(() => rm(join(root, key), { force: true })),
  };
  return {
    store,
    // Otherwise Pulumi writes a second file beside each one, and a kill that leaves it empty makes the stack unreadable.
    pulumiUrl: () => `file:///${urlPath(join(root, PULUMI_PREFIX))}?metadata=skip`,
    verify: () => guarded(() => prepare(state, root)),
  };
}
