// Decides the steps by which a release gets the volume and starts to serve. They are the same in every direction.
import { LONGEST_WAIT_MS } from "../../../contracts/volume.js";
import { CHECKED } from "../../health/check.js";
import type { Next } from "../../loop/step.js";
import type { View } from "../../loop/view.js";
import { certain, findRelease, hasTraffic, holderOf, undecidedRun, withRole } from "../../model/queries.js";
import { hasService } from "../../model/service.js";
import type { Release, Run } from "../../model/state.js";
import { carryOverFor, isWaiting, missingPaths, usesVolume, whyUnfit } from "../../model/volume.js";
import { outlastMigrations, runMigration } from "../../service/decide/containers.js";
import { LET_GO, letGoStep, STILL_MOUNTED } from "../let-go.js";
import { mountStep, refitStep, type MachineTask } from "../mount.js";
import { lookAtQueueStep, QUEUE, relayStep, TURNED_AWAY, turnAwayStep } from "../queue.js";
import { admitStep, APP_STARTED, awaitBootStep, startAppStep } from "../serve.js";
import { awaitSnapshotGapStep, SNAPSHOT_GAP, snapshotStep } from "../snapshots.js";
import { checkReadyStep, FIRST_TO_MOVE, surveyStep } from "../survey.js";
import { VOLUME_STUCK, type Errand } from "../task.js";
import { attachTo, hasLetGo, powerOn, taskFor } from "./move.js";

/** For how long a machine that is to get the volume may be silent, where there is another release to turn to. */
const RETRY_MS = 20_000;
/** Visitors wait for the snapshot. */
const SNAPSHOT_MS = { required: 60_000, restart: 10_000, rollback: 5000 };

export function machineTask<R extends Release>(view: View, errand: Errand, release: R): MachineTask & { release: R } {
  const task = taskFor(view, errand, release);
  return { ...task, retryMs: errand === "back" ? task.deadlineMs : RETRY_MS };
}

/** Whether the run brings code that the data has not met. It then needs a snapshot, and runs its migration. */
function bringsNewCode(run: Run, green: Release): boolean {
  return run.command !== "rollback" && !run.options.restarts && !green.restarts;
}

/** Whether the machine has to start its app by itself, because it is off or has no SSH for us. */
function startsByBooting({ adopted, volume }: Release): boolean {
  return adopted || volume?.wasShutDown === true;
}

/** Null once the release's app is stopped, its containers have the volume's paths, and its visitors would wait. */
function getReady(view: View, release: Release, errand: Errand): Next {
  if (!isWaiting(release) || startsByBooting(release) || ["mounted", "opening"].includes(release.volume.stage))
    return null;
  const task = machineTask(view, errand, release);
  const needsRefit = hasService(release) && missingPaths(view.state, release).length > 0;
  // An unmount that fails must not keep the app from starting again on the machine that has the volume anyway.
  const isKeeping = errand !== "forward" && !needsRefit && view.state.volume?.machine === release.machines[0]?.id;
  if (isKeeping && view.seen.has(STILL_MOUNTED, release.id)) return null;
  if (!hasLetGo(view, release)) return letGoStep({ ...task, tolerates: isKeeping ? "busy" : "nothing" });
  return needsRefit ? refitStep({ ...task, release }) : null;
}

/** It is over before a release is staged, since an app with no data may offer anybody its first-run set-up. */
export function endRehearsal(view: View, green: Release): Next {
  return green.volume?.stage === "rehearsing" || green.volume?.stage === "leaving"
    ? getReady(view, green, "forward")
    : null;
}

/** The last look at a release that is about to get the address while its app is stopped. */
export function checkReady(view: View, release: Release, errand: Errand): Next {
  return checkReadyStep(machineTask(view, errand, release));
}

/**
 * Comes before the address moves. A release that was only stopped for a copy of its data has no queue for visitors, and
 * needs no volume, so it is started now.
 */
export function awaitVisitors(view: View, release: Release, errand: Errand): Next {
  const { state, seen } = view;
  const isVolumeFirst = errand === "forward" && seen.get(FIRST_TO_MOVE, release.id) === "volume-in-switch";
  const queues = usesVolume(state, release) && !isVolumeFirst;
  const ready = queues ? getReady(view, release, errand) : handOver(view, release, errand);
  const holder = findRelease(state, holderOf(state));
  const hasQueue = holder !== release && isWaiting(holder) && holder.volume.paths.length > 0 && holder.ssh;
  return ready ?? (hasQueue ? emptyQueue(view, holder, release, errand) : null);
}

/**
 * A move would cut off the visitors who wait at the holder. So the release gets the volume first, and serves them through
 * the holder's proxy. If the holder is lost, the address moves at once, and later visitors wait at the release.
 */
