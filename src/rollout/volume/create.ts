// The steps that compare the volume with the config, make it, and grow it.
import { CutoverError, isStoreFault, OutsideFault } from "../../contracts/errors.js";
import type { CloudVolume, VolumeOrder } from "../../contracts/volume.js";
import { persistently } from "../../system/deadline.js";
import { withinLimit } from "../loop/deadlines.js";
import { BRIEF_MS } from "../loop/limits.js";
import { fact, remember } from "../loop/seen.js";
import { defineStep, warn, type StepContext } from "../loop/step.js";
import { AFTER_A_DEATH } from "../machines/ssh.js";
import { certain, label } from "../model/queries.js";
import type { Release, State } from "../model/state.js";
import { volumeChange, volumeOf } from "../model/volume.js";
import type { VolumeRecord } from "../model/volume-records.js";
import type { Reader, World } from "../world.js";
import { changeMachine, type MachineTask } from "./mount.js";
import { assertNoForeignVolumes, assertVolumeFits, foreignVolumes, onlySnapshotsLeft } from "./refusals.js";
import { findOrphanedSnapshot } from "./snapshots.js";
import { ifMachineFails, listAsExpected, lookUp, volumeGone, volumesOf, type Task } from "./task.js";

export const VOLUME_CHECKED = fact("new-run");
export const NO_FOREIGN_VOLUME = fact("new-run");
/** The release's machine is gone, so it has no zone for the volume. */
export const HAS_NO_ZONE = fact("new-run");
export const FILE_SYSTEM_TRIED = fact("new-run");

const GROW_FILE_SYSTEM_MS = 120_000;

/**
 * A name that people can recognise in the cloud's console, and that no other volume has had. DigitalOcean also names the
 * device by it, which is known to work for 40 characters.
 */
export function newVolumeName({ config, clock }: World): string {
  const words = `${config.app}-${config.environment}`.toLowerCase().replace(/[^a-z\d]+/g, "-");
  return `cutover-${words.slice(0, 21)}-${clock.randomId(10)}`;
}

export function recordOfVolume(world: World, known: Pick<VolumeRecord, "name" | "zone" | "sizeGb">): VolumeRecord {
  const { name, zone, sizeGb } = known;
  return {
    ...{ name, zone, sizeGb, id: null, place: volumesOf(world).place, fileSystemGb: sizeGb, isBlank: true },
    ...{ paths: [], machine: null, sends: [], lastServed: null, spent: [] },
  };
}

/** Returns the volume's size, which a person may have raised. */
async function check(reader: Reader, { deadlineMs }: Task): Promise<number | undefined> {
  const { world, state } = reader;
  const { id = null, sizeGb = 0 } = state.volume ?? {};
  assertVolumeFits(world, state);
  if (!world.config.service?.volume) return undefined;
  const find = (volumes: CloudVolume[]): CloudVolume | undefined => volumes.find((one) => one.id === id);
  const volumes = await listAsExpected(
    reader,
    deadlineMs,
    (listed) => foreignVolumes(listed, state).length === 0 && (id === null || find(listed) !== undefined),
  );
  assertNoForeignVolumes(volumes, state);
  const orphan = await findOrphanedSnapshot(reader, deadlineMs);
  if (orphan) throw onlySnapshotsLeft(orphan);
  const volume = find(volumes);
  if (id !== null && !volume) throw volumeGone(reader);
  return volume && volume.sizeGb > sizeGb ? volume.sizeGb : undefined;
}

export const checkVolumeStep = defineStep<Task, null>({
  name: "check-volume",
  async perform(context, task) {
    const sizeGb = await check(context, task);
    if (sizeGb !== undefined) await context.record(volumeChange({ sizeGb }));
    assertVolumeFits(context.world, context.state);
    const [paths, { volume }] = [context.world.config.service?.volume?.paths, context.state];
    if (paths && volume?.arePathsAssumed && paths.join() !== volume.paths.join())
      await context.record(volumeChange({ paths }));
    return null;
  },
  respond: () => [remember(VOLUME_CHECKED)],
  describe: () => null,
  predict: (task, _, reader) => check(reader, task).then(() => ({ found: null })),
});

/** Going back does not depend on the cloud's answer. But a store that is older than the volume would leave its data behind. */
export const lookForForeignVolumeStep = defineStep<object, null>({
  name: "look-for-foreign-volume",
  async perform(context) {
    const { world, state, signal } = context;
    const list = (own: AbortSignal): Promise<CloudVolume[]> => volumesOf(world).list(own);
    const volumes = await withinLimit(world.clock, "a question about the volume", BRIEF_MS, signal, list).catch(
      () => [],
    );
    signal.throwIfAborted();
    assertNoForeignVolumes(volumes, state);
    return null;
  },
  respond: () => [remember(NO_FOREIGN_VOLUME)],
  describe: () => null,
  predict: () => ({ found: null }),
});

function make({ world, signal }: Reader, order: VolumeOrder, deadlineMs: number): Promise<CloudVolume> {
  return persistently(world.clock, deadlineMs, signal, () => volumesOf(world).create(order, signal));
}

/**
 * Makes the volume that the journal intends. If the cloud refuses for good, the intent is dropped, so that the next try
 * has a new name and is bound by nothing.
 */
