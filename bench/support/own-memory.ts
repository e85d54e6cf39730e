// The resident memory of a command's own process, without those that it starts.
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

export const OWN_MEMORY_MB = 300;
const PAUSE_MS = 100;

/** Starting `ps` this often takes enough time to slow a reader in this process, so it is only for want of /proc. */
async function residentKibibytes(pid: number): Promise<number> {
  if (process.platform === "linux")
    return Number(/VmRSS:\s*(\d+)/.exec(await readFile(`/proc/${pid}/status`, "utf8"))?.[1]);
  return Number((await promisify(execFile)("ps", ["-o", "rss=", "-p", String(pid)])).stdout);
}

/** In MB, until `isRunning` says no. */
export async function sampleMemory(pid: number, isRunning: () => boolean): Promise<number[]> {
  const samples: number[] = [];
  while (isRunning()) {
    const kibibytes = await residentKibibytes(pid).catch(() => 0);
    if (kibibytes > 0) samples.push((kibibytes * 1024) / 1e6);
    await sleep(PAUSE_MS);
  }
  if (samples.length === 0) throw new Error("The command's memory could not be read.");
  return samples;
}
