// Questions about the volume, and about the releases that use it.
import { attention, hasCode, OutsideFault, type CutoverError } from "../../contracts/errors.js";
import type { VolumeChange } from "../../contracts/volume.js";
import { isUnder } from "../../system/plain-path.js";
import type { Entry } from "./entries.js";
import { certain, findRelease, holderOf, isTearingDown, label, withRole } from "./queries.js";
import type { Release, State } from "./state.js";
import type { VolumeRecord, VolumeSend, VolumeUse } from "./volume-records.js";

export type VolumeRelease = Release & { volume: VolumeUse };

/** The volume, where the decision has made sure that it exists. */
export function volumeOf({ volume }: State): VolumeRecord & { id: string } {
  return { ...certain(volume, "volume"), id: certain(volume?.id, "id for the volume") };
}

export function overlap(one: string, other: string): boolean {
  return isUnder(one, other) || isUnder(other, one);
}

/**
 * The paths that the release's containers must take from the volume: those that it was built with, and those that later
 * releases have put there. Otherwise going back would leave their writes behind.
 */
export function pathsFor({ volume }: State, { service }: Release): string[] {
  const kept = service ? (volume?.paths ?? []) : [];
  const added = service?.volume?.paths.filter((path) => !kept.some((other) => overlap(path, other))) ?? [];
  return [...kept, ...added].sort();
}

export function usesVolume(state: State, release: Release): boolean {
  return pathsFor(state, release).length > 0 || (release.adopted && release.volume !== undefined);
}

/** The paths that the release needs, and that its containers were not made with. */
export function missingPaths(state: State, release: Release): string[] {
  return pathsFor(state, release).filter((path) => !release.volume?.paths.includes(path));
}

/** Why the traffic must not go back to the release, as a phrase, or null. */
export function whyUnfit(state: State, release: Release): string | null {
  // Its migration, or the copy of the data, may be what failed.
  if (release.role === "live" && release.volume?.hasServed === false) return "it has never served the data";
  // New containers would discard data that the volume does not have.
  const hasOwnData = missingPaths(state, release).some((path) => !release.volume?.carried?.includes(path));
  return hasOwnData ? "it was built without the volume" : null;
}

/** The paths at which the release's machine holds nothing that the volume does not. */
export function keptPaths({ volume }: Release): string[] {
  return [...(volume?.paths ?? []), ...(volume?.carried ?? [])];
}

/** Whether the release needs a handover before visitors can reach its app. */
export function isWaiting(release: Release | undefined): release is VolumeRelease {
  return release?.volume !== undefined && release.volume.stage !== "serving";
}

/** The release whose containers have the app's data at any path that the volume does not have yet. */
export function lastServing(state: State): Release | undefined {
  const live = withRole(state, "live");
  if (live?.volume?.hasServed !== false) return live;
  // One that has served since, and failed, may be gone.
  return findRelease(state, state.volume?.lastServed) ?? withRole(state, "standby");
}

export interface CarryOver {
  from: Release;
  paths: string[];
}

/** The release's paths at which the volume has not served yet. */
export function newPaths(state: State, release: Release): string[] {
  return pathsFor(state, release).filter((path) => !state.volume?.paths.includes(path));
}

/** What has to be copied to the volume before the release starts on it. */
export function carryOverFor(state: State, release: Release): CarryOver | null {
  const from = lastServing(state);
  const paths = newPaths(state, release);
  const hasContainers = from?.service?.stage === "started" && from.machines.length > 0 && from.id !== release.id;
  return hasContainers && paths.length > 0 ? { from, paths } : null;
}

export function openSend({ volume }: State, machine: string, changes: VolumeChange[]): VolumeSend | undefined {
  return volume?.sends.find((send) => send.machine === machine && changes.includes(send.change));
}

export function useChange({ id }: Release, changes: Partial<VolumeUse>): Entry {
  return { type: "volume-use", release: id, changes };
}

export function volumeChange(changes: Partial<VolumeRecord>): Entry {
  return { type: "volume-changed", changes };
}

/** The error to report if the release that has the traffic, or should have, does not admit visitors. Otherwise null. */
export function stoppedApp(state: State): CutoverError | null {
  const serving = findRelease(state, holderOf(state)) ?? withRole(state, "live");
  if (!isWaiting(serving) || isTearingDown(state)) return null;
  const canResume = state.run !== null || serving.volume.hasServed;
  return attention(
    "not-serving",
    `Production is down: the app of ${label(serving)} has not been started on the volume. cutover has deleted no data.`,
    canResume
      ? "Run `cutover resume`. If its machine is broken, `cutover deploy <version>` takes the volume to a new one."
      : "Run `cutover deploy <version>` or `cutover rollback`, which take the volume to another machine.",
  );
}

/** Whether the volume is damaged or gone, as far as this error or its causes show. */
export function isVolumeAtFault(error: unknown): boolean {
  // A change that the cloud does not carry out has the same code as a machine's finding, and says nothing of the disk.
  const isDamaged = error instanceof OutsideFault && hasCode(error, "volume-failed");
  return isDamaged || hasCode(error, "volume-gone") || (error instanceof Error && isVolumeAtFault(error.cause));
}