export async function makeIntended(
  context: Reader & Pick<StepContext, "record">,
  sizeGb: number,
  deadlineMs: number,
): Promise<CloudVolume> {
  const { name, zone } = certain(context.state.volume, "volume");
  try {
    return await make(context, { name, zone, sizeGb }, deadlineMs);
  } catch (error) {
    context.signal.throwIfAborted();
    if (!(error instanceof CutoverError) || error.transient || isStoreFault(error)) throw error;
    const exists = (volumes: CloudVolume[]): boolean => volumes.some((one) => one.name === name);
    if (!(await listAsExpected(context, 0, exists).then(exists, () => true)))
      await context.record({ type: "volume-deleted" });
    throw error;
  }
}

interface CreateArgs extends Task {
  /** The volume is made in the zone of this release's machine. */
  near: Release | undefined;
  sizeGb: number;
}

export const createVolumeStep = defineStep<CreateArgs, "made" | "no-zone">({
  name: "create-volume",
  async perform(context, { near, sizeGb, deadlineMs }) {
    const { world } = context;
    if (!context.state.volume) {
      const { id } = certain(near?.machines[0], "machine");
      const { zone } = await lookUp(context, deadlineMs, (volumes, signal) => volumes.machine(id, signal));
      if (zone === null && near?.role === "live") return "no-zone";
      if (zone === null) throw new OutsideFault("machine-gone", `Machine ${id} is gone.`, { hint: AFTER_A_DEATH });
      const volume = recordOfVolume(world, { name: newVolumeName(world), zone, sizeGb });
      await context.record({ type: "volume-known", volume });
    }
    return context.show("create-volume", "Create the volume", async () => {
      await context.assertOwner();
      // An earlier try may have made it, with the size that the config had then.
      const { id, zone, sizeGb: madeGb } = await makeIntended(context, sizeGb, deadlineMs);
      await context.record(volumeChange({ id, sizeGb: madeGb, fileSystemGb: madeGb }));
      return ["made", `${id}, ${madeGb}GB in ${zone}`];
    });
  },
  respond: (found, { near }) => (found === "no-zone" ? [remember(HAS_NO_ZONE, near?.id)] : []),
  describe: ({ sizeGb }) => `Create a volume of ${sizeGb}GB`,
  predict: ({ sizeGb }, _, { world }) => ({
    found: "made",
    records: [
      { type: "volume-known", volume: { ...recordOfVolume(world, { name: "", zone: "", sizeGb }), id: "new" } },
    ],
  }),
});

async function grow(context: StepContext, id: string, sizeGb: number, deadlineMs: number): Promise<void> {
  const { world, signal } = context;
  await context.assertOwner();
  await persistently(world.clock, deadlineMs, signal, () => volumesOf(world).grow(id, sizeGb, signal));
}

export const growStep = defineStep<Task & { sizeGb: number }, null>({
  name: "grow-volume",
  perform: (context, { sizeGb, deadlineMs }) =>
    context.show("grow-volume", `Grow the volume to ${sizeGb}GB`, async () => {
      await grow(context, volumeOf(context.state).id, sizeGb, deadlineMs);
      await context.record(volumeChange({ sizeGb }));
      return [null];
    }),
  respond: () => [],
  describe: ({ sizeGb }) => `Grow the volume to ${sizeGb}GB`,
  predict: ({ sizeGb }) => ({ found: null, records: [volumeChange({ sizeGb })] }),
});

/** Grows the file system under a running app. Every mount tries that too, and does not say whether it could. */
export const growFileSystemStep = defineStep<MachineTask, null>({
  name: "grow-file-system",
  perform: (context, task) =>
    context.show("grow-file-system", `Give ${label(task.release)} the new space`, async (progress) => {
      const { sizeGb } = volumeOf(context.state);
      await changeMachine(context, task, { limitMs: GROW_FILE_SYSTEM_MS, progress }, (host, signal) =>
        context.world.remote.growFileSystem(host, sizeGb, signal),
      );
      await context.record(volumeChange({ fileSystemGb: sizeGb }));
      return [null];
    }),
  respond: () => [],
  ifFailed: ({ error }) => [
    remember(FILE_SYSTEM_TRIED),
    warn(`The volume's file system has not grown, and the next deploy tries again. ${error.message}`),
  ],
  describe: () => null,
  predict: (_, { state }) => ({ found: null, records: [volumeChange({ fileSystemGb: volumeOf(state).sizeGb })] }),
});

function restoreOf(state: State): NonNullable<VolumeRecord["restore"]> {
  return certain(state.volume?.restore, "restore");
}

export const createFromSnapshotStep = defineStep<Task, null>({
  name: "create-from-snapshot",
  perform: (context, { deadlineMs }) =>
    context.show("create-volume", "Create a volume from the snapshot", async () => {
      const [{ zone, sizeGb }, { name, snapshot }] = [volumeOf(context.state), restoreOf(context.state)];
      await context.assertOwner();
      const { id, sizeGb: madeGb } = await make(context, { name, zone, sizeGb, snapshot }, deadlineMs);
      // DigitalOcean gives it the snapshot's size, whatever is asked for.
      if (madeGb < sizeGb) await grow(context, id, sizeGb, deadlineMs);
      await context.record(volumeChange({ restore: { name, snapshot, id } }));
      return [null, id];
    }),
  respond: () => [],
  ifFailed: ifMachineFails,
  describe: () => null,
  predict: (_, { state }) => ({ found: null, records: [volumeChange({ restore: { ...restoreOf(state), id: "" } })] }),
});
