// Refuses a command that would lose the volume's data, or leave it behind. Going back is refused only for a
// volume that the journal does not know.
import { attention, invalid, type CutoverError } from "../../contracts/errors.js";
import type { CloudSnapshot, CloudVolume } from "../../contracts/volume.js";
import { label } from "../model/queries.js";
import type { State } from "../model/state.js";
import { lastServing, overlap } from "../model/volume.js";
import type { World } from "../world.js";
import { volumesOf } from "./task.js";

const TO_DISCARD = "To give the data up, run `cutover destroy --delete-data`.";

function refusal(message: string, hint: string): CutoverError {
  return invalid("volume-refused", message, hint);
}

/** Throws "volume-refused" unless today's config can go on with the volume that the journal has. */
export function assertVolumeFits(world: World, state: State | null): void {
  const [wanted, volume] = [world.config.service?.volume, state?.volume];
  if (volume?.isBeingDeleted)
    throw refusal("`cutover destroy --delete-data` has begun to delete the volume.", "Run it again, to finish that.");
  if (!wanted && volume?.paths.length)
    throw refusal(
      `The config has no \`service.volume\`, but the app's data at ${volume.paths.join(", ")} is on the volume. A release would start without it.`,
      `Put the key back. To move the data to a managed database, use a new environment. ${TO_DISCARD}`,
    );
  if (!wanted) return;
  const { place } = volumesOf(world);
  if (!volume) return;
  if (volume.place !== place)
    throw refusal(
      `The volume is in ${volume.place}, and cannot be attached to a machine in ${place}.`,
      `Put the platform's region back. ${TO_DISCARD}`,
    );
  if (volume.id !== null && wanted.sizeGb < volume.sizeGb)
    throw refusal(
      `The volume has ${volume.sizeGb}GB, and no cloud can shrink it to ${wanted.sizeGb}GB.`,
      `Set service.volume.size to "${volume.sizeGb}GB" or more.`,
    );
  const dropped = volume.paths.find((path) => !wanted.paths.includes(path));
  if (dropped === undefined || volume.arePathsAssumed) return;
  const rival = wanted.paths.find((path) => overlap(path, dropped));
  throw refusal(
    `The volume keeps ${dropped}, and service.volume.paths ${rival ? `has ${rival} in its place` : "no longer has it"}. A release would not find that data where it was.`,
    `List ${dropped} as it was. Paths can be added beside it.`,
  );
}

/** `destroy` keeps the data at the config's paths. It cannot do so for data that has yet to reach the volume. */
export function assertDataIsOnVolume({ config }: World, state: State): void {
  const from = lastServing(state);
  const paths = config.service?.volume?.paths.filter((path) => !state.volume?.paths.includes(path)) ?? [];
  if (from?.service?.stage !== "started" || from.machines.length === 0 || paths.length === 0) return;
  throw refusal(
    `${label(from)} has its data at ${paths.join(", ")} on its own machine, and not yet on the volume. It would be destroyed too.`,
    "Deploy first, which moves it to the volume. To give it up, take it out of service.volume.paths, or add --delete-data.",
  );
}

/** The volumes with the environment's tags that this journal neither made nor adopted. */
export function foreignVolumes(volumes: CloudVolume[], state: State | null): CloudVolume[] {
  const { volume } = state ?? {};
  const known = volume ? [volume, volume.restore, ...volume.spent].map((one) => one?.name) : [];
  return volumes.filter(({ name }) => !known.includes(name));
}

export function assertNoForeignVolumes(volumes: CloudVolume[], state: State | null): void {
  const foreign = foreignVolumes(volumes, state).map(({ id }) => id);
  if (foreign.length === 0) return;
  throw attention(
    "foreign-volume",
    `This app and environment have a volume that the journal does not know: ${foreign.join(", ")}. It belongs to another store, or to one that was lost.`,
    "Point `state` at the store that made it. If that is lost, run `cutover adopt`, and cutover goes on with the volume's data.",
  );
}

export function onlySnapshotsLeft({ volume, createdAt }: CloudSnapshot): CutoverError {
  return attention(
    "foreign-volume",
    `This app and environment had the volume ${volume}, which the journal does not know and which is gone. Its last snapshot is from ${createdAt}. A release would start without that data.`,
    `To bring it back, run \`cutover adopt\` and then \`cutover snapshot restore <id>\`. ${TO_DISCARD}`,
  );
}