function emptyQueue(view: View, holder: Release, release: Release, errand: Errand): Next {
  const { seen } = view;
  const canRelay = hasService(release) && (seen.get(LET_GO, holder.id) ?? "done") === "done";
  const queue = seen.get(QUEUE, holder.id);
  if (queue === "relayed") return null;
  if (!canRelay || queue === "lost") return seen.has(TURNED_AWAY, holder.id) ? null : turnAwayStep({ release: holder });
  if (!queue) return lookAtQueueStep({ release: holder });
  return handOver(view, release, errand) ?? relayStep({ release: holder, to: release });
}

/** Takes the place of `findWayBack` for a release whose app is stopped. */
export function findWayBackWithVolume(view: View, release: Release): Next {
  const { state, seen } = view;
  if (whyUnfit(state, release)) return checkReady(view, release, "back");
  if (release.volume?.wasShutDown || hasTraffic(state, release.id)) return null;
  return getReady(view, release, "back") ?? (seen.has(CHECKED, release.id) ? null : checkReady(view, release, "back"));
}

/** What a run does between green's rehearsal and the switch. */
export function beginHandover(view: View, run: Run, green: Release): Next {
  const { state, seen } = view;
  if (!isWaiting(green) || !usesVolume(state, green) || hasTraffic(state, green.id)) return null;
  const task = machineTask(view, "forward", green);
  const first = seen.get(FIRST_TO_MOVE, green.id);
  const isNew = bringsNewCode(run, green);
  const awaitsGap = isNew && isSnapshotDue(view, run, green) && !seen.has(SNAPSHOT_GAP);
  return (
    (isNew && runMigration(view, green) ? outlastMigrations(view, green, { takesVolume: true }) : null) ??
    (first ? null : surveyStep(task)) ??
    (awaitsGap ? awaitSnapshotGapStep(task) : null) ??
    (first === "volume" ? handOver(view, green, "forward") : null)
  );
}

function isSnapshotDue({ state }: View, run: Run, green: Release): boolean {
  const hasData = Boolean(state.volume?.paths.length) || carryOverFor(state, green) !== null;
  return run.snapshot === undefined && hasData && usesVolume(state, green);
}

function snapshot(view: View, run: Run, green: Release): Next {
  if (!isSnapshotDue(view, run, green)) return null;
  const isRequired = bringsNewCode(run, green);
  const limitMs = SNAPSHOT_MS[isRequired ? "required" : run.command === "rollback" ? "rollback" : "restart"];
  return snapshotStep({ isRequired, limitMs });
}

function mount(view: View, task: MachineTask, run: Run | null): Next {
  const { state, seen, config } = view;
  const { release, errand } = task;
  const machine = certain(release.machines[0], "machine").id;
  const copy = carryOverFor(state, release);
  const carryOver = copy && seen.get(LET_GO, copy.from.id) !== "gone" ? copy : null;
  const limitMs = config.healthyDeadlineMs;
  return (
    (carryOver && !hasLetGo(view, carryOver.from)
      ? letGoStep({ errand, release: carryOver.from, tolerates: "loss", retryMs: RETRY_MS })
      : null) ??
    // Data that has yet to be copied must be in the snapshot too, which is then taken after the mount.
    attachTo(view, task, machine, run && !copy ? snapshot(view, run, release) : null) ??
    (startsByBooting(release)
      ? (powerOn(view, task, machine) ?? awaitBootStep({ ...task, limitMs }))
      : mountStep({ ...task, carryOver, limitMs, persistsMs: run ? 0 : RETRY_MS }))
  );
}

/** Null once the release serves with the volume, or if it needs none. */
export function handOver(view: View, release: Release, errand: Errand): Next {
  const { state, seen, config } = view;
  if (!isWaiting(release)) return null;
  const run = errand === "forward" ? state.run : null;
  const task = machineTask(view, errand, release);
  // Visitors who have waited for as long as they can get errors, and from then on `maxOutage` counts.
  const limitMs = Math.min(
    config.healthyDeadlineMs,
    hasTraffic(state, release.id) ? LONGEST_WAIT_MS + config.maxOutageMs : Infinity,
  );
  const mayBeFull = !run || run.command === "rollback";
  const needsMount = usesVolume(state, release) && !["mounted", "opening"].includes(release.volume.stage);
  return (
    getReady(view, release, errand) ??
    (needsMount ? mount(view, task, run) : null) ??
    (run && snapshot(view, run, release)) ??
    (run && bringsNewCode(run, release) ? runMigration(view, release) : null) ??
    (seen.has(APP_STARTED, release.id) ? admitStep(task) : startAppStep({ ...task, limitMs, mayBeFull }))
  );
}

/** Starts the live release on the volume again, if a command that failed or was killed has left it stopped. */
export function tendVolume(view: View): Next {
  const { state, seen } = view;
  const [live, run] = [withRole(state, "live"), undecidedRun(state)];
  if (!isWaiting(live) || run?.green || run?.command === "destroy" || seen.has(VOLUME_STUCK)) return null;
  return whyUnfit(state, live) ? null : handOver(view, live, "tend");
}
