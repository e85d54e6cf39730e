// File operations that are private to the user, and that last through a power cut once they have returned.
import { mkdir, open } from "node:fs/promises";
import { dirname } from "node:path";
import { codeOf } from "../../contracts/errors.js";

/** Resolves to `fallback` where the operation fails with that code. */
export async function unless<T, F>(code: string, fallback: F, operation: Promise<T>): Promise<T | F> {
  try {
    return await operation;
  } catch (error) {
    if (codeOf(error) === code) return fallback;
    throw error;
  }
}

export async function syncFolder(folder: string): Promise<void> {
  const handle = await open(folder, "r");
  try {
    // Some network file systems cannot sync a folder.
    await unless("EINVAL", undefined, handle.sync());
  } finally {
    await handle.close();
  }
}

export async function makeFolder(folder: string): Promise<void> {
  const first = await mkdir(folder, { recursive: true, mode: 0o700 });
  if (first === undefined) return;
  for (let made = folder; made.length >= first.length; made = dirname(made)) await syncFolder(dirname(made));
}

export async function writeNewFile(file: string, body: string): Promise<void> {
  const handle = await open(file, "wx", 0o600);
  try {
    await handle.writeFile(body);
    await handle.sync();
  } finally {
    await handle.close();
  }
}
