// Finds and ends the processes that a hook left on this host, even after cutover was killed. They are found in two ways:
// by a variable that they inherit, and by a file that lists the hook's process group. The file is needed because a
// process can drop the variable, and because macOS hides the variables of system programs such as /bin/sh.
import type { ChildProcess } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ifPossible } from "../system/attempts.js";
import { cacheDirectory } from "../system/paths.js";
import {
  endMarkedProcesses,
  endProcesses,
  groupMembers,
  groupsOf,
  processState,
  type ProcessIdentity,
} from "../system/processes.js";
import { sha256 } from "../system/sha256.js";

/** Every process that a hook starts inherits it, with the hook's key as its value. */
export const MARKER = "CUTOVER_HOOK";
const REFRESH_MS = 1000;

function folder(): string {
  return join(cacheDirectory(), "hooks");
}

function noteFile(key: string): string {
  return join(folder(), `${sha256(key).slice(0, 32)}.json`);
}

function readNote(file: string): ProcessIdentity[] {
  return ifPossible(() => [...(JSON.parse(readFileSync(file, "utf8")) as ProcessIdentity[])]) ?? [];
}

/** A home folder that is missing, full or read-only must not fail a hook, whose processes the marker still finds. */
function writeNote(file: string, members: ProcessIdentity[]): void {
  ifPossible(() => {
    if (members.length === 0) return rmSync(file, { force: true });
    mkdirSync(folder(), { recursive: true, mode: 0o700 });
    writeFileSync(`${file}.draft`, JSON.stringify(members), { mode: 0o600 });
    renameSync(`${file}.draft`, file);
  });
}

function removeSpentNotes(): void {
  const names = ifPossible(() => readdirSync(folder())) ?? [];
  for (const file of names.filter((name) => name.endsWith(".json")).map((name) => join(folder(), name))) {
    if (readNote(file).every((member) => processState(member) === "dead")) writeNote(file, []);
  }
}

/**
 * Keeps a note of the members of a detached child's group, until the child exits. The system reuses a group's number
 * once it is empty, so a later run ends the group only if one of the noted members is still in it.
 */
export function noteGroup(key: string, leader: Pick<ChildProcess, "pid" | "once">): void {
  const refresh = (): void => writeNote(noteFile(key), groupMembers(Number(leader.pid)));
  const timer = setInterval(refresh, REFRESH_MS).unref();
  refresh();
  leader.once("exit", () => {
    clearInterval(timer);
    refresh();
  });
}

/** Ends whatever the hook with this key has started on this host, in this run or an earlier one. */
export async function endHookProcesses(key: string): Promise<void> {
  let members = readNote(noteFile(key));
  await endProcesses(() => (members = groupsOf(members)).map(({ pid }) => pid));
  await endMarkedProcesses(MARKER, (value) => value === key);
  removeSpentNotes();
}
