// For `cutover adopt`: finds the volume of a store that was lost, or replaced by a backup.
import { attention } from "../../contracts/errors.js";
import type { CloudVolume } from "../../contracts/volume.js";
import type { Owner } from "../loop/owner.js";
import { label, withRole } from "../model/queries.js";
import { hasService } from "../model/service.js";
import { useChange, volumeChange } from "../model/volume.js";
import { newVolumeName, recordOfVolume } from "./create.js";
import { foreignVolumes } from "./refusals.js";
import { findOrphanedSnapshot } from "./snapshots.js";
import { listAsExpected } from "./task.js";

/** An unfinished restore leaves two volumes. The one that is attached is the one that the app uses. */
function chooseAmong(candidates: CloudVolume[]): CloudVolume {
  const attached = candidates.filter(({ machine }) => machine !== null);
  const [chosen, ...rivals] = attached.length > 0 ? attached : candidates;
  if (chosen && rivals.length === 0) return chosen;
  throw attention(
    "foreign-volume",
    `The environment has several volumes, and nothing shows which has the app's data: ${candidates.map(({ id }) => id).join(", ")}.`,
    "Remove cutover's tags from all but the right one, and run `cutover adopt` again.",
  );
}

/** A person has deleted the volume. If it never served, as far as this journal knows, the next deploy makes another. */
async function forgetIfUnused(owner: Owner): Promise<boolean> {
  const { id, isUntried = false, paths = [] } = owner.state.volume ?? {};
  if (!id || (!isUntried && paths.length > 0)) return false;
  await owner.record({ type: "volume-deleted" });
  owner.world.emit({ type: "warning", message: `The volume ${id} is gone, so the next deploy makes an empty one.` });
  return true;
}

/** Only snapshots are left of a lost store's volume. Once the journal knows of that volume, one of them can be restored. */
async function adoptGone(owner: Owner, paths: string[]): Promise<boolean> {
  const { world } = owner;
  const snapshot = await findOrphanedSnapshot(owner, world.config.switchDeadlineMs);
  if (!snapshot) return false;
  const { volume: id, zone, sizeGb } = snapshot;
  const known = recordOfVolume(world, { name: newVolumeName(world), zone, sizeGb });
  const volume = { ...known, id, isBlank: false, paths, arePathsAssumed: paths.length > 0 };
  await owner.record({ type: "volume-known", volume });
  const message = `The volume ${id} is gone. Bring its data back with \`cutover snapshot list\` and \`cutover snapshot restore <id>\`.`;
  world.emit({ type: "warning", message });
  return true;
}

/** Journals the volume that the cloud has, and that the adopted server uses it. False if the journal knew all that. */
export async function adoptVolume(owner: Owner): Promise<boolean> {
  const { world, state } = owner;
  const wanted = world.config.service?.volume;
  if (!wanted && !state.volume) return false;
  const volumes = await listAsExpected(owner, world.config.switchDeadlineMs, () => false);
  const foreign = foreignVolumes(volumes, state);
  const candidates = volumes.filter((one) => foreign.includes(one) || one.name === state.volume?.name);
  const live = withRole(state, "live");
  // A release of this journal that was built without the volume still has its data in its own containers.
  const seemsWithout = hasService(live) && !live.service.volume && !live.volume?.paths.length;
  // Unless it has the volume, which it gets only when a store that is newer than this one has gone back to it.
  const wasRefitted = seemsWithout && foreign.some(({ machine }) => live.machines.some(({ id }) => id === machine));
  const paths = seemsWithout && !wasRefitted ? [] : (wanted?.paths ?? []);
  if (candidates.length === 0) return (await forgetIfUnused(owner)) || adoptGone(owner, paths);
  const chosen = chooseAmong(candidates);
  const known = state.volume ?? recordOfVolume(world, chosen);
  const at = world.clock.date().toISOString();
  const others = candidates.filter((one) => one !== chosen);
  const spent = [...known.spent, ...others.map(({ name, id }) => ({ name, id, at, holdsData: true, release: null }))];
  const { id, name, zone, sizeGb, machine } = chosen;
  const isHolder = live?.adopted === true && live.machines.some((one) => one.id === machine);
  const kept = {
    isBlank: false,
    isUntried: !isHolder && (known.isBlank || known.isUntried === true),
    paths: known.paths.length > 0 ? known.paths : paths,
    ...(known.paths.length === 0 && paths.length > 0 && !hasService(live) && { arePathsAssumed: true }),
  };
  if (foreign.length > 0) {
    await owner.record({ type: "volume-known", volume: { ...known, ...kept, id, name, zone, sizeGb, machine, spent } });
    world.emit({ type: "info", message: `The next deploy goes on with the data on the volume ${id}.` });
    if (live?.adopted && !isHolder) {
      const message = `${label(live)} serves without that volume, and cutover cannot copy from it. If it has newer files at ${kept.paths.join(", ")}, copy them in with \`cutover exec\` after the next deploy, before you delete its machine.`;
      world.emit({ type: "warning", message });
    }
    if (wasRefitted) await owner.record(useChange(live, { stage: "leaving", paths: kept.paths }));
    // A restore has put it in the place of the journal's, and nothing says how far that restore got.
    if (id !== known.id && hasService(live) && live.volume?.paths.length)
      await owner.record(useChange(live, { stage: "leaving" }));
  }
  if (!isHolder || live.volume) return foreign.length > 0;
  if (foreign.length === 0) await owner.record(volumeChange({ ...kept, id, machine }));
  await owner.record(useChange(live, { stage: "serving", paths: kept.paths }));
  const message = `${label(live)} has the volume, and cutover cannot log in to it. The next deploy shuts it down to move the volume, so visitors wait longer than usual.`;
  world.emit({ type: "warning", message });
  return true;
}
