// Runs a measure in the namespaces of the test bed, with real guests.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { prepareBed, runOnBed } from "../../test/real/bed/enter.js";
import type { Row } from "./report.js";
import { atEnd, cleanUp } from "./rig.js";

type Measure = (rounds: number) => Promise<Row[]>;

/** The file of that name in measures/ is started as a program, and calls `reportFromBed`. It gets our arguments too. */
export function onGuests(name: string): Measure {
  return async (rounds) => {
    if (process.platform !== "linux" || process.getuid() !== 0) throw new Error("It needs root on Linux.");
    await prepareBed();
    const folder = mkdtempSync(join(tmpdir(), "cutover-bench-"));
    atEnd(() => rmSync(folder, { recursive: true }));
    const file = join(folder, "rows.json");
    const program = ["node_modules/.bin/jiti", `bench/measures/${name}.ts`];
    const code = await runOnBed([...program, String(rounds), file, ...process.argv.slice(2)]);
    if (code !== 0) throw new Error("The deploys on guests failed, for the reason above.");
    return JSON.parse(readFileSync(file, "utf8"));
  };
}

export async function reportFromBed(measure: (rounds: number, args: string[]) => Promise<Row[]>): Promise<void> {
  const [rounds, file, ...args] = process.argv.slice(2);
  writeFileSync(file, JSON.stringify(await measure(Number(rounds), args).finally(cleanUp)));
}
