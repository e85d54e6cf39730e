// The resident memory of a command's own process, without those that it starts.
import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

export const OWN_MEMORY_MB = 200;
const PAUSE_MS = 100;

/** In MB, until `isRunning` says no. */
export async function sampleMemory(pid: number, isRunning: () => boolean): Promise<number[]> {
  const samples: number[] = [];
  while (isRunning()) {
    const listed = await promisify(execFile)("ps", ["-o", "rss=", "-p", String(pid)]).catch(() => null);
    const kibibytes = Number(listed?.stdout);
    if (kibibytes > 0) samples.push((kibibytes * 1024) / 1e6);
    await sleep(PAUSE_MS);
  }
  if (samples.length === 0) throw new Error("`ps` gave no figure for the command.");
  return samples;
}
