import { rm } from "node:fs/promises";
import { dirname } from "node:path";
import { systemClock } from "../../system/clock.js";
import { makeFolder, unless } from "./files.js";

/** The least that proper-lockfile allows. */
const STALE_MS = 2000;
/** proper-lockfile judges by the wall clock, so a lock that is dated in the future would never go stale. */
const PATIENCE_MS = 4000;

let library: Promise<typeof import("proper-lockfile")> | undefined;

async function loadLibrary(): Promise<typeof import("proper-lockfile")> {
  // Node ignores SIGXFSZ, so a write past a size limit just fails. The library's exit hook would make the signal fatal.
  process.on("SIGXFSZ", () => undefined);
  return (await import("proper-lockfile")).default;
}

/** Takes turns with other processes. A holder that is killed or paused loses the lock within seconds, without being told. */
export async function withFileLock<T>(path: string, work: () => Promise<T>): Promise<T> {
  const { lock } = await (library ??= loadLibrary());
  const options = { lockfilePath: path, realpath: false, stale: STALE_MS, onCompromised: () => undefined };
  await makeFolder(dirname(path));
  let waitingSince = systemClock.now();
  for (;;) {
    // ENOENT: another process broke the lock in the instant that it was taken.
    const release = await unless("ENOENT", null, unless("ELOCKED", null, lock(path, options)));
    if (release) {
      try {
        return await work();
      } finally {
        await release().catch(() => undefined);
      }
    }
    await systemClock.sleep(5 + Math.random() * 20);
    if (systemClock.now() - waitingSince > PATIENCE_MS) {
      await rm(path, { recursive: true, force: true });
      await makeFolder(dirname(path));
      waitingSince = systemClock.now();
    }
  }
}
