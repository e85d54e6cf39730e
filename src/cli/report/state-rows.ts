import type { ReleaseReport } from "../../contracts/results.js";
import type { CommandResult } from "../invocation.js";
import { leftoverPhrase, lockPhrase, machineUrls, moment, openRunPhrase, releaseName } from "./phrases.js";
import type { Row, Tone } from "./report.js";

function releasePhrase(release: ReleaseReport, role: "live" | "staged" | "standby", withSince: boolean): string {
  const { expiresAt } = release;
  const urls = role === "staged" ? machineUrls(release) : [];
  const marks = [
    release.adopted && "adopted",
    release.irreversible && "irreversible",
    role === "live" && !release.proven && !release.adopted && "not proven",
  ];
  return [
    releaseName(release) + (urls.length > 0 ? ` at ${urls.join(", ")}` : ""),
    ...marks,
    withSince && `since ${moment(release.since)}`,
    expiresAt !== null && `${Date.parse(expiresAt) < Date.now() ? "expired" : "expires"} ${moment(expiresAt)}`,
  ]
    .filter(Boolean)
    .join(", ");
}

function row(label: string, text: string | null | undefined, tone?: Tone): Row[] {
  return text ? [{ label, text, tone }] : [];
}

export function lockRows({ lock, running, interrupted }: CommandResult): Row[] {
  return [
    ...row("Lock", lock ? lockPhrase(lock) : lock === null ? "free" : null, lock ? "notice" : undefined),
    ...row("Running", running && openRunPhrase(running), "notice"),
    ...row("Interrupted", interrupted && openRunPhrase(interrupted), "bad"),
  ];
}

/** What stands after a command. `inFull` adds since when, and the roles that are empty. */
export function stateRows(result: CommandResult, inFull: boolean): Row[] {
  const { url, live, staged, standby, serving, leftovers, error } = result;
  const none = inFull ? "none" : null;
  // A failure names what is serving by itself.
  const showsLive = inFull || error === null;
  return [
    ...row("Address", showsLive ? url : null),
    ...row("Live", live && showsLive ? releasePhrase(live, "live", inFull) : none),
    ...row("Serving", error === null && serving && serving.id !== live?.id ? releaseName(serving) : null, "notice"),
    ...row("Staged", staged ? releasePhrase(staged, "staged", inFull) : none),
    ...row("Standby", standby ? releasePhrase(standby, "standby", inFull) : none),
    ...lockRows(result),
    ...leftovers.flatMap((leftover) => row("Leftover", leftoverPhrase(leftover), "notice")),
  ];
}
