// A volume is a cloud's disk that belongs to the environment, and follows the release that has the traffic. `Volumes`
// is the cloud's side of it, and `VolumeCalls` is what happens on a machine.
import type { CutShort, Host } from "./host.js";
import type { JsonObject } from "./json.js";
import type { MoveAnswer } from "./move-answer.js";

/** Visitors' requests wait this long for the app. Then they get a 503. */
export const LONGEST_WAIT_MS = 120_000;

export interface CloudVolume {
  id: string;
  /** The name that `create` was given. */
  name: string;
  /** Only machines in this zone can have it. On DigitalOcean it is the region. */
  zone: string;
  sizeGb: number;
  /** The id of the machine that it is attached to, or is being attached to or detached from. */
  machine: string | null;
}

export interface VolumeOrder extends Pick<CloudVolume, "zone" | "sizeGb"> {
  /** At most 64 lowercase letters, digits and dashes, with a letter first. No two orders share one. */
  name: string;
  /** The id of the snapshot whose data it starts with. Without one it is raw, with no file system. */
  snapshot?: string | undefined;
}

export interface SnapshotLabel {
  /** It was taken before a "handover", on "demand", or of the data that a "restore" replaced. */
  reason: "handover" | "demand" | "restore";
  /** The id of the release that had last served the data. */
  release: string | null;
}

export interface CloudSnapshot extends SnapshotLabel, Pick<CloudVolume, "zone" | "sizeGb"> {
  id: string;
  /** The id of the volume that it was taken of. */
  volume: string;
  /** In ISO format, by the cloud's clock. */
  createdAt: string;
  /** Only a "ready" snapshot can be restored. */
  status: "pending" | "ready" | "failed";
}

/** What can be asked of the cloud for one machine. "shut-down" is the power button, and "power-off" pulls the plug. */
export type VolumeChange = "attach" | "detach" | "shut-down" | "power-off" | "power-on";

/**
 * Every volume and snapshot carries the app and the environment in its tags, and these calls touch no other. All but
 * `send` retry passing faults for a limited time, and then throw a CutoverError. Each ends promptly when its signal is aborted.
 */
export interface Volumes {
  /** The cloud and its region, such as "ec2 us-east-1". A volume cannot leave it. */
  readonly place: string;
  /** How long `list` and `machine` may lag behind a change. */
  readonly readLagMs: number;
  /** How long after its sender died a change may still land. */
  readonly lateChangeMs: number;
  /** The cloud may refuse a snapshot for this long after the volume's last one. It is 0 if there is no such limit. */
  readonly snapshotGapMs: number;

  /** Throws "volume-refused", with the outcome "invalid", if machines with these inputs cannot be made in the zone. */
  assertZone: (zone: string, inputs: JsonObject, signal: AbortSignal) => Promise<void>;
  /** The power is "off" only once the machine has fully stopped. The zone is null for one that is "gone". */
  machine: (id: string, signal: AbortSignal) => Promise<{ power: "on" | "off" | "gone"; zone: string | null }>;

  /** The environment's volumes, from any store, apart from those that are being deleted. */
  list: (signal: AbortSignal) => Promise<CloudVolume[]>;
  /** Makes the volume, unless one of that name exists, and waits until it can be attached and `list` shows it. */
  create: (order: VolumeOrder, signal: AbortSignal) => Promise<CloudVolume>;
  /** Waits until a machine can use the new size. It succeeds if the volume is that large already. */
  grow: (volume: string, sizeGb: number, signal: AbortSignal) => Promise<void>;
  /** Fails if the volume is attached, and succeeds if it is gone. Its snapshots stay. */
  remove: (volume: string, signal: AbortSignal) => Promise<void>;

  /**
   * Sends one change, waits a limited time for it to be carried out, and never repeats a request that may have been
   * accepted. A detach always names its machine, and is never forced. A change that the cloud says is in place already
   * is "done". It throws only when aborted.
   */
  send: (change: VolumeChange, target: { volume: string; machine: string }, signal: AbortSignal) => Promise<MoveAnswer>;
  /** The paths at which the machine that it is attached to may see the volume. None of them can name another disk. */
  devices: (volume: Pick<CloudVolume, "id" | "name">, signal: AbortSignal) => Promise<string[]>;

