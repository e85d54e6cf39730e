// A deploy of a `service` against one whose boot script runs the same image, on real guests.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { prepareBed, runOnBed } from "../../test/real/bed/enter.js";
import type { Row } from "../support/report.js";
import { atEnd } from "../support/rig.js";

export async function service(rounds: number): Promise<Row[]> {
  if (process.platform !== "linux" || process.getuid() !== 0) throw new Error("It needs root on Linux.");
  await prepareBed();
  const folder = mkdtempSync(join(tmpdir(), "cutover-bench-"));
  atEnd(() => rmSync(folder, { recursive: true }));
  const file = join(folder, "rows.json");
  const code = await runOnBed(["node_modules/.bin/jiti", "bench/support/on-guests.ts", String(rounds), file]);
  if (code !== 0) throw new Error("The deploys on guests failed, for the reason above.");
  return JSON.parse(readFileSync(file, "utf8"));
}
