// Removes the Pulumi CLI's unencrypted logs. Since 3.249, each call of the CLI writes a log that may contain secrets,
// and nothing turns that off. Pulumi renames a log once it has encrypted it with a stack's key, so a log that still has
// a pid in its name is unencrypted.
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../contracts/errors.js";
import { ifPossible } from "./attempts.js";

/** Since 3.252, the command follows the pid, as in pulumi-20260701T120000-4242-stack_export.log. */
const CLEAR_LOG = /^pulumi-\d{8}T\d{6}-(\d+)(?:-.*)?\.log$/;
/**
 * How soon after the start of a call its log is created. The range starts below zero because files are timed by a
 * coarse clock, which lags a little.
 */
const OPENED_WITHIN_MS = { from: -20, to: 10_000 };
const NOTE = "pulumi-call.json";

interface Call {
  folder: string;
  pid: number;
  startedAt: number;
}

/** Notes a call in the scratch folder, so that whoever clears up after a kill can find its log. */
export function noteCall(scratch: string, call: Call): void {
  ifPossible(() => writeFileSync(join(scratch, NOTE), JSON.stringify(call)));
}

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "ESRCH";
  }
}

/**
 * If the CLI runs behind a launcher, such as a version manager, its pid is not the one that we started. So a log also
 * counts if it was created just after the call began, and its process has ended.
 */
function isLogOf(call: Call, name: string): boolean {
  const pid = Number(CLEAR_LOG.exec(name)?.[1] ?? 0);
  if (pid === 0 || pid === call.pid) return pid !== 0;
  const { birthtimeMs, mtimeMs } = statSync(join(call.folder, name));
  const delay = (birthtimeMs || mtimeMs) - call.startedAt;
  return delay >= OPENED_WITHIN_MS.from && delay <= OPENED_WITHIN_MS.to && hasEnded(pid);
}

export function removeClearLogs(call: Call): void {
  for (const name of ifPossible(() => readdirSync(call.folder)) ?? [])
    ifPossible(() => isLogOf(call, name) && rmSync(join(call.folder, name)));
}

/** Removes the unencrypted logs of the last call that was noted in the scratch folder. */
export function removeNotedLogs(scratch: string): void {
  ifPossible(() => removeClearLogs(JSON.parse(readFileSync(join(scratch, NOTE), "utf8")) as Call));
}