  /**
   * Returns as soon as later writes can no longer get into the snapshot. Throws "snapshot-too-soon", without retrying,
   * if the cloud refuses because of `snapshotGapMs`.
   */
  takeSnapshot: (volume: string, label: SnapshotLabel, signal: AbortSignal) => Promise<CloudSnapshot>;
  /** The environment's snapshots, of any of its volumes, newest first. */
  snapshots: (signal: AbortSignal) => Promise<CloudSnapshot[]>;
  /** It succeeds if the snapshot is gone. */
  removeSnapshot: (id: string, signal: AbortSignal) => Promise<void>;
}

/** How `Changes.start` sets up a release that has a volume. All its containers but the proxy get the paths. */
export interface VolumeLaunch {
  /** Folders in the containers. None is inside another. */
  paths: string[];
  /**
   * If true, the app starts on an empty scratch disk that the image has seeded, and takes requests. If false, the app
   * is not started, and visitors wait.
   */
  rehearses: boolean;
  /** Those at which the volume has not served yet. One is refused if the image has its migrations or its schema there. */
  newPaths: string[];
}

export interface MountOrder {
  devices: string[];
  /** This journal made the volume, and has never seen it mounted. It is formatted only if the machine sees it empty too. */
  mayFormat: boolean;
  paths: string[];
  /** Those at which the volume has not served yet. What another release has seeded at one is replaced. */
  newPaths: string[];
}

/**
 * All but `whyNotReady` and `flush` change the machine, and so need a `claim`. A fault of the disk or the machine is an
 * `OutsideFault`.
 */
export interface VolumeCalls {
  /**
   * Makes visitors wait, lets the requests under way finish, stops every container but the proxy, and unmounts the
   * volume or the scratch disk. It returns only once nothing on the machine has the device open, and not even a reboot
   * would mount it or start the app. On a release without a volume it only stops the containers.
   */
  letGo(host: Host, signal: AbortSignal): Promise<CutShort[]>;
  /** Why a machine that has let go could not serve again, as a phrase, or null. Its proxy must run, and its app's container exist. */
  whyNotReady(host: Host, signal: AbortSignal): Promise<string | null>;
  /**
   * Mounts the volume now and after every reboot, and grows its file system to fill it. A path that the volume does not
   * have yet is seeded from the app's image, and is provisional until visitors are admitted. A release that has never
   * admitted any throws "volume-refused" if the volume has data at a path that it was not given.
   */
  mountVolume(host: Host, order: MountOrder, signal: AbortSignal): Promise<void>;
  /** Grows the mounted file system, once the machine sees the device at this size. */
  growFileSystem(host: Host, sizeGb: number, signal: AbortSignal): Promise<void>;
  /**
   * Copies what the stopped containers of `from` have at these paths to the volume that `to` has mounted. It replaces
   * only what is provisional, and throws "volume-refused" if the volume has other data at one of them. Only `to` needs a claim.
   */
  carryOver(from: Host, to: Host, paths: string[], signal: AbortSignal): Promise<void>;
  /** Starts the app's existing container. A container that has the volume's paths refuses to start without the volume. */
  startApp(host: Host, signal: AbortSignal): Promise<void>;
  /** Passes the waiting requests and all later ones to the app. Until then only cutover's own HTTP checks reach it. */
  admitVisitors(host: Host, signal: AbortSignal): Promise<void>;
  /**
   * Passes the requests that wait at `from`, and later ones until its next `letGo`, to the app on `to`. They go through
   * this process, and so only for as long as it runs. Only `from` needs a claim.
   */
  relayVisitors(from: Host, to: Host, signal: AbortSignal): Promise<void>;
  /** Answers the waiting requests, and later ones until the next `letGo`, with a 503 that asks to try again. */
  turnVisitorsAway(host: Host, signal: AbortSignal): Promise<void>;
  /** Writes the volume's cached changes to the disk. */
  flush(host: Host, signal: AbortSignal): Promise<void>;
}
