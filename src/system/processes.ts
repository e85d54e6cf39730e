// Telling processes apart by more than a pid, which the system reuses. Linux has /proc; macOS is asked through `ps`.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { ifPossible } from "./attempts.js";
import { systemClock } from "./clock.js";

const HAS_PROC = existsSync("/proc/self/stat");
const END_TIMEOUT_MS = 3000;

export interface ProcessIdentity {
  pid: number;
  /** When it started, in the system's own terms. */
  started: string;
  /** The boot and the pid namespace in which `pid` has a meaning. */
  space: string;
}

function ask(command: string, ...args: string[]): string | undefined {
  const env = { PATH: "/bin:/usr/bin:/usr/sbin", LC_ALL: "C", TZ: "UTC" };
  return ifPossible(() =>
    execFileSync(command, args, { encoding: "utf8", stdio: "pipe", env, maxBuffer: 2 ** 28 }).trim(),
  );
}

function processSpace(): string {
  if (!HAS_PROC) return ask("sysctl", "-n", "kern.bootsessionuuid") ?? hostname();
  const boot = ifPossible(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim());
  return `${boot ?? hostname()}/${ifPossible(() => readlinkSync("/proc/self/ns/pid")) ?? ""}`;
}

/** The fields of /proc/<pid>/stat from the state on. Empty if the process has ended. */
function statFields(pid: number): string[] {
  const stat = ifPossible(() => readFileSync(`/proc/${pid}/stat`, "utf8"));
  const fields = stat?.slice(stat.lastIndexOf(")") + 2).split(" ") ?? [];
  // The main thread shows as a zombie while the others still run, and still hold the process's ports.
  const hasOtherThreads = Number(fields[17]) > 1;
  return (fields[0] === "Z" && !hasOtherThreads) || fields[0] === "X" ? [] : fields;
}

function allPids(): number[] {
  return readdirSync("/proc").map(Number).filter(Number.isInteger);
}

/** Null if the process has ended, even if its parent has yet to collect it. */
function startTime(pid: number): string | null {
  if (!HAS_PROC) {
    const [, state, started] = /^(\S+)\s+(.+)$/.exec(ask("ps", "-o", "stat=,lstart=", "-p", String(pid)) ?? "") ?? [];
    return state?.startsWith("Z") ? null : (started ?? null);
  }
  return statFields(pid)[19] ?? null;
}

/** Null if there is no such process. */
export function identifyProcess(pid: number): ProcessIdentity | null {
  const started = startTime(pid);
  return started === null ? null : { pid, started, space: processSpace() };
}

/** "unknown" for a process on another host, in another container, or from before a reboot. */
export function processState(identity: ProcessIdentity): "alive" | "dead" | "unknown" {
  if (identity.space !== processSpace()) return "unknown";
  return startTime(identity.pid) === identity.started ? "alive" : "dead";
}

function environments(): [pid: number, variables: string[]][] {
  if (!HAS_PROC) {
    const rows = (ask("ps", "-xEww", "-o", "pid=,command=") ?? "").split("\n").map((row) => row.trim().split(" "));
    return rows.map(([pid, ...words]) => [Number(pid), words]);
  }
  return allPids().map((pid) => [
    pid,
    ifPossible(() => readFileSync(`/proc/${pid}/environ`, "latin1"))?.split("\0") ?? [],
  ]);
}

/** The living processes. */
function processTable(): { pid: number; group: number; started: string }[] {
  if (HAS_PROC) {
    return allPids().flatMap((pid) => {
      const { 2: group, 19: started } = statFields(pid);
      return started === undefined ? [] : [{ pid, group: Number(group), started }];
    });
  }
  const rows = (ask("ps", "-xo", "pid=,pgid=,stat=,lstart=") ?? "").matchAll(/^ *(\d+) +(\d+) +[^Z\s]\S* +(.*\S)/gm);
  return [...rows].map(([, pid, group, started = ""]) => ({ pid: Number(pid), group: Number(group), started }));
}

/** The living members of a process group. The caller must know that its number has not been reused. */
export function groupMembers(group: number): ProcessIdentity[] {
  const space = processSpace();
  return processTable()
    .filter((row) => row.group === group)
    .map(({ pid, started }) => ({ pid, started, space }));
}

/**
 * Those of `known` that still live, with the other members of their process groups. If `known` descend from a detached
 * process, the result has no unrelated process in it, because a group never spans two sessions.
 */
export function groupsOf(known: ProcessIdentity[]): ProcessIdentity[] {
  if (known.length === 0) return [];
  const space = processSpace();
  const table = processTable();
  const starts = new Map(known.filter((one) => one.space === space).map(({ pid, started }) => [pid, started]));
  const groups = new Set(table.filter(({ pid, started }) => starts.get(pid) === started).map(({ group }) => group));
  return table.filter(({ group }) => groups.has(group)).map(({ pid, started }) => ({ pid, started, space }));
}

/** The processes that have a file with a matching path open as this descriptor. The file may have been deleted. */
export function processesHolding(descriptor: number, matches: (path: string) => boolean): number[] {
  if (HAS_PROC) {
    return allPids().filter((pid) => matches(ifPossible(() => readlinkSync(`/proc/${pid}/fd/${descriptor}`)) ?? ""));
  }
  const listed = ask("lsof", "-nPw", "-d", String(descriptor), "-Fpn") ?? "";
  const files = [...listed.matchAll(/^p(\d+)\n(?:f.*\n)?n(.*)/gm)];
  return files.filter(([, , path = ""]) => matches(path)).map(([, pid]) => Number(pid));
}

/** The other processes that inherited `variable` with a matching value. */
export function markedProcesses(variable: string, matches: (value: string) => boolean): number[] {
  const prefix = `${variable}=`;
  const isMarked = (entry: string): boolean => entry.startsWith(prefix) && matches(entry.slice(prefix.length));
  return environments()
    .filter(([pid, variables]) => pid !== process.pid && variables.some(isMarked))
    .map(([pid]) => pid);
}

/** Sends a signal to a process, or with a negative id to a group, which may have ended already. */
export function sendSignal(pid: number, signal: NodeJS.Signals): void {
  ifPossible(() => process.kill(pid, signal));
}

/** Kills the processes that `find` gives, until it gives none. */
export async function endProcesses(find: () => number[]): Promise<void> {
  const deadline = systemClock.now() + END_TIMEOUT_MS;
  while (systemClock.now() < deadline) {
    const found = find();
    if (found.length === 0) return;
    for (const pid of found) sendSignal(pid, "SIGKILL");
    await systemClock.sleep(20);
  }
}

/**
 * Kills every process that inherited `variable` with a matching value, and waits until none is left. Unlike a process
 * group, such a marker survives `setsid` and the death of the parent. Values must not contain spaces.
 */
export function endMarkedProcesses(variable: string, matches: (value: string) => boolean): Promise<void> {
  return endProcesses(() => markedProcesses(variable, matches));
}
