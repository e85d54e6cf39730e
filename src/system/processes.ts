// Telling processes apart by more than a pid, which the system reuses. Linux has /proc; macOS is asked through `ps`.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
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

function attempt(read: () => string): string | null {
  try {
    return read();
  } catch {
    return null;
  }
}

function ask(command: string, ...args: string[]): string | null {
  const env = { PATH: "/bin:/usr/bin:/usr/sbin", LC_ALL: "C", TZ: "UTC" };
  return attempt(() =>
    execFileSync(command, args, { encoding: "utf8", stdio: "pipe", env, maxBuffer: 2 ** 28 }).trim(),
  );
}

function processSpace(): string {
  if (!HAS_PROC) return ask("sysctl", "-n", "kern.bootsessionuuid") ?? hostname();
  const boot = attempt(() => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim());
  return `${boot ?? hostname()}/${attempt(() => readlinkSync("/proc/self/ns/pid")) ?? ""}`;
}

/** Null if the process has ended, even if its parent has yet to collect it. */
function startTime(pid: number): string | null {
  if (!HAS_PROC) {
    const [, state, started] = /^(\S+)\s+(.+)$/.exec(ask("ps", "-o", "stat=,lstart=", "-p", String(pid)) ?? "") ?? [];
    return state?.startsWith("Z") ? null : (started ?? null);
  }
  const stat = attempt(() => readFileSync(`/proc/${pid}/stat`, "utf8"));
  const fields = stat?.slice(stat.lastIndexOf(")") + 2).split(" ") ?? [];
  return fields[0] === "Z" || fields[0] === "X" ? null : (fields[19] ?? null);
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
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => [Number(pid), attempt(() => readFileSync(`/proc/${pid}/environ`, "latin1"))?.split("\0") ?? []]);
}

/** Sends a signal to a process, or with a negative id to a group, which may have ended already. */
export function sendSignal(pid: number, signal: NodeJS.Signals): void {
  attempt(() => String(process.kill(pid, signal)));
}

/**
 * Kills every process that inherited `variable` with a matching value, and waits until none is left. Unlike a process
 * group, such a marker survives `setsid` and the death of the parent. Values must not contain spaces.
 */
export async function endMarkedProcesses(variable: string, matches: (value: string) => boolean): Promise<void> {
  const prefix = `${variable}=`;
  const isMarked = (entry: string): boolean => entry.startsWith(prefix) && matches(entry.slice(prefix.length));
  const deadline = systemClock.now() + END_TIMEOUT_MS;
  while (systemClock.now() < deadline) {
    const marked = environments().filter(([pid, variables]) => pid !== process.pid && variables.some(isMarked));
    if (marked.length === 0) return;
    for (const [pid] of marked) sendSignal(pid, "SIGKILL");
    await systemClock.sleep(20);
  }
}
