// How the volume's entries change the state.
import { advanceReach } from "./fold-traffic.js";
import { certain, findRelease, releaseOf, releaseWithMachine, runOf } from "./queries.js";
import type { Release, Run, State } from "./state.js";
import { lastServing } from "./volume.js";
import type { VolumeEntry, VolumeRecord, VolumeUse } from "./volume-records.js";

type EntryOf<Type> = Extract<VolumeEntry, { type: Type }>;

/** No cloud carries out a request this late, so a send that nothing has had to wait for is then forgotten. */
const SEND_MEMORY_MS = 24 * 60 * 60_000;

function useOf(release: Release): VolumeUse {
  return (release.volume ??= { stage: "serving", paths: [], hasServed: true });
}

/** The release's app is stopped, or may be at any moment. */
function leave(volume: VolumeRecord, use: VolumeUse, at: string): void {
  if (use.stage === "serving" || use.stage === "opening") volume.pausedAt ??= at;
  if (use.stage !== "waiting") use.stage = "leaving";
}

/** Another release has the volume, so this one's containers cannot run, even if it could not be asked to stop them. */
function loseVolume({ volume: use, service }: Release): void {
  if (!use || use.stage === "rehearsing" || use.paths.length === 0) return;
  use.stage = "waiting";
  if (service && service.workers !== "none") service.workers = "stopped";
}

/** From now on the volume has writes that exist nowhere else. */
function open(state: State, volume: VolumeRecord, release: Release, use: VolumeUse): void {
  const added = use.paths.filter((path) => !volume.paths.includes(path));
  const source = findRelease(state, use.carriedFrom)?.volume;
  if (source) source.carried = [...(source.carried ?? []), ...added];
  Object.assign(volume, { paths: [...volume.paths, ...added].sort(), lastServed: release.id });
  if (use.paths.length > 0) delete volume.arePathsAssumed;
  use.hasServed = true;
}

function changeUse(
  state: State,
  volume: VolumeRecord,
  { release: id, changes }: EntryOf<"volume-use">,
  at: string,
): void {
  const release = releaseOf(state, id);
  // A live release without the volume has served without any record saying so.
  if (!release.volume) volume.lastServed = lastServing(state)?.id ?? volume.lastServed;
  const use = useOf(release);
  if (changes.stage === "leaving") leave(volume, use, at);
  // Where the volume moves before the address, this is the switch's first act that has to be undone.
  if (changes.stage === "leaving" && release.role === "live" && state.switch?.purpose === "forward")
    advanceReach(state, "prepared", state.traffic.wanted);
  Object.assign(use, changes);
  if (changes.stage === "mounting") for (const other of state.releases) if (other !== release) loseVolume(other);
  if (changes.stage === "mounted" && volume.isBlank) volume.fileSystemGb = volume.sizeGb;
  if (changes.stage === "mounted") Object.assign(volume, { isBlank: false, isUntried: false });
  if (changes.stage === "opening") open(state, volume, release, use);
  if (changes.stage === "mounting" || changes.stage === "serving") use.awaitsAdmission = changes.stage === "mounting";
  if (changes.stage === "serving") delete volume.pausedAt;
}

function send(state: State, volume: VolumeRecord, { change, machine }: EntryOf<"volume-sent">, at: string): void {
  volume.sends = volume.sends.filter((one) => Date.parse(at) - Date.parse(one.at) < SEND_MEMORY_MS);
  const open = volume.sends.find((one) => one.change === change && one.machine === machine);
  if (open) Object.assign(open, { count: open.count + 1, at });
  else
    volume.sends.push({ change, machine, count: 1, at, isMasked: change === "attach" && volume.machine === machine });
  const release = releaseWithMachine(state, machine);
  if (!release || change === "attach" || change === "power-on") return;
  const use = useOf(release);
  leave(volume, use, at);
  if (change !== "detach") use.wasShutDown = true;
}

function endSend(volume: VolumeRecord, { change, machine, how }: EntryOf<"volume-send-ended">): void {
  const open = volume.sends.find((one) => one.change === change && one.machine === machine);
  if (open) open.count = how === "expired" ? 0 : open.count - 1;
  if (open && how === "landed") open.isMasked = true;
  volume.sends = volume.sends.filter(({ count }) => count > 0);
  if (how === "landed" && change === "attach") volume.machine = machine;
  if (how === "landed" && change === "detach" && volume.machine === machine) volume.machine = null;
}

function endRestore(state: State, volume: VolumeRecord, isSwapped: boolean, at: string): void {
  const incoming = certain(volume.restore, "restore");
  const { name, id } = isSwapped ? volume : incoming;
  volume.spent.push({ name, id, at, holdsData: isSwapped, release: volume.lastServed });
  delete volume.restore;
  if (!isSwapped) return;
  Object.assign(volume, { name: incoming.name, id: incoming.id, machine: null, isBlank: false });
  for (const { volume: use } of state.releases)
    if (use?.paths.length && use.stage !== "rehearsing") leave(volume, use, at);
}

/** Keeps the snapshot from before a failed deploy out of the pruning, until a deploy succeeds. */
export function spareSnapshot({ volume }: State, { snapshot, failure, outcome }: Run): void {
  if (volume && snapshot && failure) volume.sparedSnapshot ??= snapshot;
  if (volume && outcome === "deployed") delete volume.sparedSnapshot;
}

export function foldVolume(state: State, entry: VolumeEntry, at: string): void {
  if (entry.type === "volume-known") {
    state.volume = entry.volume;
    return;
  }
  const volume = certain(state.volume, "volume");
  switch (entry.type) {
    case "volume-changed":
      Object.assign(volume, entry.changes);
      return;
    case "volume-sent":
      return send(state, volume, entry, at);
    case "volume-send-ended":
      return endSend(volume, entry);
    case "volume-use":
      return changeUse(state, volume, entry, at);
    case "snapshot-awaited":
      runOf(state).olderSnapshot = entry.older;
      return;
    case "snapshot-taken":
      runOf(state).snapshot = entry.snapshot;
      return;
    case "restore-ended":
      return endRestore(state, volume, entry.isSwapped, at);
    case "volume-deleted":
      if (volume.id !== null) state.hadVolume = true;
      delete state.volume;
      return;
  }
}
