import type { Actor, Leftover, LockReport, OpenRunReport, ReleaseReport } from "../../contracts/results.js";
import { formatDuration } from "../../system/durations.js";

/** "2026-03-01 14:02 UTC (3h 5m ago)". */
export function moment(time: string): string {
  const ageMs = Date.now() - Date.parse(time);
  if (Number.isNaN(ageMs)) return time;
  const span = formatDuration(Math.max(1, Math.round(Math.abs(ageMs) / 1000)) * 1000);
  const date = new Date(time).toISOString().slice(0, 16).replace("T", " ");
  return `${date} UTC (${ageMs < 0 ? `in ${span}` : `${span} ago`})`;
}

export function releaseName({ id, version }: Pick<ReleaseReport, "id" | "version">): string {
  return `${version ?? "unknown version"} (${id})`;
}

export function machineUrls({ machines }: ReleaseReport): string[] {
  return machines.flatMap(({ url }) => url ?? []);
}

export function actorName({ user, host, job }: Actor): string {
  return `${user}@${host}${job === null ? "" : `, ${job}`}`;
}

/** "deploy 1.4.2", whether or not the command already names its version. */
export function runName({ command, version }: Pick<OpenRunReport, "command" | "version">): string {
  return version === null || command.includes(" ") ? command : `${command} ${version}`;
}

export function openRunPhrase(run: OpenRunReport): string {
  return `${runName(run)}: ${run.phase}\nstarted ${moment(run.startedAt)} by ${actorName(run.by)}`;
}

export function lockPhrase(lock: LockReport): string {
  const what = lock.kind === "freeze" ? `frozen: ${lock.reason}` : `held for ${lock.command} (pid ${lock.pid})`;
  return `${what}\nsince ${moment(lock.since)} by ${actorName(lock)}`;
}

export function leftoverPhrase(leftover: Leftover): string {
  return `${leftover.kind} ${leftover.version === null ? leftover.id : releaseName(leftover)}: ${leftover.reason}`;
}
