// For `cutover destroy --delete-data`: deletes the environment's volumes and snapshots, once its machines are gone.
import { CutoverError } from "../../contracts/errors.js";
import { persistently } from "../../system/deadline.js";
import type { Owner } from "../loop/owner.js";
import { volumeChange } from "../model/volume.js";
import { heldBy } from "./attachment.js";
import { makeIntended } from "./create.js";
import { assertNoForeignVolumes } from "./refusals.js";
import { listSnapshots } from "./snapshots.js";
import { listVolumes, volumesOf } from "./task.js";

export async function deleteData(owner: Owner): Promise<void> {
  const { world, signal } = owner;
  const { clock, config } = world;
  const known = owner.state.volume;
  if (!known && !config.service?.volume) return;
  const cloud = volumesOf(world);
  if (known && known.place !== cloud.place)
    throw new CutoverError("volume-refused", `The volume is in ${known.place}.`, {
      hint: "Put the platform's region back.",
    });
  const retrying = <T>(call: () => Promise<T>): Promise<T> =>
    persistently(clock, config.switchDeadlineMs, signal, call);
  await owner.show("delete-data", "Delete the volume and its snapshots", async () => {
    // A creation that was cut off may still land, so it is finished first.
    if (known?.id === null && !known.isBeingDeleted)
      await makeIntended(owner, known.sizeGb, config.switchDeadlineMs).catch((error: unknown) => {
        if (owner.state.volume) throw error;
      });
    await clock.sleep(cloud.readLagMs, signal);
    const [volumes, snapshots] = await Promise.all([
      listVolumes(owner, config.switchDeadlineMs),
      listSnapshots(owner, config.switchDeadlineMs),
    ]);
    assertNoForeignVolumes(volumes, owner.state);
    const [holder] = volumes.flatMap(({ machine }) => machine ?? []);
    if (holder !== undefined) throw heldBy(holder);
    // The record fails if the lease was lost, so the lists cannot have what a later deploy has made.
    const isKnown = owner.state.volume !== undefined;
    await owner.record(isKnown ? volumeChange({ isBeingDeleted: true }) : { type: "fence", by: world.actor });
    for (const { id } of volumes) await retrying(() => cloud.remove(id, signal));
    for (const { id } of snapshots) await retrying(() => cloud.removeSnapshot(id, signal));
    if (isKnown) await owner.record({ type: "volume-deleted" });
    return [null, [...volumes, ...snapshots].map(({ id }) => id).join(", ") || "there were none"];
  });
}
