// Real kills that are aimed at a service's steps, and what must hold once a command has got to its end.
import { appendFileSync } from "node:fs";
import { findLeaks } from "../crash/audit.js";
import { runAndKill, VICTIMS, when } from "../crash/kill.js";
import { storeOf } from "../crash/store.js";
import type { Project } from "../support/project.js";
import type { Bed } from "./bed/bed.js";
import { buildAt, workersAreOn } from "./shop.js";

const { CRASH_SEED = "1", CRASH_REPORT } = process.env;

/** A kill comes that long after the first record whose text has a match. */
type Aim = [name: string, record: RegExp, afterMs?: number, afterKill?: () => Promise<unknown>];

/** A drill starts the command and kills it once for each aim. Then it runs `last`, by default the same command, to its end. */
export function drillsOn(bed: Bed, project: Project) {
  const store = storeOf(project);
  let kills = 0;

  async function strike(args: string[], [aim, record, afterMs = 0, afterKill]: Aim) {
    const before = store.lastSeq();
    let dueAt = Infinity;
    const trigger = when(() => {
      if (dueAt === Infinity && store.entriesAfter(before).some((entry) => record.test(JSON.stringify(entry))))
        dueAt = performance.now() + afterMs;
      return performance.now() >= dueAt;
    });
    const victim = VICTIMS[(Number(CRASH_SEED) + kills++) % VICTIMS.length];
    const { killed, stderr } = await runAndKill(project, args, trigger, victim);
    if (!killed) throw new Error(`\`${args.join(" ")}\` ended before it could be killed ${aim}:\n${stderr}`);
    await afterKill?.();
    return { platform: "guests", kind: args[0], victim, aim, landed: aim };
  }

  return async function drill(args: string[], aims: Aim[], outcome: string, build: string, last = args) {
    const rows = [];
    for (const aim of aims) rows.push(await strike(args, aim));
    const result = await project.expectOutcome(outcome, last);
    await workersAreOn(bed, result.live);
    const site = { project, machines: () => bed.guests().map(({ id }) => id), addresses: () => [bed.address()] };
    const leaks = await findLeaks({ ...site, attachments: bed.cloud.otherResources }, result);
    expect([await buildAt(bed), result.leftovers, leaks, await bed.database.overlaps()]).toEqual([build, [], [], []]);
    const clean = { faults: [], leaks, byHand: [], requests: 0, failed: [], cut: 0 };
    if (CRASH_REPORT) for (const row of rows) appendFileSync(CRASH_REPORT, `${JSON.stringify({ ...row, ...clean })}\n`);
    return result;
  };
}
