// `cutover snapshot`: lists the volume's snapshots, takes one, or puts one's data in the place of today's.
import type { RestoreOptions } from "../contracts/environment.js";
import { invalid, messageOf, type CutoverError } from "../contracts/errors.js";
import type { SnapshotReport, SnapshotResult } from "../contracts/results.js";
import { beginRestore, reportSnapshots, takeSnapshotNow, type Conclusion, type Owner } from "../rollout/index.js";
import { isGoingBack, label, withRole } from "../rollout/model/queries.js";
import { describeRun, waysToEnd } from "../rollout/model/reports.js";
import type { State } from "../rollout/model/state.js";
import { isVolumeAtFault, volumeOf } from "../rollout/model/volume.js";
import { addToHistory, assertNotFrozen, conclusionOf, type CommandContext } from "./command.js";

type Answer = Conclusion & Pick<SnapshotResult, "snapshots">;

function noVolume(hint: string): CutoverError {
  return invalid("no-volume", "The environment has no volume.", hint);
}

function assertHasData(state: State | null): asserts state is State {
  if (!state?.volume?.id || state.volume.isBlank)
    throw noVolume("A deploy with `service.volume` makes it. If the store was lost, run `cutover adopt`.");
  const live = withRole(state, "live");
  if (live && state.volume.paths.length === 0)
    throw invalid(
      "no-volume",
      `${label(live)} keeps its data on its own machine, and no release has served from the volume yet.`,
      "The first deploy with `service.volume` that succeeds moves the data there.",
    );
  if (state.volume.isBeingDeleted) throw noVolume("Finish `cutover destroy --delete-data`.");
}

async function list(context: CommandContext): Promise<Answer> {
  const state = await context.readCompatible();
  if (!state?.volume && !context.world.config.service?.volume) throw noVolume("Add `service.volume` to the config.");
  return { outcome: "ok", snapshots: await reportSnapshots(context) };
}

/** The command has done its work, so a list that fails, or lags behind, does not change its result. */
async function listAfterwards(context: CommandContext, taken: SnapshotReport[] = []): Promise<SnapshotReport[]> {
  const listed = await reportSnapshots(context).catch(() => []);
  return [...taken.filter(({ id }) => !listed.some((one) => one.id === id)), ...listed];
}

async function create(context: CommandContext): Promise<Answer> {
  assertHasData(await context.readExisting());
  return context.locked("snapshot create", async (owner) => {
    const startedAt = owner.world.clock.date();
    assertHasData(owner.state);
    const taken = await takeSnapshotNow(owner);
    await addToHistory(owner, "snapshot create", startedAt, "ok", `Took the snapshot ${taken.id}.`);
    return { outcome: "ok", snapshot: taken.id, snapshots: await listAfterwards(context, [taken]) };
  });
}

/** A way back that the volume itself blocks could never be finished, so it is ended where it stands. */
async function finishGoingBack(owner: Owner): Promise<void> {
  if (!isGoingBack(owner.state)) return;
  await owner.drive("settle").catch(async (error: unknown) => {
    if (!isVolumeAtFault(error) || !isGoingBack(owner.state)) throw error;
    await owner.strandRun(`Going back failed too. ${messageOf((error as Error).cause)}`);
    await owner.drive("settle");
  });
}

function assertRestorable(state: State): void {
  const [{ run }, live] = [state, withRole(state, "live")];
  if (run) throw invalid("run-interrupted", `\`${describeRun(run)}\` is unfinished.`, waysToEnd(state, run));
  if (live?.adopted && live.volume) {
    const message = `cutover cannot log in to ${label(live)}, so it cannot give it another volume.`;
    throw invalid("needs-ssh", message, "Replace it with `cutover deploy <version>` first.");
  }
}

