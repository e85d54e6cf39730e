// The store as a folder with one file for each key. Its files are private to the user, and last through a power cut.
import { randomUUID } from "node:crypto";
import { link, mkdir, open, readdir, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { codeOf, CutoverError, messageOf, type ErrorCode } from "../../contracts/errors.js";
import type { Store, Stored } from "../../contracts/store.js";
import { unless } from "../../system/attempts.js";
import { TimeLimitError, withinTimeLimit } from "../../system/deadline.js";
import { sha256 } from "../../system/sha256.js";
import { withFileLock } from "./file-lock.js";
import { KEY_FILE, PULUMI_PREFIX, urlPath, type Storage } from "./storage.js";

const DRAFTS_FOLDER = ".drafts";
const GIT_IGNORE = ".gitignore";
const ABANDONED_AFTER_MS = 60 * 60_000;
const DEFAULT_FOLDER = ".cutover";
const CALL_LIMIT_MS = 15_000;

/** Makes a change to the folder's entries last through a power cut. */
async function syncFolder(folder: string): Promise<void> {
  const handle = await open(folder, "r");
  try {
    // Some network file systems cannot sync a folder.
    await unless("EINVAL", undefined, handle.sync());
  } finally {
    await handle.close();
  }
}

async function makeFolder(folder: string): Promise<void> {
  const first = await mkdir(folder, { recursive: true, mode: 0o700 });
  if (first === undefined) return;
  for (let made = folder; made.length >= first.length; made = dirname(made)) await syncFolder(dirname(made));
}

/**
 * A file is written whole as a draft, in a folder that listings leave out, and then takes its place in one step. The
 * draft's name starts with `group`, and it is removed after `use`.
 */
async function withDraft<T>(
  folder: string,
  group: string,
  body: string,
  use: (draft: string) => Promise<T>,
): Promise<T> {
  await makeFolder(folder);
  const draft = join(folder, `${group}-${randomUUID()}`);
  try {
    await writeFile(draft, body, { flag: "wx", mode: 0o600, flush: true });
    return await use(draft);
  } finally {
    await rm(draft, { force: true });
  }
}

async function removeRivalDrafts(folder: string, group: string, own: string): Promise<void> {
  const drafts = (await readdir(folder)).filter((name) => name.startsWith(`${group}-`));
  for (const draft of drafts.map((name) => join(folder, name))) if (draft !== own) await rm(draft, { force: true });
}

/** Removes the drafts that killed processes left. */
async function removeAbandonedDrafts(folder: string): Promise<void> {
  for (const path of (await readdir(folder)).map((name) => join(folder, name))) {
    const found = await unless("ENOENT", null, stat(path));
    if (found?.isFile() && Date.now() - found.mtimeMs > ABANDONED_AFTER_MS) await rm(path, { force: true });
  }
}

/** The errors that a network disk gives while its server is unreachable. */
const PASSING = ["ESTALE", "ETIMEDOUT", "EIO"];

type Explanation = [code: ErrorCode, what: string, hint: string];

function explain(error: unknown): Explanation {
  if (error instanceof TimeLimitError) {
    return ["store-unreachable", "does not answer", "Check its disk or mount, then run the same command again."];
  }
  const isLink = (error as NodeJS.ErrnoException).syscall === "link";
  const code = codeOf(error) ?? "";
  if (["ENOSPC", "EDQUOT", "EFBIG"].includes(code)) {
    return ["store-full", "has no space left", "Free some space on its disk, then run the same command again."];
  }
  if (isLink && ["EPERM", "ENOTSUP", "ENOSYS"].includes(code)) {
    return [
      "store-unsafe",
      "is on a file system without hard links",
      "Set state to a folder on another disk, or to S3.",
    ];
  }
  if (["EACCES", "EPERM", "EROFS"].includes(code)) {
    const hint = "Run as the user who owns the folder, on a disk that can be written to, or change its permissions.";
    return ["store-denied", "may not be used by this user", hint];
  }
  if (["ENOTDIR", "EEXIST"].includes(code)) {
    return [
      "store-not-a-directory",
      "is not a directory",
      "A file is in the way. Move it, or correct state in the config.",
    ];
  }
  return ["store-failed", "could not be used", "Check the folder and its disk, then run the same command again."];
}

function directoryError(location: string, error: unknown): CutoverError {
  const [code, what, hint] = explain(error);
  const transient = error instanceof TimeLimitError || PASSING.includes(codeOf(error) ?? "");
  return new CutoverError(code, `The store ${location} ${what} (${messageOf(error)}).`, {
    hint,
    transient,
    cause: error,
  });
}

async function read(file: string): Promise<Stored | null> {
  const content = await unless("ENOENT", null, readFile(file));
  return content && { body: content.toString(), version: sha256(content) };
}

async function list(root: string, folder: string, prefix: string): Promise<string[]> {
  const keys: string[] = [];
  for (const entry of await unless("ENOENT", [], readdir(join(root, folder), { withFileTypes: true }))) {
    const key = folder + entry.name;
    if (key === DRAFTS_FOLDER || key === GIT_IGNORE || !key.startsWith(prefix)) continue;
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
    return sha256(body);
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
  const group = sha256(key);
  const isCurrent = async (): Promise<boolean> => (await read(file))?.version === version;
  const replace = async (draft: string): Promise<boolean> => {
    signal.throwIfAborted();
    await removeRivalDrafts(drafts, group, draft);
    return (await isCurrent()) && (await unless("ENOENT", "removed", rename(draft, file))) !== "removed";
  };
  while (await isCurrent()) {
    await makeFolder(drafts);
    if (await withFileLock(join(drafts, `${group}.lock`), () => withDraft(drafts, group, body, replace))) {
      await syncFolder(dirname(file));
      return sha256(body);
    }
  }
  return null;
}

async function prepare(state: string, root: string): Promise<void> {
  await makeFolder(join(root, PULUMI_PREFIX));
  await makeFolder(join(root, DRAFTS_FOLDER));
  await removeAbandonedDrafts(join(root, DRAFTS_FOLDER));
  // The folder may be inside the user's repository. If it does not have the default name, it may also hold their own
  // files, so Git is told to ignore only the key file.
  const [folder, hidden] = basename(state) === DEFAULT_FOLDER ? [state, "*"] : [root, `/${KEY_FILE}`];
  const file = join(folder, GIT_IGNORE);
  if (!(await read(file))?.body) await writeFile(file, `${hidden}\n`, { mode: 0o600 });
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
    // Without `metadata=skip` Pulumi writes a second file beside each one, and a kill that leaves it empty makes the stack unreadable.
    pulumiUrl: () => `file:///${urlPath(join(root, PULUMI_PREFIX))}?metadata=skip`,
    verify: () => guarded(() => prepare(state, root)),
  };
}
