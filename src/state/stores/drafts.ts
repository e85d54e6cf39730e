// A file is written whole as a draft, in a folder that listings leave out, and then takes its place in one step.
import { createHash, randomUUID } from "node:crypto";
import { readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { makeFolder, unless, writeNewFile } from "./files.js";

export const DRAFTS_FOLDER = ".drafts";
const ABANDONED_AFTER_MS = 60 * 60_000;

export function hashOf(content: string | Buffer): string {
  return createHash("sha256").update(content).digest("hex");
}

/** Writes a draft whose name starts with `group`, and removes it after `use`. */
export async function withDraft<T>(
  folder: string,
  group: string,
  body: string,
  use: (draft: string) => Promise<T>,
): Promise<T> {
  await makeFolder(folder);
  const draft = join(folder, `${group}-${randomUUID()}`);
  try {
    await writeNewFile(draft, body);
    return await use(draft);
  } finally {
    await rm(draft, { force: true });
  }
}

export async function removeRivalDrafts(folder: string, group: string, own: string): Promise<void> {
  const drafts = (await readdir(folder)).filter((name) => name.startsWith(`${group}-`));
  for (const draft of drafts.map((name) => join(folder, name))) if (draft !== own) await rm(draft, { force: true });
}

/** Removes what killed processes left. */
export async function removeAbandonedDrafts(folder: string): Promise<void> {
  for (const path of (await readdir(folder)).map((name) => join(folder, name))) {
    const found = await unless("ENOENT", null, stat(path));
    if (found?.isFile() && Date.now() - found.mtimeMs > ABANDONED_AFTER_MS) await rm(path, { force: true });
  }
}
