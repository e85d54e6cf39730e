// Decides how the volume is taken from one machine and given to another, so that it never has two writers.
import type { VolumeChange } from "../../../contracts/volume.js";
import { firstOf, type Next } from "../../loop/step.js";
import type { View } from "../../loop/view.js";
import { releaseWithMachine } from "../../model/queries.js";
import type { Release } from "../../model/state.js";
import { openSend } from "../../model/volume.js";
import {
  ATTACHMENT,
  awaitLateChangeStep,
  confirmHolderStep,
  POWER,
  readHolderStep,
  readPowerStep,
} from "../attachment.js";
import { BUTTON_PRESSED, changeKey, changeStep, FIRST_CHANGE_AT } from "../change.js";
import { LET_GO, letGoStep } from "../let-go.js";
import type { Errand, Task } from "../task.js";

/** For how long a machine that has the volume may be silent, before it is shut down. */
const SILENCE_MS = 20_000;
/** For how long the cloud may fail while visitors wait. The way back gets `switchDeadline`, if that is longer. */
const CLOUD_MS = 90_000;

export function taskFor<R extends Release | undefined>(
  { config }: View,
  errand: Errand,
  release: R,
): Task & { release: R } {
  return { errand, release, deadlineMs: Math.max(CLOUD_MS, errand === "back" ? config.switchDeadlineMs : 0) };
}

function change({ seen, now }: View, task: Task, kind: VolumeChange, machine: string): Next {
  const args = { ...task, change: kind, machine };
  return changeStep({ ...args, firstTryAt: seen.get(FIRST_CHANGE_AT, changeKey(args)) ?? now });
}

function outlast({ state }: View, task: Task, machine: string, changes: VolumeChange[]): Next {
  const send = openSend(state, machine, changes);
  return send ? awaitLateChangeStep({ ...task, send }) : null;
}

/** Whether this process has seen the release unmount, and nothing has been mounted there since. */
export function hasLetGo({ seen }: View, release: Release): boolean {
  return seen.get(LET_GO, release.id) === "done" && release.volume?.stage === "waiting";
}

/** Null once the machine has unmounted the volume or is off. Only a machine of one of the journal's releases is shut down. */
function stopWriter(view: View, task: Task, machine: string): Next {
  const { state, seen } = view;
  const { errand } = task;
  const release = releaseWithMachine(state, machine);
  if (release && hasLetGo(view, release)) return null;
  if (release?.ssh && (seen.get(LET_GO, release.id) ?? "done") === "done") {
    // A machine that says why it cannot let go is shut down only if there is no other way.
    const canGiveUp = errand === "restore" || (errand === "forward" && state.run?.command !== "rollback");
    const tolerates = canGiveUp ? "silence" : "anything";
    return letGoStep({ errand, release, tolerates, retryMs: SILENCE_MS });
  }
  const power = seen.get(POWER, machine);
  if (!power)
    return (
      outlast(view, task, machine, ["power-on"]) ??
      readPowerStep({ ...task, machine, mustBeOff: !release || errand === "restore", wanted: "off" })
    );
  if (power !== "on") return null;
  return change(view, task, seen.has(BUTTON_PRESSED, machine) ? "power-off" : "shut-down", machine);
}

/** Frees the volume, if a machine that `mustLose` it has it. `whileUnmounted` comes before the detach. */
export function freeVolume(
  view: View,
  task: Task,
  mustLose: (machine: string) => boolean,
  whileUnmounted: Next = null,
): Next {
  const attachment = view.seen.get(ATTACHMENT);
  if (!attachment) return readHolderStep(task);
  const { machine } = attachment;
  if (machine === null || !mustLose(machine)) return whileUnmounted;
  return stopWriter(view, task, machine) ?? whileUnmounted ?? change(view, task, "detach", machine);
}

/** Null once the machine has the volume, and nothing that was sent earlier can take it away. */
export function attachTo(view: View, task: Task, machine: string, whileUnmounted: Next): Next {
  const { state, seen } = view;
  const attachment = seen.get(ATTACHMENT);
  const hasNeverLeft =
    task.errand !== "forward" && state.volume?.machine === machine && state.volume.sends.length === 0;
  if (hasNeverLeft && !attachment?.isComplete && (attachment?.machine ?? machine) === machine)
    return confirmHolderStep({ ...task, machine });
  return (
    freeVolume(view, task, (holder) => holder !== machine, whileUnmounted) ??
    outlast(view, task, machine, ["detach", "shut-down", "power-off"]) ??
    (attachment?.machine === machine && attachment.isComplete ? null : change(view, task, "attach", machine))
  );
}

export function powerOn(view: View, task: Task, machine: string): Next {
  const power = view.seen.get(POWER, machine);
  if (!power) return readPowerStep({ ...task, machine, mustBeOff: false, wanted: "on" });
  return power === "off" ? change(view, task, "power-on", machine) : null;
}

/** Null once the release's machines do not have the volume, and cannot get it late. They may then be destroyed. */
export function takeVolumeFrom(view: View, release: Release): Next {
  const task = taskFor(view, "retire", release);
  const machines = release.machines.map(({ id }) => id);
  if (!view.state.volume?.id || machines.length === 0) return null;
  return (
    firstOf(machines, (machine) => outlast(view, task, machine, ["attach"])) ??
    freeVolume(view, task, (holder) => machines.includes(holder))
  );
}
