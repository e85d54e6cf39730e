// What the state and the journal's entries say of the volume. They are stored, so a change here is a change of the format.
import type { VolumeChange } from "../../contracts/volume.js";

/** The changes of one kind to one machine that were sent to the cloud, and may still land. */
export interface VolumeSend {
  change: VolumeChange;
  machine: string;
  count: number;
  /** When the last of them was sent. */
  at: string;
  /** Another try has had the same effect, so seeing that effect does not show that these have landed. */
  isMasked?: boolean;
}

/** A volume that a restore has replaced, or that was made for a restore which did not finish. */
export interface SpentVolume {
  name: string;
  /** Null if its creation was never seen to finish. */
  id: string | null;
  at: string;
  /** It has served, so it is deleted only once a snapshot of it is ready. */
  holdsData: boolean;
  /** The release that last served it. */
  release: string | null;
}

export interface VolumeRecord {
  name: string;
  /** Null until it is seen to exist. */
  id: string | null;
  /** The cloud and its region. */
  place: string;
  zone: string;
  sizeGb: number;
  /** The size that the file system was last grown to. */
  fileSystemGb: number;
  /** This journal made the volume, and has never seen it mounted. Only such a one may be formatted. */
  isBlank: boolean;
  /** It was adopted while no release had it, and has not been mounted since. So it may never have been used. */
  isUntried?: boolean;
  /** The paths at which visitors have been served from it. Every release gets them from then on, even an earlier one. */
  paths: string[];
  /** `adopt` took the paths from the config, so they follow it until a release has served. The machine checks them. */
  arePathsAssumed?: boolean;
  /** The machine that it was last seen attached to. */
  machine: string | null;
  sends: VolumeSend[];
  /** The release that last served the app's data, on the volume or from its own containers. */
  lastServed: string | null;
  /** When the app was stopped for a handover that has not ended yet. */
  pausedAt?: string;
  /** The snapshot from before the first deploy that has failed since the last success. It is not pruned. */
  sparedSnapshot?: string;
  /** The volume that is being made from a snapshot, to take this one's place. */
  restore?: { snapshot: string; name: string; id: string | null };
  spent: SpentVolume[];
  /** `destroy --delete-data` has begun to delete it. */
  isBeingDeleted?: boolean;
}

/**
 * "rehearsing": the app runs on a scratch disk. "waiting": it is stopped, nothing is mounted, and visitors wait.
 * "mounted": the volume has all its paths. "serving": visitors are admitted. The other three are recorded before a
 * change, so they mean that it may or may not have happened.
 */
export type VolumeStage = "rehearsing" | "leaving" | "waiting" | "mounting" | "mounted" | "opening" | "serving";

/** A release's part in handovers. One that was built without the volume gets this when it is stopped for its data. */
export interface VolumeUse {
  stage: VolumeStage;
  /** The paths that its containers take from the volume. */
  paths: string[];
  /** Its app has admitted visitors. */
  hasServed: boolean;
  /** The release from whose containers it has copied the paths that the volume did not have. */
  carriedFrom?: string;
  /** The paths whose data has left this release's containers for the volume. */
  carried?: string[];
  /** It was given the volume, and has not been seen to admit visitors since. After a boot they would still wait. */
  awaitsAdmission?: boolean;
  /** cutover has shut its machine down to get the volume, and so may power it on again. */
  wasShutDown?: boolean;
}

type Target = Pick<VolumeSend, "change" | "machine">;

export type VolumeEntry =
  /** A volume is about to be made, or one that exists is adopted. */
  | { type: "volume-known"; volume: VolumeRecord }
  | { type: "volume-changed"; changes: Partial<VolumeRecord> }
  | ({ type: "volume-sent" } & Target)
  /** One send has landed or was refused, or so much time has passed that none of them still can land. */
  | ({ type: "volume-send-ended"; how: "landed" | "refused" | "expired" } & Target)
  | { type: "volume-use"; release: string; changes: Partial<VolumeUse> }
  /** The open run waits until the cloud allows a snapshot after `older`. */
  | { type: "snapshot-awaited"; older: string | null }
  /** The open run has its snapshot or, with null, goes on without one. */
  | { type: "snapshot-taken"; snapshot: string | null }
  | { type: "restore-ended"; isSwapped: boolean }
  | { type: "volume-deleted" };
