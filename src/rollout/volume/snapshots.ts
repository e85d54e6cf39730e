// Takes the snapshot before a handover, and prunes old snapshots.
import { CutoverError, hasCode, isStoreFault, toCutoverError } from "../../contracts/errors.js";
import type { CloudSnapshot, SnapshotLabel } from "../../contracts/volume.js";
import { persistently } from "../../system/deadline.js";
import { formatDuration } from "../../system/durations.js";
import { CHECK_THE_CLOUD, withinLimit } from "../loop/deadlines.js";
import { fact, remember } from "../loop/seen.js";
import { defineStep, warn, type StepContext } from "../loop/step.js";
import type { Finding } from "../loop/timeline.js";
import { BRIEFLY, overSsh } from "../machines/ssh.js";
import { findRelease } from "../model/queries.js";
import { volumeOf } from "../model/volume.js";
import type { Reader } from "../world.js";
import { lookUp, volumesOf, type Task } from "./task.js";

export const SNAPSHOT_GAP = fact("new-run");
export const SNAPSHOTS_PRUNED = fact("new-run");

/** The cloud may count from a moment after the one that it names. */
const GAP_MARGIN = 0.05;

export function listSnapshots(reader: Pick<Reader, "world" | "signal">, deadlineMs = 0): Promise<CloudSnapshot[]> {
  return lookUp(reader, deadlineMs, (volumes, signal) => volumes.snapshots(signal));
}

/** The newest snapshot that could bring data back, if the journal has never had a volume. It is then another store's. */
export async function findOrphanedSnapshot(reader: Reader, deadlineMs: number): Promise<CloudSnapshot | undefined> {
  if (reader.state.volume ?? reader.state.hadVolume) return undefined;
  return (await listSnapshots(reader, deadlineMs)).find(({ status }) => status !== "failed");
}

async function newestSnapshot(reader: Reader, deadlineMs: number): Promise<CloudSnapshot | undefined> {
  const { id } = volumeOf(reader.state);
  return (await listSnapshots(reader, deadlineMs)).find(({ volume }) => volume === id);
}

function take({ world, state }: Reader, reason: SnapshotLabel["reason"], signal: AbortSignal): Promise<CloudSnapshot> {
  const { id, lastServed } = volumeOf(state);
  return volumesOf(world).takeSnapshot(id, { reason, release: lastServed }, signal);
}

/** Takes a snapshot beside a running app. It then holds what a loss of power would leave just after a sync. */
export async function snapshotWhileServing(reader: Reader): Promise<CloudSnapshot> {
  const { world, state, signal } = reader;
  const release = findRelease(state, state.volume?.lastServed);
  const machine = release?.ssh && release.volume?.stage === "serving" ? release.machines[0] : undefined;
  if (release && machine)
    await overSsh(reader, release, machine, BRIEFLY, (host, own) => world.remote.flush(host, own)).catch(() => {
      signal.throwIfAborted();
      const message = "The machine did not answer, so the snapshot has only the writes that the app has synced itself.";
      world.emit({ type: "warning", message });
    });
  return take(reader, "demand", signal);
}

/** A cloud may refuse a snapshot soon after another. That time is waited out here, while the app still serves. */
export const awaitSnapshotGapStep = defineStep<Task, null>({
  name: "await-snapshot-gap",
  async perform(context, { deadlineMs }) {
    const { world, signal } = context;
    const gapMs = volumesOf(world).snapshotGapMs * (1 + GAP_MARGIN);
    if (gapMs === 0) return null;
    const newest = await newestSnapshot(context, deadlineMs);
    await context.record({ type: "snapshot-awaited", older: newest?.id ?? null });
    const ageMs = newest ? world.clock.date().getTime() - Date.parse(newest.createdAt) : Infinity;
    const leftMs = gapMs - Math.max(0, ageMs);
    if (leftMs <= 0) return null;
    const title = `Wait ${formatDuration(leftMs)}, until the cloud allows another snapshot. Visitors notice nothing`;
    return context.show("await-snapshot-gap", title, async () => {
      await world.clock.sleep(leftMs, signal);
      return [null];
    });
  },
  respond: () => [remember(SNAPSHOT_GAP)],
  describe: () => null,
  predict: () => ({ found: null }),
});

interface SnapshotArgs {
  /** If false, the run goes on without a snapshot that the cloud does not give in time. */
  isRequired: boolean;
  limitMs: number;
}

