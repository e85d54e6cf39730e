// From 3.249 each call of the Pulumi CLI writes a log that may hold secrets, and nothing turns that off. A log is renamed
// once it is encrypted with a stack's key, so one that still bears a pid is in clear.
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../contracts/errors.js";
import { ifPossible } from "./attempts.js";

/** From 3.252 the command follows the pid, as in pulumi-20260701T120000-4242-stack_export.log. */
const CLEAR_LOG = /^pulumi-\d{8}T\d{6}-(\d+)(?:-.*)?\.log$/;
/** The CLI opens its log at once. A file's time comes from a coarse clock, which lags a little. */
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

/** Behind a launcher, such as a version manager's, the CLI has another pid than the process that was started. */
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

/** Removes those of the last call that was noted in the scratch folder. */
export function removeNotedLogs(scratch: string): void {
  ifPossible(() => removeClearLogs(JSON.parse(readFileSync(join(scratch, NOTE), "utf8")) as Call));
}
