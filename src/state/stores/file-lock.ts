// Makes processes take turns at a file. The lock is a folder, since only one process can succeed in making it.
// It is not taken from a library, because those listen for signals in the program that uses cutover.
import { mkdir, rm, stat, utimes } from "node:fs/promises";
import { unless } from "../../system/attempts.js";
import { systemClock } from "../../system/clock.js";

/** The holder touches the lock this often, to show that it is still at work. */
const REFRESH_MS = 1000;
/** A lock that was not touched for this long is broken. */
const STALE_MS = 2000;
/** Any lock is broken after this wait. One that was left before the clock was set back would never look stale. */
const LONGEST_WAIT_MS = 4000;

async function isStale(path: string): Promise<boolean> {
  const found = await unless("ENOENT", null, stat(path));
  return found !== null && Date.now() - found.mtimeMs > STALE_MS;
}

async function acquire(path: string): Promise<void> {
  let waitingSince = systemClock.now();
  while ((await unless("EEXIST", "taken", mkdir(path, { mode: 0o700 }))) === "taken") {
    if (systemClock.now() - waitingSince > LONGEST_WAIT_MS || (await isStale(path))) {
      await rm(path, { recursive: true, force: true });
      waitingSince = systemClock.now();
    } else {
      await systemClock.sleep(5 + Math.random() * 20);
    }
  }
}

/** A holder that is killed or paused loses the lock within seconds and is not told, so `work` must be safe without it. */
export async function withFileLock<T>(path: string, work: () => Promise<T>): Promise<T> {
  await acquire(path);
  const touch = (): void => void utimes(path, new Date(), new Date()).catch(() => undefined);
  const timer = setInterval(touch, REFRESH_MS).unref();
  try {
    return await work();
  } finally {
    clearInterval(timer);
    await rm(path, { recursive: true, force: true }).catch(() => undefined);
  }
}
