// Killing a command from outside, at an instant that is read from its store.
import { mkdirSync, watch } from "node:fs";
import { basename, dirname } from "node:path";
import { recordKey } from "../../src/state/record.js";
import { sendSignal } from "../../src/system/processes.js";
import type { Running } from "../support/cli-run.js";
import type { Project } from "../support/project.js";
import { storeOf } from "./store.js";

/** "runner" is all that the command started, but for the local machines and address, which stand for a cloud. */
export const VICTIMS = ["parent", "group", "runner"] as const;

export type Victim = (typeof VICTIMS)[number];

/** Each Pulumi operation, by the record that announces it. */
const OPERATIONS = {
  "address-intended": "address",
  "stack-intended": "create",
  "move-sent": "move",
  "stack-removing": "destroy",
  "address-removing": "address removal",
} as const;

export type Operation = (typeof OPERATIONS)[keyof typeof OPERATIONS];

/** Calls `fire` when the instant has come. Returns a function that stops waiting for it. */
export type Trigger = (fire: () => void) => () => void;

function kill(project: Project, run: Running, victim: Victim): void {
  if (victim === "parent") return run.kill();
  if (victim === "group") return run.killGroup();
  // All are frozen first, so that none sees another die and cleans up after it.
  run.kill("SIGSTOP");
  for (const pid of freezeStrays(project)) sendSignal(pid, "SIGKILL");
}

/** Stops the project's commands and engines where they are, and returns their pids. */
export function freezeStrays(project: Project): number[] {
  const frozen = new Set<number>();
  for (let count = -1; count < frozen.size;) {
    count = frozen.size;
    for (const pid of project.strays()) {
      sendSignal(pid, "SIGSTOP");
      frozen.add(pid);
    }
  }
  return [...frozen];
}

/** As soon as the command has written that many records. */
export function afterRecords(project: Project, count: number): Trigger {
  return (fire) => {
    const store = storeOf(project);
    const file = store.path(recordKey(store.lastSeq() + count));
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    const watcher = watch(dirname(file), (_event, name) => name === basename(file) && fire());
    return () => watcher.close();
  };
}

/** As soon as the condition is seen to hold. */
export function when(condition: () => unknown): Trigger {
  return (fire) => {
    const timer = setInterval(() => condition() && fire(), 10);
    return () => clearInterval(timer);
  };
}

/** Once the next command has written a record of that type. */
export function afterRecord(project: Project, type: string): Trigger {
  const store = storeOf(project);
  const before = store.lastSeq();
  return when(() => store.typesAfter(before).includes(type));
}

/** Tells when Pulumi takes a stack's lock, and how long the operation has lasted when it frees it. */
export function watchOperations(
  project: Project,
  listener: { began?(operation: Operation): void; ended?(operation: Operation, ms: number): void },
): () => void {
  const store = storeOf(project);
  const seen = new Set(store.stackLocks());
  const starts = new Map<number, number>();
  let current: { lock: string; operation: Operation; since: number } | null = null;
  const timer = setInterval(() => {
    const locks = store.stackLocks();
    if (current && !locks.includes(current.lock)) {
      listener.ended?.(current.operation, performance.now() - current.since);
      current = null;
    }
    const lock = locks.find((file) => !seen.has(file));
    if (!lock) return;
    seen.add(lock);
    const seq = store.lastSeq();
    const operation = OPERATIONS[store.typeAt(seq)];
    if (!operation) return;
    // One operation can take the lock several times: to make the stack, to refresh it and to update it.
    if (!starts.has(seq)) starts.set(seq, performance.now());
    current = { lock, operation, since: starts.get(seq)! };
    listener.began?.(operation);
  }, 15);
  return () => clearInterval(timer);
}

/** That long after Pulumi first took the stack's lock for the operation, or if it is free just then, when it next has it. */
export function inside(project: Project, operation: Operation, delayMs: number): Trigger {
  return (fire) => {
    let dueAt = Infinity;
    const stops = [
      watchOperations(project, {
        began: (which) => void (which === operation && (dueAt = Math.min(dueAt, performance.now() + delayMs))),
      }),
      when(() => performance.now() >= dueAt && storeOf(project).stackLocks().length > 0)(fire),
    ];
    return () => stops.forEach((stop) => stop());
  };
}

/** Runs a command and kills it. Says where the kill really landed; `killed` is false if the command ended first. */
export async function runAndKill(project: Project, args: string[], trigger: Trigger, victim: Victim) {
  const store = storeOf(project);
  const [before, oldLocks] = [store.lastSeq(), store.stackLocks()];
  const disarm = trigger(() => run.isRunning() && kill(project, run, victim));
  const run = project.start(args);
  const finished = await run.finished.finally(disarm);
  const records = store.typesAfter(before);
  const isLocked = store.stackLocks().some((lock) => !oldLocks.includes(lock));
  const operation: Operation | null = (isLocked && OPERATIONS[records.at(-1)!]) || null;
  return { ...finished, killed: finished.signal === "SIGKILL", records, operation };
}
