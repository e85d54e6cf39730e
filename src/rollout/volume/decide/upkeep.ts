// Decides when the volume is made, grown and restored, and when what it leaves over is deleted.
import { firstOf, record, type Next } from "../../loop/step.js";
import type { View } from "../../loop/view.js";
import { withRole } from "../../model/queries.js";
import { hasService } from "../../model/service.js";
import type { Failure, Release, Run } from "../../model/state.js";
import { usesVolume } from "../../model/volume.js";
import { guardData } from "../../service/decide/data.js";
import { awaitLateChangeStep } from "../attachment.js";
import {
  checkVolumeStep,
  createFromSnapshotStep,
  createVolumeStep,
  FILE_SYSTEM_TRIED,
  growFileSystemStep,
  growStep,
  HAS_NO_ZONE,
  lookForForeignVolumeStep,
  NO_FOREIGN_VOLUME,
  VOLUME_CHECKED,
} from "../create.js";
import { pruneSnapshotsStep, SNAPSHOTS_PRUNED } from "../snapshots.js";
import { removeSpentStep, SPENT_TRIED } from "../spent.js";
import { machineTask } from "./hand-over.js";
import { freeVolume, taskFor } from "./move.js";

const KEY_REMOVED: Failure = {
  outcome: "invalid",
  code: "volume-refused",
  message:
    "The release was built for a volume that has not been made yet, and the config no longer has `service.volume`.",
  hint: "Deploy again.",
};

function checkVolume(view: View): Next {
  return view.seen.has(VOLUME_CHECKED) ? null : checkVolumeStep(taskFor(view, "forward", undefined));
}

/**
 * Brings the volume into line with the config, before a deploy chooses its green. A new volume is made in the live
 * release's zone, so that going back can take it there.
 */
export function setUpVolume(view: View): Next {
  const { state, seen, config } = view;
  const [wanted, { volume }, live] = [config.service?.volume, state, withRole(state, "live")];
  const checking = (wanted ?? volume) ? checkVolume(view) : null;
  if (checking || !wanted) return checking;
  const task = { ...taskFor(view, "forward", undefined), sizeGb: wanted.sizeGb };
  if (!volume?.id) {
    const hasZone = volume !== undefined || (hasService(live) && !seen.has(HAS_NO_ZONE, live.id));
    return hasZone ? (guardData(view) ?? createVolumeStep({ ...task, near: live })) : null;
  }
  if (wanted.sizeGb > volume.sizeGb) return growStep(task);
  const isMounted = hasService(live) && live.volume?.stage === "serving" && live.volume.paths.length > 0;
  const isDue = isMounted && volume.fileSystemGb < volume.sizeGb && !seen.has(FILE_SYSTEM_TRIED);
  return isDue ? growFileSystemStep(machineTask(view, "forward", live)) : null;
}

/** Comes before a rollback's switch, if the config has a volume that the journal does not. */
export function ruleOutForeignVolume({ state, seen, config }: View, run: Run): Next {
  const isDue = config.service?.volume && !state.volume && run.reach === "none" && !seen.has(NO_FOREIGN_VOLUME);
  return isDue ? lookForForeignVolumeStep({}) : null;
}

/** Makes the volume in green's zone, if there was no live release to make it beside. */
export function createVolumeFor(view: View, green: Release): Next {
  const { state, config } = view;
  if (!usesVolume(state, green) || state.volume?.id) return null;
  const sizeGb = config.service?.volume?.sizeGb;
  if (sizeGb === undefined) return record({ type: "failed", failure: KEY_REMOVED });
  return checkVolume(view) ?? createVolumeStep({ ...taskFor(view, "forward", undefined), near: green, sizeGb });
}

/** Puts the volume that a restore has made in the place of the present one. The live release then gets it as usual. */
export function swapVolume(view: View): Next {
  const { restore, sends = [] } = view.state.volume ?? {};
  const task = taskFor(view, "restore", undefined);
  if (!restore) return null;
  return (
    (restore.id === null ? createFromSnapshotStep(task) : null) ??
    // An attach that lands late would give a machine the volume that has been replaced.
    firstOf(sends, (send) => (send.change === "attach" ? awaitLateChangeStep({ ...task, send }) : null)) ??
    freeVolume(view, task, () => true) ??
    record({ type: "restore-ended", isSwapped: true })
  );
}

/** A restore that was cut off is not finished by another command, since the app may have written much since. */
export function dropRestore({ state, goal }: View): Next {
  return state.volume?.restore && goal !== "restore" ? record({ type: "restore-ended", isSwapped: false }) : null;
}

export function tidyVolume({ state, seen, goal }: View, run: Run | null): Next {
  const { spent = [], isBeingDeleted = false } = state.volume ?? {};
  const newest = run?.snapshot ?? undefined;
  const prunes = state.volume && (newest ?? goal === "prune") && !seen.has(SNAPSHOTS_PRUNED);
  if (isBeingDeleted) return null;
  return (
    firstOf(spent, (one) => (seen.has(SPENT_TRIED, one.name) ? null : removeSpentStep({ spent: one }))) ??
    (prunes ? pruneSnapshotsStep({ newest }) : null)
  );
}
