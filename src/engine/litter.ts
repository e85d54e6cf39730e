// Pulumi never prunes a self-managed backend. We do, where the backend is inside our own store.
import { messageOf } from "../contracts/errors.js";
import { mask } from "../system/secrets.js";
import type { Stack } from "./stack.js";
import type { StateFiles } from "./state-files.js";

const KEPT_UPDATES = 5;

async function tidy(
  { workspace, name }: Stack,
  task: (files: StateFiles, path: string) => Promise<unknown>,
): Promise<void> {
  const { session, files, project } = workspace;
  if (!files || !session.settings.backend.files) return;
  try {
    await task(files, `${project}/${name}`);
  } catch (error) {
    // The operation itself has succeeded.
    session.settings.onOutput(mask(`Could not remove Pulumi's old files for ${name}: ${messageOf(error)}`));
  }
}

/** The files of one update share a timestamp, in nanoseconds. */
async function keepNewest(files: StateFiles, folder: string): Promise<void> {
  const stampOf = (path: string): string => /(\d{19})\.[^/]*$/.exec(path)?.[1] ?? "";
  const paths = (await files.list(folder)).filter((path) => stampOf(path) !== "");
  const kept = [...new Set(paths.map(stampOf))].sort().slice(-KEPT_UPDATES);
  await Promise.all(paths.filter((path) => !kept.includes(stampOf(path))).map((path) => files.remove(path)));
}

export function trimHistory(stack: Stack): Promise<void> {
  return tidy(stack, (files, path) =>
    Promise.all([keepNewest(files, `history/${path}`), keepNewest(files, `backups/${path}`)]),
  );
}

/** For a stack that has been removed. */
export function removeRemains(stack: Stack): Promise<void> {
  return tidy(stack, async (files, path) => {
    const copies = (await files.list(`stacks/${stack.workspace.project}`)).filter((file) =>
      file.startsWith(`stacks/${path}.json.`),
    );
    const folders = [`history/${path}`, `backups/${path}`, `locks/organization/${path}`];
    await Promise.all([
      ...copies.map((file) => files.remove(file)),
      ...folders.map((folder) => files.removeFolder(folder)),
    ]);
  });
}