function chooseSnapshot(snapshots: SnapshotReport[], id: string): SnapshotReport {
  const snapshot = snapshots.find((one) => one.id === id.trim());
  const hint = "`cutover snapshot list` shows them.";
  if (!snapshot) throw invalid("unknown-snapshot", `The environment has no snapshot ${JSON.stringify(id)}.`, hint);
  if (snapshot.status === "failed")
    throw invalid("snapshot-failed", `The cloud could not finish ${snapshot.id}.`, hint);
  if (snapshot.status === "pending")
    throw invalid("snapshot-failed", `The cloud is still writing ${snapshot.id}.`, "Run the command again in a while.");
  return snapshot;
}

function effectsOf(state: State, { id, createdAt, version }: SnapshotReport): string[] {
  const live = withRole(state, "live");
  return [
    `The app's data becomes what it was at ${createdAt}, in the snapshot ${id}${version === null ? "" : ` of ${version}`}.`,
    ...(volumeOf(state).paths.length > 1
      ? ["A path that was added to the volume after that starts afresh, with what the image has there."]
      : []),
    "All that has been written since leaves the app, and is kept in a new snapshot.",
    live
      ? `${label(live)} stays live. It is stopped meanwhile, while visitors wait, and its migration is not run again.`
      : "The next deploy starts with that data.",
  ];
}

async function swapData(owner: Owner, id: string): Promise<Conclusion> {
  const replaced = volumeOf(owner.state).id;
  await beginRestore(owner, id);
  const swapped = await owner.drive("restore").catch(async (error: unknown) => {
    // This gives the restore up, and starts the app again on the volume that it had.
    await owner.drive("tidy").catch(() => undefined);
    throw error;
  });
  // The address has drifted, and nothing was done.
  if (volumeOf(owner.state).id === replaced) return swapped;
  const { outcome, error, failing } = await owner.drive("tidy");
  const kept = (await reportSnapshots(owner, replaced).catch(() => [])).find(({ reason }) => reason === "restore");
  const isLeft = volumeOf(owner.state).spent.some((one) => one.id === replaced);
  const place = kept
    ? `in the snapshot ${kept.id}`
    : isLeft && `on the volume ${replaced}, until a snapshot of it can be taken`;
  const news = `The snapshot ${id} is restored.${place ? ` The data that it replaced is ${place}.` : ""}`;
  owner.world.emit({ type: "info", message: news });
  return {
    ...{
      outcome: outcome === "ok" ? "restored" : outcome,
      ...(failing && { failing }),
      ...(kept && { snapshot: kept.id }),
    },
    ...(error && { error: { ...error, message: `${news} ${error.message}` } }),
  };
}

async function restore(context: CommandContext, given: string, { yes, confirm }: RestoreOptions): Promise<Answer> {
  const before = await context.readExisting();
  assertHasData(before);
  const snapshots = await reportSnapshots(context);
  const snapshot = chooseSnapshot(snapshots, given);
  const { id } = snapshot;
  if (!yes && !(await confirm?.(effectsOf(before, snapshot)))) {
    const message = `Nothing was restored${confirm ? "" : ", because there is no terminal to ask on"}.`;
    const hint = `To restore it, run \`cutover snapshot restore ${id} --yes\`.`;
    return { ...conclusionOf(invalid("not-confirmed", message, hint)), snapshots };
  }
  const conclusion = await context.locked("snapshot restore", async (owner) => {
    const startedAt = owner.world.clock.date();
    assertHasData(owner.state);
    assertNotFrozen(owner.state);
    // A wrong passphrase must show before the app is stopped.
    await owner.world.keyring.passphrase();
    await finishGoingBack(owner);
    assertRestorable(owner.state);
    const ended = await swapData(owner, id);
    const reason = ended.error?.message ?? `Restored the snapshot ${id}.`;
    await addToHistory(owner, "snapshot restore", startedAt, ended.outcome, reason);
    return ended;
  });
  return { ...conclusion, snapshots: await listAfterwards(context) };
}

export async function snapshot(
  context: CommandContext,
  action: string,
  id: string | undefined,
  options: RestoreOptions,
): Promise<Answer> {
  if (action === "list") return list(context);
  if (action === "create") return create(context);
  if (action === "restore" && id) return restore(context, id, options);
  throw invalid("usage", 'The actions are "list", "create", and "restore" with the id of a snapshot.');
}
