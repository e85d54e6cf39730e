import { rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { systemClock } from "../../system/clock.js";
import { makeFolder, unless } from "./files.js";

/** The least that proper-lockfile allows. */
const STALE_MS = 2000;
/** proper-lockfile judges by the wall clock, so a lock that is dated in the future would never go stale. */
const PATIENCE_MS = 4000;

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

type Library = typeof import("proper-lockfile");

let library: Library | undefined;

function loadLibrary(): Library {
  // Node ignores SIGXFSZ, so a write past a size limit just fails. The library's exit hook would make the signal fatal.
  process.on("SIGXFSZ", () => undefined);
  const earlier = STOP_SIGNALS.flatMap((name) => process.listeners(name));
  const loaded = createRequire(import.meta.url)("proper-lockfile") as Library;
  // That hook would also kill a program that stops cleanly through `process.once`, which it takes for no listener.
  for (const name of STOP_SIGNALS) {
    for (const listener of process.listeners(name)) if (!earlier.includes(listener)) process.off(name, listener);
  }
  return loaded;
}

/** Takes turns with other processes. A holder that is killed or paused loses the lock within seconds, without being told. */
export async function withFileLock<T>(path: string, work: () => Promise<T>): Promise<T> {
  const { lock } = (library ??= loadLibrary());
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
