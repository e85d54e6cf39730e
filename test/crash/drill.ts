// A chain of kills on one environment. After each, the same command runs again, and the environment is audited.
import { createHash } from "node:crypto";
import { appendFileSync } from "node:fs";
import { findFaults, findLeaks, startTraffic, type Roles } from "./audit.js";
import { afterRecords, inside, runAndKill, VICTIMS, watchOperations } from "./kill.js";
import type { Operation, Trigger, Victim } from "./kill.js";
import { REGRESSES, type Site } from "./sites.js";
import { storeOf } from "./store.js";

/** A kill that misses its instant still counts, and is followed by another try. */
const TRIES = 3;
const { CRASH_SEED = "1", CRASH_REPORT } = process.env;

/** A command, and what it is to end in. */
export interface Job {
  kind: string;
  args: string[];
  outcome: string;
  /** The outcome where the first command had done its work before it was killed. */
  repeated?: string;
  /** The record with which that work counts as done. Default: "finished". */
  doneAt?: string;
  roles: Roles;
  /** What follows a kill. Default: the same command. */
  sequel?: string[];
}

/** Prepares the environment for one more run of a command. */
export type NextJob = () => Job | Promise<Job>;

type RecordFilter = (type: string, earlier: string[]) => boolean;

export class Drill {
  roles: Roles = {};
  private url: string | null = null;
  private versions = 0;
  private kills = 0;
  /** How long each operation last took. */
  private readonly spans = new Map<Operation, number>();

  constructor(readonly site: Site) {}

  newVersion(suffix = ""): string {
    return `v${++this.versions}${suffix}`;
  }

  readonly good = (): Job => {
    const live = this.newVersion();
    return { kind: "deploy", args: ["deploy", live], outcome: "deployed", repeated: "unchanged", roles: { live } };
  };

  readonly sick = (): Job => this.broken(this.site.sick, "rejected");

  readonly regressing = (): Job => this.broken(REGRESSES, "rolled-back");

  /** Runs a job undisturbed, and returns the types of the records that it wrote. */
  async perform(job: Job): Promise<string[]> {
    const store = storeOf(this.site.project);
    const before = store.lastSeq();
    const result = await this.timed(() => this.site.project.expectOutcome(job.outcome, job.args));
    [this.roles, this.url] = [job.roles, result.url];
    return store.typesAfter(before);
  }

  /** Kills the job after each of its records that `wanted` picks. */
  async afterEachRecord(next: NextJob, wanted: RecordFilter = () => true): Promise<void> {
    const types = await this.perform(await next());
    const picked = [...types.entries()].filter(([index, type]) => wanted(type, types.slice(0, index)));
    expect(picked).not.toEqual([]);
    for (const [index, type] of picked) {
      const trigger = afterRecords(this.site.project, index + 1);
      for (let tries = 1; tries <= TRIES; tries++) {
        const { killed, records } = await this.strike(await next(), `after ${type}`, trigger);
        if (killed && records.length === index + 1) break;
      }
    }
  }

  /** Kills the job at a seeded instant while Pulumi holds the stack's lock for that operation. */
  async insideOperation(next: NextJob, operation: Operation, victim?: Victim): Promise<void> {
    for (let tries = 1; tries <= TRIES; tries++) {
      const job = await next();
      const delayMs = (this.random() * (this.spans.get(operation) ?? 0)) / tries ** 2;
      const trigger = inside(this.site.project, operation, delayMs);
      if ((await this.strike(job, `inside ${operation}`, trigger, victim)).operation === operation) return;
    }
  }

  /** Kills the job, runs it again, and fails the test unless all is as it should be. */
  async strike(job: Job, aim: string, trigger: Trigger, victim = this.nextVictim()) {
    const { site } = this;
    const stopTraffic = this.roles.live && job.roles.live ? startTraffic(site, this.url!) : null;
    const first = await runAndKill(site.project, job.args, trigger, victim);
    const again = first.killed ? await this.timed(() => site.project.run(job.sequel ?? job.args)) : first;
    const traffic = (await stopTraffic?.()) ?? { requests: 0, failed: [], cut: 0 };
    const result = again.result ?? {};

    const wasDone = first.killed && first.records.includes(job.doneAt ?? "finished");
    const outcome = (wasDone && job.repeated) || job.outcome;
    const faults = await findFaults(site, result, job.roles);
    if (result.outcome !== outcome) faults.push(`the outcome is ${result.outcome}, not ${outcome}`);
    const byHand = site.releaseByHand ? (result.leftovers ?? []).filter(({ kind }) => kind === "address") : [];
    for (const { id } of byHand) await site.releaseByHand!(id);
    if (result.leftovers?.length > byHand.length) faults.push(`leftovers: ${JSON.stringify(result.leftovers)}`);
    const leaks = await findLeaks(site, result);
    [this.roles, this.url] = [job.roles, result.url];

    const landed = first.operation ? `inside ${first.operation}` : `after ${first.records.at(-1) ?? "no record"}`;
    const row = { platform: site.platform, kind: job.kind, victim, aim, landed, faults, leaks, ...traffic };
    if (first.killed && CRASH_REPORT) appendFileSync(CRASH_REPORT, `${JSON.stringify({ ...row, byHand })}\n`);
    if (faults.length + leaks.length + traffic.failed.length > 0) {
      const output = `Killed:\n${first.stderr}\nAgain:\n${again.stderr}`;
      throw new Error(`\`${job.args.join(" ")}\` did not recover: ${JSON.stringify(row, null, 2)}\n${output}`);
    }
    return first;
  }

  private broken(suffix: string, outcome: string): Job {
    const args = ["deploy", this.newVersion(suffix)];
    return { kind: `deploy, ${outcome}`, args, outcome, roles: this.roles };
  }

  private nextVictim(): Victim {
    return VICTIMS[(Number(CRASH_SEED) + this.kills++) % VICTIMS.length];
  }

  private random(): number {
    const digest = createHash("sha256").update(`${CRASH_SEED} ${this.site.platform} ${this.kills}`).digest();
    return digest.readUInt32BE() / 2 ** 32;
  }

  private timed<T>(run: () => Promise<T>): Promise<T> {
    const stop = watchOperations(this.site.project, { ended: (operation, ms) => this.spans.set(operation, ms) });
    return run().finally(stop);
  }
}
