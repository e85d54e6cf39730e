// Direct access to a self-managed backend's files, for what the CLI cannot do or does slowly.
import { readdir, readFile, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import type { Backend } from "../contracts/store.js";
import { unless } from "../system/attempts.js";

/** Paths are relative to the backend's .pulumi folder. */
export interface StateFiles {
  read(path: string): Promise<string | null>;
  /** The paths of all files under a folder, sorted. */
  list(folder: string): Promise<string[]>;
  remove(path: string): Promise<void>;
  removeFolder(folder: string): Promise<void>;
}

export function filesInFolder(backendFolder: string): StateFiles {
  const root = join(backendFolder, ".pulumi");
  const remove = (path: string): Promise<void> => rm(join(root, path), { recursive: true, force: true });
  return {
    read: (path) => unless("ENOENT", null, readFile(join(root, path), "utf8")),
    async list(folder) {
      const names = await unless("ENOENT", [], readdir(join(root, folder), { recursive: true }));
      const paths = names.map((name) => join(folder, name)).sort();
      const stats = await Promise.all(paths.map((path) => unless("ENOENT", null, stat(join(root, path)))));
      return paths.filter((_, index) => stats[index]?.isFile());
    },
    remove,
    removeFolder: remove,
  };
}

export function filesInStore({ store, prefix }: NonNullable<Backend["files"]>): StateFiles {
  const root = `${prefix}.pulumi/`;
  const remove = (path: string): Promise<void> => store.remove(root + path);
  const list = async (folder: string): Promise<string[]> =>
    (await store.list(`${root}${folder}/`)).map((key) => key.slice(root.length));
  return {
    read: async (path) => (await store.read(root + path))?.body ?? null,
    list,
    remove,
    async removeFolder(folder) {
      await Promise.all((await list(folder)).map(remove));
    },
  };
}