export const snapshotStep = defineStep<SnapshotArgs, null>({
  name: "snapshot",
  perform: (context, args) => context.show("snapshot", "Take a snapshot of the volume", () => snapshot(context, args)),
  respond: () => [],
  describe: () => "Take a snapshot of the volume",
  predict: () => ({ found: null, records: [{ type: "snapshot-taken", snapshot: null }] }),
});

async function snapshot(context: StepContext, { isRequired, limitMs }: SnapshotArgs): Promise<Finding<null>> {
  const { world, signal } = context;
  const { clock, emit } = world;
  // A runner whose clock is ahead has not waited for long enough. A short gap can still be outlasted.
  const isWorthRetrying = ({ transient, code }: CutoverError): boolean =>
    code === "snapshot-too-soon" ? volumesOf(world).snapshotGapMs < limitMs / 2 : transient;
  const makeDo = async (thrown: unknown): Promise<CloudSnapshot | undefined> => {
    signal.throwIfAborted();
    const error = toCutoverError(thrown);
    // The snapshot that is in the way will do if it was taken for this very run.
    const older = context.state.run?.olderSnapshot;
    const mayBeOwn = isRequired && older !== undefined && hasCode(error, "snapshot-too-soon");
    const newest = mayBeOwn ? await newestSnapshot(context, limitMs) : undefined;
    const recent = newest?.id === older || newest?.status === "failed" ? undefined : newest;
    if (isStoreFault(error)) throw error;
    if (isRequired && !recent) {
      const message = `No snapshot could be taken, so the new release was not given the data. ${error.message}`;
      throw new CutoverError("snapshot-failed", message, { hint: error.hint ?? CHECK_THE_CLOUD, cause: error });
    }
    const news = recent ? `The snapshot from ${recent.createdAt} stands in for a new one.` : "No snapshot was taken.";
    emit({ type: "warning", message: `${news} ${error.message}` });
    return recent;
  };
  const taken = await withinLimit(clock, "the request for a snapshot", limitMs, signal, (own) =>
    persistently(clock, isRequired ? limitMs : 0, own, () => take(context, "handover", own), isWorthRetrying),
  ).catch(makeDo);
  await context.record({ type: "snapshot-taken", snapshot: taken?.id ?? null });
  return [null, taken?.id ?? "there is none"];
}

/**
 * Keeps the newest `keepSnapshots`, and deletes the rest. Those of data that a restore replaced stay, since nothing else
 * has those writes. The newest that is ready stays too, since one that is pending may yet fail.
 */
export async function pruneSnapshots(reader: Reader, { newest }: Pruning): Promise<void> {
  const { world, state, signal } = reader;
  const keep = world.config.service?.volume?.keepSnapshots;
  if (keep === undefined) return;
  const own = (await listSnapshots(reader)).filter(({ reason }) => reason !== "restore");
  const usable = own.filter(({ status }) => status !== "failed");
  const kept = [...new Set([newest ?? [], usable.map(({ id }) => id)].flat())].slice(0, keep);
  const { sparedSnapshot = state.run?.failure ? newest : undefined, restore } = state.volume ?? {};
  const firstSpared = state.run?.outcome === "deployed" ? -1 : own.findIndex(({ id }) => id === sparedSnapshot);
  // The data may have been damaged before the first deploy failed, so retries push out no earlier snapshot either.
  const spared = firstSpared === -1 ? [] : own.slice(firstSpared).filter((one) => usable.includes(one));
  kept.push(
    ...spared.slice(0, keep + 1).map(({ id }) => id),
    ...[usable.find(({ status }) => status === "ready")?.id, restore?.snapshot].flatMap((id) => id ?? []),
  );
  for (const { id } of own) if (!kept.includes(id)) await volumesOf(world).removeSnapshot(id, signal);
}

interface Pruning {
  /** The snapshot that has just been taken, which the cloud may not list yet. */
  newest: string | undefined;
}

export const pruneSnapshotsStep = defineStep<Pruning, null>({
  name: "prune-snapshots",
  async perform(context, args) {
    await context.assertOwner();
    await pruneSnapshots(context, args);
    return null;
  },
  respond: () => [remember(SNAPSHOTS_PRUNED)],
  ifFailed: ({ error }) => [remember(SNAPSHOTS_PRUNED), warn(`Old snapshots could not be deleted. ${error.message}`)],
  describe: () => null,
  predict: () => ({ found: null }),
});
